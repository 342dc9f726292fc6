"""A verdict on each of the paper's claims, from the study's scores."""

import pandas as pd

from nf_exorobust.report.statistics import MIN_CELLS, differences, paired
from nf_exorobust.study.tables import ARCHITECTURES, CONDITIONS, with_domain

FAULTS = CONDITIONS[1:]
HOLDS, FAILS, UNSURE = "holds", "does not hold", "not enough seeds to say"
# Each claim: the first model's error less the second's, averaged over these faults, lies below the margin.
CLAIMS: dict[str, tuple[str, str, list[str], float]] = {
    **{f"Dropout helps {name} under faults": (f"{name}+dropout", name, FAULTS, 0) for name in ARCHITECTURES},
    **{
        f"Dropout costs {name} under 5 points clean": (f"{name}+dropout", name, ["clean"], 5)
        for name in ARCHITECTURES[:2]
    },
    "DAG without dropout is worse than the floor under faults": ("PatchTST", "DAG", FAULTS, 0),
    **{f"DAG+dropout beats BoundEx+dropout, {c}": ("DAG+dropout", "BoundEx+dropout", [c], 0) for c in CONDITIONS},
    "The fallback helps BoundEx under faults": ("BoundEx", "BoundEx(no fallback)", FAULTS, 0),
    "The gate penalty gains under 5 points": ("BoundEx", "BoundEx(penalty 0.01)", FAULTS, 5),
    "A rate of 0.7 makes DAG more robust still": ("DAG+dropout(0.7)", "DAG+dropout", FAULTS, 0),
    "A rate of 0.7 hurts BoundEx clean": ("BoundEx+dropout", "BoundEx+dropout(0.7)", ["clean"], 0),
    "Open question: tanh helps under noise of 5 sd": (
        "BoundEx(tanh)+dropout",
        "BoundEx+dropout",
        ["gaussian(sigma=5.0)"],
        0,
    ),
    "Open question: tanh helps under a unit change": ("BoundEx(tanh)+dropout", "BoundEx+dropout", ["unit_change"], 0),
}


def _verdict(gaps: pd.Series) -> str:
    found = paired(gaps)
    if found["cells"] < MIN_CELLS:
        return UNSURE
    return HOLDS if found["high"] < 0 else FAILS if found["low"] > 0 else UNSURE


def claims(scores: pd.DataFrame) -> pd.DataFrame:
    """Each claim in each domain: the paired difference in points against the floor, its interval, and a verdict."""
    rows = {}
    for domain, part in with_domain(scores).groupby("domain", sort=False):
        for claim, (first, second, faults, margin) in CLAIMS.items():
            if {first, second} <= set(part["model"]) and set(faults) <= set(part["fault"]):
                gaps = sum(differences(part, first, second, fault) for fault in faults) / len(faults)
                rows[domain, claim] = {**paired(gaps), "verdict": _verdict(gaps - margin)}
    return pd.DataFrame.from_dict(rows, orient="index")

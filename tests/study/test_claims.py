import pandas as pd
import pytest

from nf_exorobust.study.claims import FAILS, HOLDS, UNSURE, claims

HELPS, COSTS = "Dropout helps DAG under faults", "Dropout costs DAG under 5 points clean"


def scores(gaps):
    """DAG with dropout is `gaps` points above DAG, one for each seed, under every condition."""
    rows = [
        {"dataset": "Rapel", "model": model, "seed": seed, "fault": fault, "vs_floor": 10.0 * seed + gap * added}
        for seed, gap in enumerate(gaps)
        for model, added in (("DAG", 0), ("DAG+dropout", 1))
        for fault in ("clean", "gaussian", "misalign", "missing")
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("gaps", "helps", "costs_little"),
    [
        ([-3, -4, -2, -5, -3], HOLDS, HOLDS),
        ([3, 4, 2, 1, 3], FAILS, HOLDS),
        ([8, 9, 7, 12, 8], FAILS, FAILS),
        ([-9, 12, -7, 8, 1], UNSURE, UNSURE),
        ([-3, -4, -2, -5], UNSURE, UNSURE),
    ],
)
def test_verdicts(gaps, helps, costs_little):
    table = claims(scores(gaps)).loc["Rapel"]
    assert table["verdict"].to_dict() == {HELPS: helps, COSTS: costs_little}
    assert table.loc[HELPS, "difference"] == pytest.approx(sum(gaps) / len(gaps))

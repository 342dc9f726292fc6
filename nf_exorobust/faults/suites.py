"""Named faults and sets of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from nf_exorobust.faults import paper, real
from nf_exorobust.faults.base import Fault
from nf_exorobust.faults.inject import check_aim

CLEAN = "clean"
PAPER: tuple[Fault, ...] = (paper.Gaussian(), paper.Misalign(), paper.Missing())
REAL: tuple[Fault, ...] = (
    real.Outage(),
    real.LastHoursMissing(),
    real.Recovery(),
    real.ZeroFill(),
    real.Stale(),
    real.Frozen(),
    real.TimeShift(),
    real.UnitChange(),
    real.PartialTotal(),
    real.Spike(),
    real.Drift(),
    real.Swap(),
)
FAULTS: dict[str, type[Fault]] = {fault.kind: type(fault) for fault in PAPER + REAL}

Faults = str | Fault | Iterable[Any]


def _named(fault: Fault | str) -> Fault:
    if isinstance(fault, Fault):
        return fault
    if fault not in FAULTS:
        raise ValueError(f"Unknown fault {fault!r}. Choose a suite (paper, real, feeds, sweeps) or {list(FAULTS)}.")
    return FAULTS[fault]()


def sweep(fault: Fault | str, severities: Iterable[float]) -> list[Fault]:
    """One copy of `fault` at each severity: `sweep("gaussian", [0.5, 1, 2])`."""
    fault = _named(fault)
    if fault.severity_field is None:
        raise ValueError(f"{fault.label!r} has no severity to sweep. List one fault for each setting instead.")
    changes: list[dict[str, Any]] = [{fault.severity_field: value, "name": None} for value in severities]
    return [replace(fault, **change) for change in changes]


def each_feed(fault: Fault | str, feeds: Iterable[str]) -> list[Fault]:
    """One copy of `fault` aimed at each feed."""
    return [replace(_named(fault), feeds=(feed,), name=None) for feed in feeds]


def _expand(faults: Faults, feeds: Sequence[str]) -> list[Fault]:
    if isinstance(faults, Fault):
        return [faults]
    if not isinstance(faults, str):
        if not isinstance(faults, Iterable):
            raise TypeError(f"faults must be names or Fault instances, such as Gaussian(), got {faults!r}.")
        return [fault for item in faults for fault in _expand(item, feeds)]
    suites = {
        CLEAN: [],
        "paper": list(PAPER),
        "real": [fault for fault in REAL if len(feeds) > 1 or not isinstance(fault, real.Swap)],
        "feeds": each_feed("outage", feeds),
        "sweeps": sweep("gaussian", [0.25, 0.5, 1.0, 2.0]) + sweep("time_shift", [1, 2, 6, 12]),
    }
    return suites[faults] if faults in suites else [_named(faults)]


def resolve(faults: Faults, feeds: Sequence[str]) -> list[Fault]:
    """Expand names, suites and nested lists into distinct faults that fit `feeds`."""
    distinct: dict[str, Fault] = {}
    for fault in _expand(faults, feeds):
        check_aim(fault, feeds)
        if fault.label == CLEAN or repr(distinct.setdefault(fault.label, fault)) != repr(fault):
            raise ValueError(f"Two conditions are called {fault.label!r}. Give one of them another name=.")
    return list(distinct.values())

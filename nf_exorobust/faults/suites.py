"""Named faults and sets of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from nf_exorobust.faults import paper, real
from nf_exorobust.faults.base import Fault
from nf_exorobust.faults.episodes import QUIET, Episode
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
FAULTS: dict[str, type[Fault]] = {fault.kind: type(fault) for fault in PAPER + REAL + QUIET}

Faults = str | Fault | Episode | Iterable[Any]


def _named(fault: Fault | str) -> Fault:
    if isinstance(fault, Fault):
        return fault
    if fault not in FAULTS:
        raise ValueError(
            f"Unknown fault {fault!r}. Choose a suite (paper, real, feeds, sweeps, episodes) or {list(FAULTS)}."
        )
    return FAULTS[fault]()


def sweep(fault: Fault | str, severities: Iterable[float]) -> list[Fault]:
    """One copy of `fault` at each severity: `sweep("gaussian", [0.5, 1, 2])`."""
    fault = _named(fault)
    if fault.severity_field is None:
        raise ValueError(f"{fault.label!r} has no severity to sweep. List one fault for each setting instead.")
    changes: list[dict[str, Any]] = [{fault.severity_field: value, "name": None} for value in severities]
    return [replace(fault, **change) for change in changes]


def aimed_at(fault: Fault | str, feeds: Sequence[str]) -> Fault:
    """`fault`, in these feeds or, if there are none, in all."""
    return replace(_named(fault), feeds=tuple(feeds) or None, name=None)


def each_feed(fault: Fault | str, feeds: Iterable[str]) -> list[Fault]:
    """One copy of `fault` aimed at each feed."""
    return [aimed_at(fault, [feed]) for feed in feeds]


def _expand(faults: Faults, feeds: Sequence[str]) -> Sequence[Fault | Episode]:
    def is_possible(fault: Fault) -> bool:
        return len(feeds) > 1 or not isinstance(fault, real.Swap)

    if isinstance(faults, Fault | Episode):
        return [faults]
    if not isinstance(faults, str):
        if not isinstance(faults, Iterable):
            raise TypeError(f"faults must be names or Fault instances, such as Gaussian(), got {faults!r}.")
        return [fault for item in faults for fault in _expand(item, feeds)]
    suites: dict[str, Sequence[Fault | Episode]] = {
        CLEAN: [],
        "paper": list(PAPER),
        "real": [fault for fault in REAL if is_possible(fault)],
        "episodes": [Episode(fault) for fault in QUIET if feeds and is_possible(fault)],
        "feeds": each_feed("outage", feeds),
        "sweeps": sweep("gaussian", [0.25, 0.5, 1.0, 2.0]) + sweep("time_shift", [1, 2, 6, 12]),
    }
    return suites[faults] if faults in suites else [_named(faults)]


def resolve(faults: Faults, feeds: Sequence[str]) -> list[Fault]:
    """Expand names, suites and nested lists into distinct faults that fit `feeds`."""
    single, episodes = resolve_with_episodes(faults, feeds)
    if episodes:
        raise ValueError("Episodes are for audit and backtest. Leave them out of faults here.")
    return single


def resolve_with_episodes(faults: Faults, feeds: Sequence[str]) -> tuple[list[Fault], list[Episode]]:
    """`resolve`, with the episodes apart."""
    distinct: dict[str, Fault | Episode] = {}
    for fault in _expand(faults, feeds):
        check_aim(fault.fault if isinstance(fault, Episode) else fault, feeds)
        if fault.label == CLEAN or repr(distinct.setdefault(fault.label, fault)) != repr(fault):
            raise ValueError(f"Two conditions are called {fault.label!r}. Give one of them another name=.")
    found = distinct.values()
    return [one for one in found if isinstance(one, Fault)], [one for one in found if isinstance(one, Episode)]

"""Audits of fitted models, backtests of the whole job, and grids on Ray Tune."""

from nf_exorobust.evaluation.auditing import audit
from nf_exorobust.evaluation.backtesting import backtest
from nf_exorobust.evaluation.gates import gate_diagnostic
from nf_exorobust.evaluation.grid import evaluate_robustness
from nf_exorobust.evaluation.results import Results
from nf_exorobust.evaluation.spec import ModelSpec

__all__ = ["ModelSpec", "Results", "audit", "backtest", "evaluate_robustness", "gate_diagnostic"]

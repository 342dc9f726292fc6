"""Replay the daily job as it would have run."""

from nf_exorobust.evaluation.backtesting.steps import backtest

__all__ = ["backtest"]

"""Paired comparisons of `Results`. The report uses them too, so they are written there."""

from nf_exorobust.report.statistics import compare, dropout_cost, standard_errors

__all__ = ["compare", "dropout_cost", "standard_errors"]

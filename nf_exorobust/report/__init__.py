"""Plots, the one-page report and the study's tables. They only read `Scores`."""

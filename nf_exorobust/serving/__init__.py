"""Serve forecasts through an outage."""

from nf_exorobust.serving.guard import FeedGuard

__all__ = ["FeedGuard"]

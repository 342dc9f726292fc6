"""Training with feeds: dropout, fault training, statistics and lazy windows."""

from nf_exorobust.training.dropout import ExoDropoutMixin, with_exo_dropout
from nf_exorobust.training.ray_session import local_ray
from nf_exorobust.training.record import trained_rows

__all__ = ["ExoDropoutMixin", "local_ray", "trained_rows", "with_exo_dropout"]

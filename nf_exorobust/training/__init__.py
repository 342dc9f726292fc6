"""Training with feeds: dropout, fault training, statistics and lazy windows."""

from nf_exorobust.training.dropout import ExoDropoutMixin, with_exo_dropout
from nf_exorobust.training.ray_session import local_ray

__all__ = ["ExoDropoutMixin", "local_ray", "with_exo_dropout"]

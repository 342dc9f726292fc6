"""Ray's private settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from nf_exorobust._upstream.support import private_names_of


@contextmanager
def ray_on_loopback() -> Iterator[None]:
    """Make Ray heed its environment anew.

    It reads its stay-on-loopback variable on import, which neuralforecast has already done, and it keeps the
    first authentication token it sees, which would lock this process out of its next cluster.
    """
    with private_names_of("ray"):  # here, since most users never start Ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        before = ray_constants.ENABLE_RAY_CLUSTER
        AuthenticationTokenLoader.instance().reset_cache()
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before
        AuthenticationTokenLoader.instance().reset_cache()

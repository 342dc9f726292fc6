"""A private Ray that stays on this machine."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import matplotlib
import ray

from nf_exorobust._upstream.ray import ray_on_loopback


@contextmanager
def local_ray(num_cpus: int | None = None, address: str | None = None) -> Iterator[Path]:
    """Run a block with Ray started on loopback, and leave no process or file behind. Yields a scratch folder.

    A default `ray.init` asks cloud-metadata addresses which cloud it is on, even with usage statistics off,
    unless `~/ray_bootstrap_config.yaml` exists. So `HOME` is a scratch folder with that file while the block
    runs. Wrap the stock Auto models in this too. A Ray that is already running is used as it is.

    Args:
        num_cpus: CPUs that Ray may use. All by default.
        address: Join this cluster, and start none.
    """
    with ExitStack() as stack:
        # Ray's socket paths must stay under about 100 characters.
        short = None if len(tempfile.gettempdir()) < 20 or not os.path.isdir("/tmp") else "/tmp"
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=short, ignore_cleanup_errors=True)))
        if not ray.is_initialized():
            options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if address is None:
                (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
                private = {
                    "HOME": str(scratch),
                    "USERPROFILE": str(scratch),  # the home on Windows
                    "PYTHONUSERBASE": site.getuserbase(),  # workers still find `pip install --user` packages
                    "MPLCONFIGDIR": matplotlib.get_cachedir(),  # or each worker would list the fonts anew
                    "RAY_AUTH_TOKEN": secrets.token_hex(32),
                    "RAY_TMPDIR": str(scratch),
                    "RAY_USAGE_STATS_ENABLED": "0",
                    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                }
                stack.enter_context(patch.dict(os.environ, private))
                stack.enter_context(ray_on_loopback())
                options |= {"num_cpus": num_cpus, "include_dashboard": False, "_temp_dir": str(scratch)}
            stack.callback(ray.shutdown)
            ray.init(address=address or "local", **options)
        yield scratch


def as_they_end(tasks: Mapping[Any, int]) -> Iterator[tuple[int, Any]]:
    """Each running Ray task's number, and its reference, once that has a result or an error."""
    running = list(tasks)
    while running:
        (ended,), running = ray.wait(running)
        yield tasks[ended], ended

"""Keep Lightning's banners out of users' output, and its seeds out of their generators."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning.utilities.seed import isolate_rng

_SEED_VARIABLES = ("PL_GLOBAL_SEED", "PL_SEED_WORKERS")


@contextmanager
def quiet() -> Iterator[None]:
    """Silence Lightning's banners and hints."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric|neuralforecast")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


@contextmanager
def seeds_untouched() -> Iterator[None]:
    """Building a model reseeds Python, numpy and torch, and leaves the seed in the environment."""
    before = {name: os.environ[name] for name in _SEED_VARIABLES if name in os.environ}
    try:
        with isolate_rng():
            yield
    finally:
        for name in _SEED_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)

"""A quick start and end for a command. The libraries' imports leave a million objects, which need no looking after."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

FULL_COLLECTION_EVERY = 1000  # collections of the middle generation; Python's own is 10


@contextmanager
def short_lived() -> Iterator[None]:
    """Around all that the process does. If that ends in `sys.exit`, its objects are not taken apart one by one."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_EVERY)
    exit_code: object = None

    @atexit.register  # handlers registered later, as the libraries' are, run first; any from before are skipped
    def leave() -> None:
        if isinstance(exit_code, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_code)

    try:
        yield
    except SystemExit as stop:
        exit_code = stop.code
        raise

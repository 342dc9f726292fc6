"""Progress of a long job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Progress = Callable[[int, int], None]  # called with the steps done and their total
SECONDS_BEFORE_A_BAR = 5


@contextmanager
def bar_unless(progress: Progress | None, label: str) -> Iterator[Progress]:
    """The caller's `progress`, or else a bar that appears once the job has run for a while."""
    if progress is not None:
        yield progress
        return
    with tqdm(desc=label, delay=SECONDS_BEFORE_A_BAR, mininterval=1, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show

"""What every version of SteadyEx has in common: it masks the feed values that the detector finds broken."""

from collections.abc import Iterator
from contextlib import contextmanager

from nf_exorobust.models.base import WithFallback


class ChecksFeeds(WithFallback, loadable=False):
    """A model that takes lost feed values as NaN, and runs the detector itself unless a guard has."""

    checks_feeds = True

    @contextmanager
    def behind_a_guard(self) -> Iterator[None]:
        """Inside this block only NaN is masked. The guard has run the detector, and reports what it found."""
        before, self.checks_feeds = self.checks_feeds, False
        try:
            yield
        finally:
            self.checks_feeds = before

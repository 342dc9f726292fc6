"""Scores that can be saved, and written as a report."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from nf_exorobust.data.json_tables import from_columns, to_columns
from nf_exorobust.data.storage import csv_text, write_atomically
from nf_exorobust.report import page
from nf_exorobust.report.scores import Scores

FORMAT, FORMAT_VERSION = "nf_exorobust.Results", 2
_TABLES, _SINCE_FORMAT_2 = ("scores", "worst", "blocks"), ("forecasts", "status", "episodes")


class Results(Scores):
    """What `audit`, `backtest` and `evaluate_robustness` return. `Scores` describes its tables."""

    def to_json(self) -> str:
        """The text that `save` writes."""
        document: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION, "meta": self.meta, "times": {}}
        for name in (*_TABLES, *_SINCE_FORMAT_2):
            document[name], document["times"][name] = to_columns(getattr(self, name))
        return json.dumps(document)

    @classmethod
    def from_json(cls, text: str, source: str = "The text") -> Results:
        """The inverse of `to_json`."""
        try:
            document = json.loads(text)
            kind, found = document["format"], document["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{source} is not a saved Results, or is cut short. Save it again.") from error
        if kind != FORMAT or found not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"{source} is {kind} version {found}; this reads {FORMAT} {FORMAT_VERSION}. Upgrade nf_exorobust."
            )
        scores, worst, blocks = ([pd.DataFrame(document[name])] for name in _TABLES)
        later = {name: [from_columns(document[name], document["times"][name])] for name in _SINCE_FORMAT_2 if found > 1}
        return cls.combine(scores, worst, blocks, document["meta"]).with_tables(**later)

    def save(self, path: str | Path) -> None:
        """Write one JSON file at `path`, or `results.json` inside it if it is a folder."""
        write_atomically(_file(path), self.to_json().encode())

    @classmethod
    def load(cls, path: str | Path) -> Results:
        """Read what `save` wrote. No code runs."""
        return cls.from_json(_file(path).read_text(errors="replace"), str(path))

    def to_csv(self, path: str | Path) -> None:
        """Write `scores` as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        write_atomically(path, csv_text(self.scores).encode())

    def to_html(self, path: str | Path) -> None:
        """Write the report as one page that needs no network."""
        write_atomically(path, page.render(self).encode())

    def figures(self) -> dict[str, Any]:
        """The report's plots as matplotlib figures, by name."""
        return page.figures(self)


def _file(path: str | Path) -> Path:
    return Path(path) / "results.json" if Path(path).is_dir() else Path(path)

"""What was understood of some files, as `inspect` and `fit` print it."""

from nf_exorobust.data.files.summary import ColumnSummary, FileSummary, Summary

LABEL_WIDTH = 12
COLUMNS_SHOWN, NOTES_SHOWN = 60, 20


def summary_lines(summary: Summary) -> list[str]:
    lines = [line for file in summary.files for line in _about_file(file)]
    lines += ["", _line("Rows", f"{summary.rows:,}, from {summary.first} to {summary.last}")]
    if (steps := summary.steps) is not None:
        closed = f" ({steps.closed})" if steps.closed else ""
        lines.append(_line("Frequency", f"{steps.freq}{closed}, with {steps.absent_rows:,} rows absent"))
    more = ", ..." if summary.series > len(summary.some_series) else ""
    lines.append(_line("Series", f"{summary.series:,}: {', '.join(summary.some_series)}{more}"))
    lines += _notes(summary.notes)
    if summary.problem:
        lines.append(_line("Problem", summary.problem))
    return [_printable(line) for line in (*lines, "", *_table(summary.columns))]


def _line(label: str, text: str) -> str:
    return f"{label:<{LABEL_WIDTH}}{text}"


def _about_file(file: FileSummary) -> list[str]:
    lines = [
        _line("File", file.path),
        _line("  Time", f"{' + '.join(map(repr, file.time_columns))}, as {file.time_format}"),
        _line("  Zone", file.zone),
    ]
    if file.id_columns:
        lines.append(_line("  Series", " + ".join(map(repr, file.id_columns))))
    return lines + _notes(file.notes, "  Note")


def _notes(notes: list[str], label: str = "Note") -> list[str]:
    rest = [f"{len(notes) - NOTES_SHOWN:,} more, which --json gives."] if len(notes) > NOTES_SHOWN else []
    return [_line(label, note) for note in (*notes[:NOTES_SHOWN], *rest)]


def _table(columns: list[ColumnSummary]) -> list[str]:
    shown = [(column.name, column.type, f"{column.holes:,}", column.values) for column in columns[:COLUMNS_SHOWN]]
    rows = [("Column", "Type", "Holes", "Values"), *shown]
    width = max(len(name) for name, *_ in rows)
    lines = [f"{name:<{width}}  {kind:<7}  {holes:>9}  {values}" for name, kind, holes, values in rows]
    if len(columns) > COLUMNS_SHOWN:
        lines.append(f"and {len(columns) - COLUMNS_SHOWN:,} more")
    return lines


def _printable(line: str) -> str:
    """A control character in a header must not steer the terminal."""
    return "".join(char if char.isprintable() else "?" for char in line)

"""Numbers and dates as people write them. What could be read two ways is never guessed."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

NO_VALUE = ["", "-", "--", "\u2013", "\u2014", "na", "n/a", "n/e", "n.a.", "nan", "null", "none"]
NO_VALUE += ["#n/a", "#div/0!", "#value!", "#ref!", "#num!"]
_TRUTH = {"true": "1", "false": "0"}
_GROUPING = "[ '\u00a0\u202f\u2019]"
_DAY_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b,?(.*)$"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d:?(?:\d\d)?)$"


@dataclass
class Spelling:
    """How files spell things. An option that is None is worked out, and the finding is kept for the next file."""

    dayfirst: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    encoding: str = "utf-8-sig"
    found_dayfirst: bool | None = None
    found_decimal: str | None = None
    found_offsets: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}.")


def _complain(cells: pd.Series, bad: pd.Series, problem: str) -> ValueError:
    return ValueError(f"Line {bad.idxmax()}, column {cells.name!r}: {cells[bad].iloc[0]!r} {problem}")


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    return rf"[+-]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({point}\d*)?|{point}\d+)(e[+-]?\d+)?|[+-]?inf(inity)?"


def _plain(cells: pd.Series) -> pd.Series:
    text = cells.str.lower()
    text = text.mask(text.isin(NO_VALUE)).replace(_TRUTH)
    return text.str.replace(_GROUPING, "", regex=True).str.replace("\u2212", "-")


def parse_numbers(
    table: pd.DataFrame, separator: str | None, spelling: Spelling, required: list[str], strict: bool
) -> pd.DataFrame:
    """Turn the text columns that hold numbers into floats. Other text stays text, unless its column is `required`.

    A cell that is no number is an error if `strict`, and a missing value if not.
    """
    if separator == "," and spelling.decimal != ",":
        with suppress(ValueError):  # most files hold nothing but plain numbers
            plain = table.mask(table == "").astype("float64[pyarrow]")
            return pd.DataFrame(plain.to_numpy(float, na_value=np.nan), table.index, table.columns)
    out = table.copy()
    pending = {}
    for name, cells in table.items():
        if pd.api.types.is_numeric_dtype(cells):
            out[name] = cells.astype(float)
            continue
        cells = cells.astype("str").fillna("")
        text = _plain(cells)
        fits = {mark: text.str.fullmatch(_number_pattern(mark), na=True) for mark in ".,"}
        numeric = (fits["."] | fits[","])[text.notna()]
        if name in required or numeric.mean() > 0.5 or numeric.empty:
            pending[name] = cells, text, fits
        else:
            out[name] = cells.mask(cells == "")
    possible = {
        name: [m for m in ".," if (fits[m] == (fits["."] | fits[","])).all()] for name, (_, _, fits) in pending.items()
    }
    settled = {marks[0] for marks in possible.values() if len(marks) == 1}
    if len(settled) == 1:
        spelling.found_decimal = next(iter(settled))
    for name, (cells, text, fits) in pending.items():
        mark = spelling.decimal or max(fits, key=lambda candidate: fits[candidate].sum())
        if (
            not spelling.decimal
            and len(possible[name]) == 2
            and (marked := text.str.contains("[.,]", na=False) & fits["."]).any()
        ):
            by_separator = "." if separator in (",", None) and not text.str.contains(",", na=False).any() else None
            known = (spelling.found_decimal if len(settled) == 1 else None) or by_separator or spelling.found_decimal
            if known is None:
                raise _complain(cells, marked, "could have a decimal or a thousands mark. Set decimal (--decimal).")
            mark = known
        if strict and not fits[mark].all():
            raise _complain(cells, ~fits[mark], f"is not a number with the decimal mark {mark!r}. Fix it or empty it.")
        out[name] = (
            text.where(fits[mark])
            .str.replace("," if mark == "." else ".", "")
            .str.replace(",", ".")
            .astype("float64[pyarrow]")
        )
        out[name] = out[name].to_numpy(float, na_value=np.nan)
    return out


def _year_first(cells: pd.Series, spelling: Spelling) -> pd.Series:
    if not cells.str.match(_DAY_MONTH).any():
        return cells
    parts = cells.str.extract(_DAY_MONTH).dropna()
    first, second = parts[0].astype(int), parts[1].astype(int)
    dayfirst = spelling.dayfirst
    if dayfirst is None:
        dayfirst = True if (first > 12).any() else False if (second > 12).any() else spelling.found_dayfirst
        if dayfirst is None and (first != second).any():
            unsure = (first != second).reindex(cells.index, fill_value=False)
            raise _complain(
                cells, unsure, "could have the day or the month first. Set dayfirst (--dayfirst, --monthfirst)."
            )
        spelling.found_dayfirst = dayfirst
    day, month = (parts[0], parts[1]) if dayfirst else (parts[1], parts[0])
    if (wrong := (month.astype(int) > 12).reindex(cells.index, fill_value=False)).any():
        raise _complain(cells, wrong, f"is no date with the {'day' if dayfirst else 'month'} first. Check dayfirst.")
    year = parts[2].where(parts[2].str.len() == 4, np.where(parts[2] < "69", "20", "19") + parts[2])
    return (year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3]).reindex(cells.index).fillna(cells)


def _instants(text: pd.Series) -> pd.Series:
    times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    rest = times.isna() & text.str.contains(r"\d{4}|[A-Za-z]{3}.*\d\d")
    if rest.any():
        times[rest] = pd.to_datetime(text[rest], format="mixed", errors="coerce", utc=True).dt.as_unit("us")
    return times.dt.tz_localize(None)


def parse_times(cells: pd.Series, spelling: Spelling) -> tuple[pd.Series, bool]:
    """The times, and whether they carried their own offset, in which case those within a day are now UTC."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype) or not pd.api.types.is_datetime64_any_dtype(cells):
        cells = cells.astype("str").fillna("")
        codes = cells.factorize()[0]  # numbered in order of first appearance
        distinct = cells[~pd.Index(codes).duplicated()]
        if distinct.str.fullmatch(r"-?\d+").all() and not distinct.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all():
            return cells.astype(int), True
        text = _year_first(distinct, spelling)
        has_offset = text.str.replace(_OFFSET, r"\1", regex=True) != text
        if has_offset.any() and not has_offset.all():
            raise _complain(distinct, ~has_offset, "has no UTC offset, though other rows have. Give all or none.")
        times = _instants(text.str.replace(_OFFSET, r"\1", regex=True))
        if has_offset.any() and (times != times.dt.normalize()).any():
            times, spelling.found_offsets = _instants(text), True
        if times.isna().any():
            raise _complain(distinct, times.isna(), "is not a date. Fix or remove that line, or set time_col (--time).")
        return times.iloc[codes].set_axis(cells.index), bool(has_offset.any())
    if cells.isna().any():
        raise _complain(cells, cells.isna(), "is not a date. Remove that row.")
    return cells.dt.as_unit("us"), False


def to_utc(times: pd.Series, series: pd.Series, timezone: str) -> pd.Series:
    """Local times as UTC. The order of the rows tells the two passes through a repeated hour apart."""
    if (times == times.dt.normalize()).all():  # whole days have no hour to repeat
        return times
    rows = pd.DataFrame({"series": series, "time": times})
    step = times.groupby(series).diff().dropna()
    backwards = (step[step != pd.Timedelta(0)] < pd.Timedelta(0)).mean()
    summer = ~rows.duplicated(keep="last" if backwards > 0.5 else "first")
    try:
        local = times.dt.tz_localize(timezone, ambiguous=summer.to_numpy(), nonexistent="NaT")
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"Unknown timezone {timezone!r}. Use a name such as Europe/Berlin.") from error
    if local.isna().any():
        raise _complain(times.astype(str), local.isna(), f"does not exist in {timezone}. Check timezone (--timezone).")
    if 0.1 < backwards < 0.9 and (local != times.dt.tz_localize(timezone, ambiguous=np.ones(len(times), bool))).any():
        raise ValueError("The rows are shuffled, so a repeated hour's two rows look alike. Sort them, or use UTC.")
    return local.dt.tz_convert(None)

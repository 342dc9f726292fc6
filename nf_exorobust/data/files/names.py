"""Headers, and the words in them that say what a column holds."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# Words are in lower case and without accents, as `words_of` gives them.
DATE_WORDS = frozenset({"date", "datetime", "timestamp", "datum", "fecha", "dato", "dt"})
PLAIN_TIME_NAMES = DATE_WORDS | {"ds", "time", "yyyymm", "yyyymmdd", "yyyymmddhh"}
TIME_WORDS = PLAIN_TIME_NAMES | {"stamp", "epoch", "unix", "zeit", "zeitstempel", "period", "month", "week"}
_START_WORD = re.compile(r"from|von|anfang|debut|inicio|desde|.*(start|begin).*")
WEEK_WORDS = frozenset({"week", "wk", "woche", "kw", "semaine", "semana", "yearweek", "yyyyww"})
YEAR_WORDS = frozenset({"year", "yr", "yyyy", "yy", "jahr", "annee", "ano", "anno", "jaar"})
UTC_WORDS = frozenset({"utc", "gmt"})
_NAMES_CACHED = 2**16


def tidy(name: object) -> str:
    """A header in lower case, with single spaces."""
    return " ".join(str(name).lower().split())


def without_accents(text: str) -> str:
    """`text` in the letters that it is based on."""
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def without_unit(header: str) -> str:
    """A header up to its first bracket."""
    return re.split(r"[(\[]", header)[0].strip()


@lru_cache(_NAMES_CACHED)
def words_of(header: str) -> tuple[str, ...]:
    """The words of a header. A run-together one such as "settlementdate" or "hourutc" also gives its ending."""
    words = re.findall(r"[a-z]+", without_accents(header).lower())
    endings = [end for word in words for end in ("date", "time", "utc", "gmt") if word != end and word.endswith(end)]
    return (*words, *endings)


def says(header: str, words: frozenset[str]) -> bool:
    """Whether any of `words` is in the header."""
    return not words.isdisjoint(words_of(header))


def says_start(header: str) -> bool:
    """Whether the header is that of the start of a range."""
    return any(map(_START_WORD.fullmatch, words_of(header)))


@lru_cache(_NAMES_CACHED)
def plain_name(header: str) -> str:
    """Only the letters of a header, without its unit: "hourending" for "Hour_Ending (CST)"."""
    return re.sub(r"[\W_]", "", without_accents(without_unit(header)).lower())


@lru_cache(_NAMES_CACHED)
def _key(name: str) -> str:
    return tidy(unicodedata.normalize("NFC", name).replace("_", " ").replace(",", " "))


@lru_cache(_NAMES_CACHED)
def _key_without_unit(name: str) -> str:
    return _key(without_unit(name))


def matching(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that `name` may mean. Case, spacing, commas and a trailing unit such as "[MWh]" do not matter."""
    headers, key = list(headers), _key(str(name))
    whole = [header for header in headers if _key(header) == key]
    return whole or [header for header in headers if _key_without_unit(header) == key]


def find_column(name: str, headers: Iterable[str]) -> str | None:
    """The one header that `name` means, if any."""
    found = matching(name, headers)
    if len(found) > 1:
        raise ValueError(f"{name!r} could mean any of {found}. Give the whole header.")
    return found[0] if found else None


def find_columns(names: Iterable[str], headers: Iterable[str]) -> list[str]:
    """The headers of those `names` that are there."""
    headers = list(headers)
    return list(dict.fromkeys(found for name in names if (found := find_column(name, headers)) is not None))


def need_column(name: str, headers: Iterable[str]) -> str:
    """The header that `name` means."""
    headers = list(headers)
    if (found := find_column(name, headers)) is None:
        raise ValueError(f"There is no column {name!r}. The columns are {headers}.")
    return found

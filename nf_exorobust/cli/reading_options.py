"""The options of `read_series`, which every command that reads files takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from nf_exorobust.cli.options import split_names

Given = dict[str, Any]  # the fields of `Reading` that the user set
FLAGS = {"time_col": "--time", "id_col": "--id"}  # the others are called as their fields are


def _options(
    time_col: Annotated[str | None, Option("--time", help="The column of times, or several: date,hour.")] = None,
    id_col: Annotated[str | None, Option("--id", help="The columns that name the series.")] = None,
    timezone: Annotated[str | None, Option(help="The zone of local times, such as Europe/Berlin.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")] = None,
    time_format: Annotated[str | None, Option(help="Such as %y-%m-%d, or unix, excel or counter.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None,
    no_value: Annotated[str | None, Option(help="Words and numbers that mean no value.")] = None,
    categories: Annotated[str | None, Option(help="Columns of labels, even where those are numbers.")] = None,
    events: Annotated[str | None, Option(help="The columns in which a blank means none. '' for no such.")] = None,
    repeats: Annotated[str | None, Option(help="Merge rows that share a time: first, last, mean or sum.")] = None,
    absent_is_zero: Annotated[bool | None, Option("--absent-is-zero", help="A time with no row counts 0.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    header: Annotated[int | None, Option(min=1, help="The line that names the columns.")] = None,
    separator: Annotated[str | None, Option(help="The character between cells, or 'tab'.")] = None,
    encoding: Annotated[str | None, Option(help="The text encoding, if not UTF-8.")] = None,
) -> None:
    """Only the signature is used."""


_OPTIONS = inspect.signature(_options).parameters
_LISTS = ("time_col", "id_col", "no_value", "categories", "events")


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer these options in place of the command's `reading`, which gets those that were set."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        typed = {name: arguments.pop(name) for name in _OPTIONS}
        given = {name: _parsed(name, value) for name, value in typed.items() if value is not None}
        command(**arguments, reading=given)

    own = inspect.signature(command)
    parameters = [parameter for name, parameter in own.parameters.items() if name != "reading"]
    parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in _OPTIONS.values()]
    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parsed(name: str, value: Any) -> Any:
    if name == "separator" and value.lower() in ("tab", r"\t"):
        return "\t"
    return split_names(value) if name in _LISTS else value


def as_arguments(given: Given) -> list[str]:
    """The words of a command line that set these options."""
    words = []
    for name, value in given.items():
        flag = FLAGS.get(name, "--" + name.replace("_", "-"))
        if name == "dayfirst" and not value:
            words.append("--monthfirst")
        elif isinstance(value, bool):
            words.append(flag)
        else:
            words += [flag, ",".join(value) if name in _LISTS else str(value).replace("\t", "tab")]
    return words

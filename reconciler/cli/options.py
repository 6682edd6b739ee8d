"""The options that commands share."""

import os
import re
from enum import StrEnum
from typing import Annotated, Any

import typer

from reconciler.model.duration import parse_duration
from reconciler.model.mark import OWNER_PATTERN

DEFAULT_DATABASE = "sqlite:///.reconciler/state.db"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _owner(text: str) -> str:
    if not re.fullmatch(OWNER_PATTERN, text):
        raise typer.BadParameter("an owner is 1 to 32 of a-z, 0-9 and -")
    return text


def _sources(context: typer.Context, paths: list[str]) -> list[str]:
    source = context.get_parameter_source("manifests")
    if source and source.name == "ENVIRONMENT":
        # Split as PATH is, and not at spaces.
        paths = os.environ["RECONCILER_MANIFESTS"].split(os.pathsep)
    if not all(paths):
        # An unset variable in a script must not stand for the working directory.
        raise typer.BadParameter("a path is empty")
    return paths


def duration_option(name: str, text: str, *, zero: bool = False) -> Any:
    def parse(written: str) -> float:
        try:
            seconds = parse_duration(written)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        if not (seconds or zero):
            raise typer.BadParameter("it must be more than zero")
        return seconds

    variable = "RECONCILER_" + name.removeprefix("--").replace("-", "_").upper()
    return typer.Option(name, envvar=variable, parser=parse, metavar="DURATION", help=text)


Manifests = Annotated[
    list[str],
    typer.Option(
        "-f",
        "--manifests",
        envvar="RECONCILER_MANIFESTS",
        callback=_sources,
        metavar="PATH",
        help="A file or directory, or - for stdin. Repeatable. Together, the whole desired state.",
    ),
]
DatabaseUrl = Annotated[
    str,
    typer.Option(
        "--database",
        envvar="RECONCILER_DATABASE",
        metavar="URL",
        help="postgresql://USER@HOST/NAME or sqlite:///PATH",
    ),
]
Owner = Annotated[
    str | None,
    typer.Option(
        "--owner",
        envvar="RECONCILER_OWNER",
        parser=_owner,
        metavar="ID",
        help="Names this installation. By default, one that is kept in the database.",
    ),
]
TakeOver = Annotated[
    str | None,
    typer.Option(
        "--take-over", parser=_owner, metavar="OWNER", help="Take declared objects from this owner."
    ),
]
Output = Annotated[
    Format, typer.Option("-o", "--output", envvar="RECONCILER_OUTPUT", help="How to print results.")
]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")]
AllowMassDelete = Annotated[
    bool, typer.Option("--allow-mass-delete", help="Allow destroying a large share of a backend.")
]
_SELECTOR_HELP = "Addresses or globs, such as 'DnsRecord/web-*'."
Selectors = Annotated[list[str] | None, typer.Argument(metavar="SEL", help=_SELECTOR_HELP)]
RequiredSelectors = Annotated[list[str], typer.Argument(metavar="SEL", help=_SELECTOR_HELP)]

# For commands that have no use for them, so that a script can pass the same options to all.
UnusedDatabase = Annotated[str, typer.Option("--database", hidden=True)]
UnusedOwner = Annotated[str, typer.Option("--owner", hidden=True)]
UnusedOutput = Annotated[Format, typer.Option("-o", "--output", hidden=True)]

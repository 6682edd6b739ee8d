"""The options that advice must repeat, so that its commands work in the reader's shell."""

import typer

from reconciler.reporting.advice import Invocation


def invocation(context: typer.Context) -> Invocation:
    """Only what was typed: the environment and the defaults will be the same next time."""
    options: list[str] = []
    for name in ("owner", "database"):
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            value = context.params[name]
            options += (f"--{name}", _public(value) if name == "database" else value)
    return Invocation(tuple(options))


def _public(url: str) -> str:
    from reconciler.store.database import public_url

    return public_url(url)

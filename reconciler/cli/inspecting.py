"""`status`, `explain` and `history`, from the database alone."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reconciler.cli import options, terminal
from reconciler.cli.errors import reporting_errors
from reconciler.cli.opening import existing_store, stored_state
from reconciler.cli.options import DEFAULT_DATABASE, Format
from reconciler.model.errors import UsageError

if TYPE_CHECKING:
    from reconciler.model.history import Filter, Recorded
    from reconciler.store.state import StateStore

commands = typer.Typer()


@commands.command()
def status(
    context: typer.Context,
    selectors: options.Selectors = None,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Show what stands, as last observed."""
    from reconciler.cli import tables
    from reconciler.cli.invocation import invocation
    from reconciler.reporting.report import require_matches, stored_report

    with reporting_errors(output):
        state = stored_state(database, owner)
    shown = stored_report(state, selectors or ())
    try:
        require_matches(shown.entries, selectors or ())
    except UsageError as error:
        terminal.note(f"note: {error}")
    if output is Format.JSON:
        terminal.print_json(shown.as_json())
    else:
        pauses = (pause for pause in state.pauses if pause.until > time.time())
        typer.echo(tables.status(shown, pauses, terminal.width(), invocation(context)))


@commands.command()
def explain(
    context: typer.Context,
    address: Annotated[str, typer.Argument(help="Such as DnsRecord/foo.")],
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Say why a resource is not Synced, since when, and what to type."""
    from reconciler.cli.explanation import explanation
    from reconciler.cli.invocation import invocation
    from reconciler.reporting.advice import advice
    from reconciler.reporting.history import during_life, event_json
    from reconciler.reporting.report import require_matches, stored_report
    from reconciler.store.history import recent_events

    with reporting_errors(output), existing_store(database, owner) as store:
        state, _ = store.load()
        shown = stored_report(state, [address])
        require_matches(shown.entries, [address])
        subjects = [*shown.selectors, *(f"Backend/{backend.name}" for backend in shown.backends)]
        events = recent_events(store.database, store.owner, subjects, 10)
    events, reach = during_life(events, shown.unfolded, state), invocation(context)
    if output is Format.JSON:
        document = shown.as_json()
        for entry, written in zip(shown.entries, document["resources"], strict=True):
            written["next"] = str(advice(entry, reach))
        terminal.print_json(document | {"events": list(map(event_json, events))})
    else:
        typer.echo(explanation(shown, state, events, reach))


def _time_option(name: str) -> Any:
    def parse(written: str) -> float:
        from reconciler.reporting.history import parse_time

        try:
            return parse_time(written, time.time())
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    text = "A time, such as 2026-01-05T09:30Z, or how long ago, such as 12h."
    return typer.Option(envvar=f"RECONCILER_{name}", parser=parse, metavar="TIME", help=text)


@commands.command()
def history(
    selectors: options.Selectors = None,
    since: Annotated[float | None, _time_option("SINCE")] = None,
    until: Annotated[float | None, _time_option("UNTIL")] = None,
    limit: Annotated[
        int, typer.Option(min=1, envvar="RECONCILER_LIMIT", help="The newest this many.")
    ] = 200,
    diff: Annotated[
        bool, typer.Option("--diff", envvar="RECONCILER_DIFF", help="Show what each event changed.")
    ] = False,
    fold: Annotated[
        bool | None,
        typer.Option(
            envvar="RECONCILER_FOLD",
            help="Show a large incident as one line. By default, in a terminal.",
        ),
    ] = None,
    incident: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=2**62,
            envvar="RECONCILER_INCIDENT",
            metavar="NUMBER",
            help="Show the events of this incident.",
        ),
    ] = None,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    output: options.Output = Format.TEXT,
) -> None:
    """Show what happened, oldest first."""
    from reconciler.cli import timeline
    from reconciler.model.history import Filter
    from reconciler.reporting.history import recorded_json
    from reconciler.store.timeline import MOST_INCIDENTS, incidents

    only = Filter(since, until, incident=incident)
    fold = terminal.width() is not None if fold is None else fold
    with reporting_errors(output), existing_store(database, owner) as store:
        folded = None
        if fold and output is Format.TEXT and not (selectors or incident):
            limit = min(limit, MOST_INCIDENTS - 1)
            folded = incidents(store.database, store.owner, only, limit + 1)
        found = _find(store, selectors or (), limit + 1, only) if folded is None else []
    if (folded or found)[limit:]:
        terminal.note(f"note: these are the newest {limit:,}; raise --limit, or set --until")
    found = found[:limit][::-1]
    if output is Format.JSON:
        terminal.print_json({"events": list(map(recorded_json, found))})
    elif folded:
        typer.echo("\n".join(timeline.incidents(folded[:limit], diffs=diff)))
    else:
        nothing = "Nothing has happened yet." if only == Filter() else "Nothing happened then."
        lines = timeline.events([each.event for each in found], diffs=diff)
        typer.echo("\n".join(lines) or nothing)


def _find(
    store: "StateStore", selectors: Sequence[str], limit: int, only: "Filter"
) -> list["Recorded"]:
    from reconciler.reporting.history import during_life
    from reconciler.reporting.report import require_matches, stored_report
    from reconciler.store.history import find

    place = (store.database, store.owner)
    if not selectors:
        return find(*place, (), limit, only)
    state, _ = store.load()
    shown = stored_report(state, selectors)
    found = find(*place, shown.selectors, limit, only)
    # What was deleted is known to the history alone, and perhaps from another time.
    if not (found or find(*place, shown.selectors, 1)):
        require_matches(shown.entries, selectors)
    concerning = set(during_life([each.event for each in found], shown.unfolded, state))
    return [each for each in found if each.event in concerning]

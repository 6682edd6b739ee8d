"""`handover`, which makes Flux or Argo CD let go of declared objects."""

from collections.abc import Mapping
from contextlib import closing
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli import options, terminal
from reconciler.cli.errors import reporting_errors
from reconciler.cli.log_level import Level, LogLevel
from reconciler.cli.opening import GitOptions, load_manifests
from reconciler.cli.options import DEFAULT_DATABASE, Format
from reconciler.model.errors import ReconcilerError
from reconciler.model.mark import new_owner

if TYPE_CHECKING:
    from reconciler.engine.commands.job import Job
    from reconciler.model.state import State
    from reconciler.moving.handover.handover import Options
    from reconciler.moving.handover.steps import Survey

commands = typer.Typer()


@commands.command()
def handover(
    manifests: options.Manifests,
    selectors: options.Selectors = None,
    yes: options.Yes = False,
    hub: Annotated[
        str | None,
        typer.Option(
            envvar="RECONCILER_HUB",
            metavar="BACKEND",
            help="The cluster in which Flux or Argo CD runs, if that is another.",
        ),
    ] = None,
    assume_stopped: Annotated[
        bool,
        typer.Option(
            "--assume-stopped", help="Go on where an owner cannot be found, or does not answer."
        ),
    ] = False,
    timeout: options.Timeout = "5m",  # type: ignore[assignment]
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    output: options.Output = Format.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Make Flux or Argo CD let go of declared objects. It asks, and deletes nothing."""
    import anyio

    from reconciler.engine.commands.job import Job
    from reconciler.model.state import State
    from reconciler.moving.handover.handover import Options
    from reconciler.planning.context import Policy
    from reconciler.store import owners, schema
    from reconciler.store.database import Database
    from reconciler.store.state import StateStore

    with reporting_errors(output):
        revision = load_manifests(manifests, GitOptions(git, git_ref, git_cache))
        # Only for the outputs that a render may need.
        state = State()
        with closing(Database(database)) as opened:
            if schema.exists(opened):
                owner = owner or owners.owner_for_planning(opened)
                state = StateStore(opened, owner).load()[0]
        job = Job(revision, Policy(owner or new_owner()))
        chosen = Options(selectors or (), hub, assume_stopped, timeout)
        code = anyio.run(_hand_over, job, state, chosen, yes, output)
    raise typer.Exit(code)


async def _hand_over(
    job: "Job", state: "State", chosen: "Options", yes: bool, output: Format
) -> int:
    from reconciler.moving.handover.handover import handovers

    async with handovers(job, state, chosen) as found:
        shown = {each.backend: await each.survey() for each in found}
        due = any(survey.steps for survey in shown.values())
        asks = due and not yes and terminal.can_ask()
        if output is Format.TEXT or asks:
            _show(shown, to_stderr=output is not Format.TEXT)
        agreed = due and (yes or (asks and terminal.confirm("Take these steps?")))
        final = dict(shown)
        for each in found if agreed else ():
            try:
                final[each.backend] = await each.take(set(shown[each.backend].steps))
            except* ReconcilerError:
                terminal.note("note: it has stopped part-way, which is safe; run it again to go on")
                raise
    refused = [(name, *each) for name, survey in final.items() for each in survey.refused.items()]
    if output is Format.JSON:
        terminal.print_json(
            {
                "steps": [
                    {"backend": name, "id": s.subject, "step": s.what}
                    for name, survey in shown.items()
                    for s in survey.steps
                ],
                "taken": agreed,
                "refused": [{"backend": b, "id": key, "message": why} for b, key, why in refused],
                "notes": [note for survey in final.values() for note in survey.notes],
            }
        )
    else:
        for _, key, why in (each for each in refused if each[1] not in shown[each[0]].refused):
            terminal.say(f"Not handed over: {key}: {why}")
        terminal.say(_summary(due=due, agreed=agreed, refused=len(refused)))
    return int(bool(refused) or (due and not agreed))


def _show(surveys: Mapping[str, "Survey"], *, to_stderr: bool) -> None:
    say = terminal.note if to_stderr else terminal.say
    for name, survey in surveys.items():
        if survey.steps:
            say(f"In backend {name}:")
        for number, (what, steps) in enumerate(groupby(survey.steps, lambda step: step.what), 1):
            say(f"{number}. {what[0].upper()}{what[1:]}:")
            for step in steps:
                say(f"     {step.subject}")
        for key, why in survey.refused.items():
            say(f"Not handed over: {key}: {why}")
        for note in survey.notes:
            say(f"note: {note}")


def _summary(*, due: bool, agreed: bool, refused: int) -> str:
    left = f" Not handed over: {refused}." if refused else ""
    if agreed:
        return f"The steps are taken.{left} Now run `reconciler plan`, and then `apply`."
    if due:
        return f"Nothing was changed.{left} Pass --yes to take these steps."
    return f"No step can be taken.{left}" if refused else "There is no step to take."

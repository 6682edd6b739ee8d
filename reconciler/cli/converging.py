"""`plan`, `apply` and `destroy`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from reconciler.cli import options, terminal
from reconciler.cli.errors import reporting_errors
from reconciler.cli.log_level import Level, LogLevel
from reconciler.cli.offline import ApiVersions, KubeVersion, Offline, compared, rendered
from reconciler.cli.opening import GitOptions, load_manifests
from reconciler.cli.options import DEFAULT_DATABASE, Format, PlanFormat
from reconciler.model.errors import UsageError
from reconciler.model.mark import new_owner
from reconciler.model.status import Action, Reason
from reconciler.model.value import replace

if TYPE_CHECKING:
    from reconciler.engine.commands.job import Job
    from reconciler.manifests.revision import Revision
    from reconciler.model.state import State
    from reconciler.reporting.report import Report
    from reconciler.store.database import Database

commands = typer.Typer()

Wait = Annotated[
    bool, typer.Option("--wait", envvar="RECONCILER_WAIT", help="Wait until all is Healthy.")
]
Base = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RECONCILER_BASE",
        callback=options.split_as_path,
        metavar="PATH",
        help="The manifests as they were before. No database is then needed. Repeatable.",
    ),
]
BaseRef = Annotated[
    str | None,
    typer.Option(
        envvar="RECONCILER_BASE_REF",
        metavar="REF",
        help="The commit that holds them, such as main.",
    ),
]
FailOnDrift = Annotated[
    bool,
    typer.Option(
        "--fail-on-drift",
        envvar="RECONCILER_FAIL_ON_DRIFT",
        help="Exit 3 for drift that is only observed, too.",
    ),
]

_DELETES_UNSEEN = (
    "deletes cannot be seen, as there is no database at {database}; "
    "to see them, pass --base or --base-ref"
)


@commands.command()
def plan(
    context: typer.Context,
    manifests: options.Manifests,
    selectors: options.Selectors = None,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    allow_mass_delete: options.AllowMassDelete = False,
    take_over: options.TakeOver = None,
    output: options.PlanOutput = PlanFormat.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
    unit: options.UnitGlobs = None,
    base: Base = None,
    base_ref: BaseRef = None,
    fail_on_drift: FailOnDrift = False,
    offline: Offline = False,
    kube_version: KubeVersion = None,
    api_versions: ApiVersions = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Show what apply would do, and change nothing."""
    with reporting_errors(output):
        from reconciler.manifests.units import Units

        source, units = GitOptions(git, git_ref, git_cache), Units(unit) if unit else None
        former, warnings = None, list[str]()
        if offline and fail_on_drift:
            raise UsageError("--offline knows nothing of drift, so it cannot --fail-on-drift")
        if offline and not base and base_ref is None:
            raise UsageError("--offline needs --base or --base-ref, to compare with")
        if base or base_ref is not None:
            from reconciler.cli.baseline import load_base

            # First, so that a unit which the change breaks is kept as the base has it.
            former, warnings = load_base(base or manifests, base_ref, source, units)
        revision = load_manifests(manifests, source, units)
        if offline and former:
            before, after = (rendered(r, kube_version, api_versions) for r in (former, revision))
            report, remarks = compared(before, after, selectors or ())
            code = report.exit_code(preview=True)
            _finish_plan(context, report, output, code, revision, warnings + remarks)
        from reconciler.engine.commands.job import Job
        from reconciler.planning.context import Policy
        from reconciler.reporting.report import require_matches

        policy = Policy(
            owner or new_owner(), 0, None, allow_mass_delete, take_over, selectors or ()
        )
        job, named = Job(revision, policy), owner is not None
        if former:
            report = _plan_from_base(job, former, warnings, owner_named=named)
        else:
            report = _plan_from_database(job, database, warnings, owner_named=named)
        require_matches(report.entries, policy.selectors)
        code = report.exit_code(preview=True, fail_on_drift=fail_on_drift)
        _finish_plan(context, report, output, code, revision, warnings)


@commands.command()
def apply(
    context: typer.Context,
    manifests: options.Manifests,
    selectors: options.Selectors = None,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    yes: options.Yes = False,
    allow_mass_delete: options.AllowMassDelete = False,
    take_over: options.TakeOver = None,
    timeout: options.Timeout = "5m",  # type: ignore[assignment]
    wait: Wait = False,
    output: options.Output = Format.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Converge once, asking before a delete or a replace."""
    with reporting_errors(output):
        revision = load_manifests(manifests, GitOptions(git, git_ref, git_cache))
        from reconciler.engine.commands.job import Job
        from reconciler.planning.context import Policy
        from reconciler.store.database import Database

        with closing(Database(database)) as opened:
            named, owner = owner, _prepare(opened, owner)
            if not named:
                _note_other_owners(opened, owner)
            policy = Policy(owner, 0, None, allow_mass_delete, take_over, selectors or (), wait)
            job = Job(revision, policy, timeout=timeout)
            report = _apply(job if yes else _with_consent(job, opened), opened)
        _finish(context, report, output, report.exit_code(preview=False), preview=False)


@commands.command()
def destroy(
    context: typer.Context,
    manifests: options.Manifests,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    yes: options.Yes = False,
    timeout: options.Timeout = "5m",  # type: ignore[assignment]
    output: options.Output = Format.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
    log_level: LogLevel = Level.INFO,
) -> None:
    """Delete what this owner created, and release what it adopted.

    Only the backends that the manifests declare are touched.
    """
    with reporting_errors(output):
        revision = load_manifests(manifests, GitOptions(git, git_ref, git_cache))
        from reconciler.engine.commands.job import Job
        from reconciler.planning.context import Policy
        from reconciler.store.database import Database

        with closing(Database(database)) as opened:
            policy = Policy(_prepare(opened, owner), allow_mass_delete=True, destroy=True)
            job = Job(revision, policy, timeout=timeout)
            if yes:
                report = _apply(job, opened)
            else:
                report = _preview(job, _state_in(opened, policy.owner))
                acts = any(entry.action is not Action.NONE for entry in report.entries)
                if acts and not (terminal.can_ask() and _confirmed(report, "Destroy these?")):
                    terminal.note("Nothing was destroyed. Pass --yes to go ahead.")
                    _finish(
                        context, report, output, report.exit_code(preview=False) or 1, preview=True
                    )
                # With nothing to ask about, a person's run still drops the rows of what is gone.
                if acts or (terminal.can_ask() and not report.entries):
                    job = replace(job, policy=replace(policy, consent=_destructions(report)))
                    report = _apply(job, opened)
            if not report.entries:
                _note_other_owners(opened, policy.owner)
        in_doubt = any(entry.reason == Reason.CREATE_IN_DOUBT for entry in report.entries)
        _finish(
            context, report, output, report.exit_code(preview=False) or int(in_doubt), preview=False
        )


def _plan_from_database(
    job: "Job", url: str, warnings: list[str], *, owner_named: bool
) -> "Report":
    from reconciler.model.state import State
    from reconciler.store.reading import reading

    with reading(url) as (name, stored):
        if stored and not owner_named:
            owner = stored.default_owner() or job.policy.owner
            job = replace(job, policy=replace(job.policy, owner=owner))
            if complaint := stored.absent_owner(owner, name):
                terminal.note(f"note: {complaint}")
        elif owner_named and not stored:
            warnings.append(_DELETES_UNSEEN.format(database=name))
        state = stored.state(job.policy.owner)[0] if stored else State()
    return _preview(job, state)


def _state_in(database: "Database", owner: str) -> "State":
    from reconciler.store.state import StateStore

    return StateStore(database, owner).load()[0]


def _plan_from_base(
    job: "Job", base: "Revision", warnings: list[str], *, owner_named: bool
) -> "Report":
    import anyio

    from reconciler.cli.progress import progress
    from reconciler.engine.commands.compare import compare

    with progress() as monitor:
        found = anyio.run(compare, replace(job, monitor=monitor), base, not owner_named)
    if found.owner != job.policy.owner:
        terminal.note(f"note: planned for owner {found.owner}, whose marks the base's objects bear")
    warnings += found.warnings
    return found.report


def _prepare(database: "Database", owner: str | None) -> str:
    from reconciler.store import owners, schema

    schema.migrate(database)
    return owner or owners.owner_for_writing(database, new_owner())


def _note_other_owners(database: "Database", owner: str) -> None:
    from reconciler.store.owners import absent_owner

    if complaint := absent_owner(database, owner):
        terminal.note(f"note: {complaint}")


def _with_consent(job: "Job", database: "Database") -> "Job":
    """Consent is to the very objects shown, so whatever comes up later is not covered by it."""
    consent: frozenset[str] = frozenset()
    if terminal.can_ask():
        report = _preview(job, _state_in(database, job.policy.owner))
        asked = _destructions(report)
        edits = any(e.token in asked and e.action is Action.UPDATE for e in report.unfolded)
        question = "Go ahead with these?" if edits else "Delete or replace these?"
        if asked and _confirmed(report, f"{question} If not, only the rest is done."):
            consent = asked
    return replace(job, policy=replace(job.policy, consent=consent))


def _destructions(report: "Report") -> frozenset[str]:
    return frozenset(e.token for e in report.unfolded if e.token and not e.needs_approval)


def _confirmed(report: "Report", question: str) -> bool:
    from reconciler.cli import rendering

    typer.echo(rendering.changes(report, preview=True), err=True)
    return terminal.confirm(question)


def _preview(job: "Job", state: "State") -> "Report":
    import anyio

    from reconciler.cli.progress import progress
    from reconciler.engine.commands.job import preview

    with progress() as monitor:
        return anyio.run(preview, replace(job, monitor=monitor), state)


def _apply(job: "Job", database: "Database") -> "Report":
    import anyio

    from reconciler.cli.progress import progress
    from reconciler.engine.commands import apply as oneshot

    with progress() as monitor:
        return anyio.run(oneshot.apply, replace(job, monitor=monitor), database, terminal.note)


def _finish(
    context: typer.Context, report: "Report", output: Format, code: int, *, preview: bool
) -> NoReturn:
    from reconciler.cli import rendering
    from reconciler.cli.invocation import invocation

    if output is Format.JSON:
        terminal.print_json(report.as_json())
    else:
        typer.echo(rendering.changes(report, preview=preview, invocation=invocation(context)))
    raise typer.Exit(code)


def _finish_plan(
    context: typer.Context,
    report: "Report",
    output: PlanFormat,
    code: int,
    revision: "Revision",
    warnings: list[str],
) -> NoReturn:
    """Broken units are left out of the plan, but their problems decide the exit code."""
    from reconciler.cli import markdown, rendering
    from reconciler.cli.invocation import invocation

    problems = list(map(str, revision.problems))
    for line in (*(f"error: {each}" for each in problems), *(f"warning: {w}" for w in warnings)):
        terminal.note(line)
    warnings = [*warnings, *map(str, revision.warnings)]
    if output is PlanFormat.MARKDOWN:
        typer.echo(markdown.comment(report, problems, warnings))
    elif output is PlanFormat.TEXT:
        typer.echo(rendering.changes(report, preview=True, invocation=invocation(context)))
    else:
        remarks = {"errors": problems, "warnings": warnings}
        terminal.print_json(report.as_json() | {name: r for name, r in remarks.items() if r})
    raise typer.Exit(UsageError.exit_code if problems else code)

"""`run`: wires the daemon to its manifests, its database, its log and its port."""

import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli import options
from reconciler.cli.errors import reporting_errors
from reconciler.cli.log_level import Level, LogLevel
from reconciler.cli.opening import GitOptions
from reconciler.cli.options import DEFAULT_DATABASE
from reconciler.cli.reaper import reap_if_first_process
from reconciler.model.clock import Clock
from reconciler.model.secrets import Secrets

if TYPE_CHECKING:
    from reconciler.engine.daemon.reloader import Reloader

commands = typer.Typer()

Interval = Annotated[
    float, options.duration_option("--interval", "How often each backend is read whole.")
]
GitInterval = Annotated[
    float, options.duration_option("--git-interval", "How often the repository is fetched.")
]
Grace = Annotated[
    float,
    options.duration_option("--prune-grace", "How long a removed resource is kept.", zero=True),
]
Listen = Annotated[
    str,
    typer.Option(
        envvar="RECONCILER_LISTEN", metavar="HOST:PORT", help="For metrics, probes and the page."
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        envvar="RECONCILER_HTTP_TOKEN",
        help="Guards the page and the API. Beyond loopback they need it.",
    ),
]
OperatorToken = Annotated[
    str | None,
    typer.Option(
        envvar="RECONCILER_OPERATOR_TOKEN",
        help="Unlocks approve, pause and resume on the page and in the API. It can read too.",
    ),
]
Notify = Annotated[
    list[str] | None,
    typer.Option(
        envvar="RECONCILER_NOTIFY",
        metavar="URL",
        help="An Apprise URL that is told of repairs, holds, failures and commits. Repeatable.",
    ),
]


@commands.command()
def run(
    manifests: options.Manifests,
    database: options.DatabaseUrl = DEFAULT_DATABASE,
    owner: options.Owner = None,
    interval: Interval = "30s",  # type: ignore[assignment]
    prune_grace: Grace = "60s",  # type: ignore[assignment]
    listen: Listen = "127.0.0.1:9440",
    http_token: Token = None,
    operator_token: OperatorToken = None,
    notify: Notify = None,
    take_over: options.TakeOver = None,
    log_level: LogLevel = Level.INFO,
    output: options.UnusedOutput = options.Format.TEXT,
    git: options.GitUrl = None,
    git_ref: options.GitRef = None,
    git_cache: options.GitCache = None,
    git_interval: GitInterval = "30s",  # type: ignore[assignment]
    unit: options.UnitGlobs = None,
) -> None:
    """Keep everything equal to the manifests, until stopped."""
    reap_if_first_process()
    # Until the daemon takes the signal over, there is nothing to finish.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    import anyio

    from reconciler.cli.logs import start_logging
    from reconciler.engine.daemon.daemon import Daemon, Settings
    from reconciler.engine.daemon.telemetry import Telemetry
    from reconciler.notifications.notifier import Notifier
    from reconciler.store.database import Database
    from reconciler.web import server
    from reconciler.web.access import Access
    from reconciler.web.app import create_app

    async def serve_and_run() -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(server.serve, app, listener)
            group.start_soon(notifier.run)
            await daemon.run()
            group.cancel_scope.cancel()

    # A token that came from a file tends to end in a newline, which no header can carry.
    token, operator_token = (http_token or "").strip(), (operator_token or "").strip()
    if token and token == operator_token:
        raise typer.BadParameter("it must differ from --http-token", param_hint="--operator-token")
    secrets = Secrets()
    secrets.add(token)
    secrets.add(operator_token)
    log = start_logging(secrets)
    with (
        reporting_errors(),
        closing(Database(database)) as opened,
        server.listen(listen) as listener,
    ):
        reloader = _reloader(
            manifests, GitOptions(git, git_ref, git_cache), git_interval, unit or (), prune_grace
        )
        daemon = Daemon(
            reloader, opened, Settings(owner, interval, prune_grace, take_over), secrets
        )
        notifier = Notifier(notify or (), secrets, lambda: daemon.owner or "")
        daemon.monitor = telemetry = Telemetry(daemon, [notifier.add])
        access = Access(token, server.is_loopback(listener), operator_token)
        app = create_app(daemon, telemetry.registry, access, secrets)
        host, port = listener.getsockname()[:2]
        log.info("started", listen=f"{host}:{port}", database=opened.name)
        if access.closed:
            log.warning("the page and the API are closed: beyond loopback they need --http-token")
        gc.freeze()  # No collection need look at the modules again.
        anyio.run(serve_and_run)
    log.info("stopped")


def _reloader(
    paths: Sequence[str], git: GitOptions, git_interval: float, units: Sequence[str], grace: float
) -> "Reloader":
    from reconciler.engine.daemon.git_reloader import GitReloader
    from reconciler.engine.daemon.reloader import Reloader
    from reconciler.manifests.git.follower import Follower
    from reconciler.manifests.loader import Loader
    from reconciler.manifests.partial_saves import PartialSaves
    from reconciler.manifests.units import Units

    clock = Clock()
    if cache := git.cache():
        return GitReloader(
            Follower(cache, git.ref, paths, units, clock, grace), clock, git_interval
        )
    saves = PartialSaves(grace, clock)
    return Reloader(Loader(paths, units=Units(units) if units else None, saves=saves), clock)

"""The servers, the proxies in front of them, and the two replicas."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import httpx

from chaos.backends import skydns, zone
from chaos.backends.access import OWNER, RELEASES, ROOT, Access
from chaos.backends.cluster import Cluster
from chaos.backends.database import Database
from chaos.backends.inputs import Inputs
from chaos.backends.releases import Releases
from chaos.backends.roles import Roles
from chaos.backends.root import Root
from chaos.repository import Repository
from reconciler.conformance.faults import Request
from reconciler.conformance.proxy import HttpProxy, Proxy
from testbed.bind import Bind
from testbed.command import Daemon, Workspace
from testbed.coredns import CoreDns
from testbed.etcd import Etcd
from testbed.git import GitServer
from testbed.kubernetes import ApiServer, path_with_clients
from testbed.pgbouncer import PgBouncer
from testbed.postgres import Postgres
from testbed.powerdns import PowerDns
from testbed.server import HOST, Server
from testbed.terraform import plugin

_TIMEOUT = "2s"
_PACE = ("--interval", "2s", "--prune-grace", "1s")
_GIT_PACE = ("--git-ref", "main", "--git-interval", "1s")
_POOLED_CONNECTIONS = 4
_UPDATE_OPCODE = 5


@dataclass(frozen=True)
class Backend:
    access: Access
    server: Server
    proxy: Proxy
    spec: Mapping[str, object] | None
    is_write: Callable[[Request], bool]
    resolve: Callable[[str, str], list[str]] | None = None
    lifecycle: dict[str, object] = field(default_factory=dict)
    conditional: bool = True
    """Whether a write depends on what was read. If not, it may hit an object that just arrived."""
    seconds_to_write: float = 2
    """How long an edit gets to cause a write, before the next edit is tried."""


@dataclass(frozen=True)
class Replica:
    name: str
    daemon: Daemon
    proxy: Proxy
    """Its own way to the database."""
    git_proxy: HttpProxy
    git_cache: Path

    @property
    def pid(self) -> int | None:
        return self.daemon.process.pid if self.daemon.process else None


@dataclass(frozen=True)
class Lab:
    workspace: Workspace
    postgres: Postgres
    database: Database
    backends: dict[str, Backend]
    replicas: tuple[Replica, ...]
    repository: Repository | None
    pooler: PgBouncer | None
    inputs: Inputs
    root: Root

    def manifests_refused(self) -> bool:
        """Whether a replica says so."""
        for replica in self.replicas:
            with suppress(httpx.HTTPError):
                if replica.daemon.metric("manifests_valid") == 0:
                    return True
        return False

    def leader(self) -> Replica | None:
        pid = self.database.leader()
        return next((each for each in self.replicas if pid and each.pid == pid), None)


@contextmanager
def open_lab(directory: Path, *, plain: bool = False) -> Iterator[Lab]:
    """With the servers running, and the replicas not yet. `plain` leaves out Git and the pooler."""
    with ExitStack() as stack:
        api = stack.push(ApiServer())
        api.start(wait=False)
        postgres = stack.enter_context(Postgres())
        # At its usual pace, autovacuum would never get a turn between two restarts.
        postgres.execute("ALTER SYSTEM SET autovacuum_naptime = '5s'")
        postgres.execute("SELECT pg_reload_conf()")
        pooler = None if plain else stack.enter_context(PgBouncer(postgres, _POOLED_CONNECTIONS))
        git = stack.enter_context(GitServer(directory / "git"))
        workspace = Workspace(directory, postgres.url(), OWNER)
        in_root, root = _root(stack, directory)
        backends = [
            _coredns(stack),
            _bind(stack, "bind", zone.ZONE),
            _bind(stack, "zone", zone.EXCLUSIVE_ZONE),
            _bridge(stack),
            _roles(stack),
            in_root,
            *_cluster(stack, api, directory),
        ]
        yield Lab(
            workspace,
            postgres,
            Database(postgres),
            {backend.access.name: backend for backend in backends},
            tuple(
                _replica(stack, name, pooler or postgres, git, directory, plain) for name in "ab"
            ),
            None if plain else Repository(git, directory),
            pooler,
            Inputs(api),
            root,
        )


def _coredns(stack: ExitStack) -> Backend:
    def is_write(request: Request) -> bool:
        return b"request_put" in request.body or b"request_delete_range" in request.body

    etcd = stack.enter_context(Etcd())
    coredns = stack.enter_context(CoreDns(etcd, [skydns.ZONE]))
    proxy = stack.enter_context(HttpProxy(etcd.url))
    spec = {"provider": "coredns", "endpoints": [proxy.url], "zones": [skydns.ZONE]}
    spec["timeout"] = _TIMEOUT
    return Backend(skydns.SkyDns(etcd), etcd, proxy, spec, is_write, coredns.resolve)


def _bind(stack: ExitStack, name: str, origin: str) -> Backend:
    def is_write(request: Request) -> bool:
        return len(request.body) > 4 and request.body[4] >> 3 == _UPDATE_OPCODE

    bind = stack.enter_context(Bind([origin]))
    proxy = stack.enter_context(Proxy(HOST, bind.port))
    spec = bind.backend(port=proxy.port, timeout=_TIMEOUT)
    return Backend(zone.Zone(name, bind, origin), bind, proxy, spec, is_write, bind.resolve)


def _bridge(stack: ExitStack) -> Backend:
    def is_write(request: Request) -> bool:
        return request.method != "GET"

    host = stack.enter_context(PowerDns([zone.BRIDGED_ZONE]))
    proxy = stack.enter_context(HttpProxy(host.url))
    access = zone.Zone("bridge", host, zone.BRIDGED_ZONE)
    spec = host.bridge(proxy.port, timeout=_TIMEOUT)
    return Backend(access, host, proxy, spec, is_write, host.resolve, conditional=False)


def _commits(request: Request) -> bool:
    return b"COMMIT" in request.body


def _roles(stack: ExitStack) -> Backend:
    postgres = stack.enter_context(Postgres())
    proxy = stack.enter_context(Proxy(HOST, postgres.port))
    spec: dict[str, object] = {
        "provider": "terraform",
        "plugin": {"path": str(plugin("postgresql"))},
        "config": {"host": HOST, "port": proxy.port, "username": "postgres", "sslmode": "disable"},
        "canary": {"type": "postgresql_schemas", "config": {"database": "postgres"}},
        "timeout": "5s",  # a read is several requests
    }
    # With no mark, a role whose row was lost with a backup is adopted anew, whatever it holds.
    lifecycle = {"protect": False, "adopt": "always", "onRemove": "delete"}
    access = Roles("roles", "Role", postgres)
    return Backend(access, postgres, proxy, spec, _commits, lifecycle=lifecycle, conditional=False)


def _root(stack: ExitStack, directory: Path) -> tuple[Backend, Root]:
    postgres = stack.enter_context(Postgres())
    proxy = stack.enter_context(Proxy(HOST, postgres.port))
    root, access = Root(directory / ROOT, proxy.port), Roles(ROOT, "Instance", postgres)
    spec = root.backend(interval="10s", planTimeout="20s")  # a plan is several processes
    backend = Backend(access, postgres, proxy, spec, _commits, conditional=False)
    return replace(backend, seconds_to_write=7), root


def _cluster(stack: ExitStack, api: ApiServer, directory: Path) -> tuple[Backend, Backend]:
    """Its ConfigMaps and its releases. Faults tell them apart, but they share one Backend."""

    def writes_in(namespace: str, request: Request) -> bool:
        writes = request.method != "GET" and "dryRun" not in request.path
        return writes and f"/namespaces/{namespace}/" in request.path

    api.start()
    proxy = stack.enter_context(
        HttpProxy(api.url, tls=api.server_context(), backend_tls=api.client_context())
    )
    kubeconfig = api.write_kubeconfig(
        directory / "kubeconfig", url=proxy.url, namespace=api.make_namespace(OWNER)
    )
    spec = {"provider": "kubernetes", "kubeconfig": str(kubeconfig), "timeout": _TIMEOUT}
    releases = Releases(api, directory)
    return (
        Backend(Cluster(api), api, proxy, spec, partial(writes_in, OWNER)),
        Backend(releases, api, proxy, None, partial(writes_in, RELEASES), conditional=False),
    )


def _replica(
    stack: ExitStack, name: str, database: Server, git: GitServer, directory: Path, plain: bool
) -> Replica:
    proxy = stack.enter_context(Proxy(HOST, database.port))
    git_proxy = stack.enter_context(HttpProxy(f"http://{HOST}:{git.port}"))
    cache = directory / f"git-cache-{name}"
    remote = git.url.replace(f":{git.port}/", f":{git_proxy.port}/")
    source = () if plain else ("--git", remote, "--git-cache", cache, *_GIT_PACE)
    url = f"postgresql://postgres@{HOST}:{proxy.port}/postgres"
    daemon = Workspace(directory, url, OWNER, {"PATH": path_with_clients()}).daemon(*_PACE, *source)
    stack.callback(daemon.close)
    return Replica(name, daemon, proxy, git_proxy, cache)

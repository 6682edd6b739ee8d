"""The servers, which all sites share."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from testbed.bind import Bind
from testbed.etcd import Etcd
from testbed.kubelet import Kubelet
from testbed.kubernetes import ApiServer, ControllerManager
from testbed.postgres import Postgres
from testbed.powerdns import PowerDns
from testbed.server import free_port

_CONTROLLERS = (
    "garbage-collector-controller",
    "job-controller",
    "persistentvolumeclaim-protection-controller",
)


@dataclass(frozen=True)
class Lab:
    api: ApiServer
    etcd: Etcd
    bind: Bind | PowerDns
    """BIND, or in its place PowerDNS, which the daemons reach through octoDNS."""
    postgres: Postgres
    """What the root modules manage."""
    dead_port: int
    """Ours, and nothing listens there."""
    stack: ExitStack
    """Closes whatever else a part or a site starts."""

    def start_controllers(self) -> None:
        """Call it once all CRDs exist: the garbage collector is slow to notice a new kind."""
        self.stack.enter_context(ControllerManager(self.api, _CONTROLLERS))
        self.stack.enter_context(Kubelet(self.api))


@contextmanager
def open_lab(zones: Sequence[str], *, octodns: bool = False) -> Iterator[Lab]:
    with ExitStack() as stack:
        api = stack.push(ApiServer())
        api.start(wait=False)
        etcd = stack.enter_context(Etcd())
        bind = stack.enter_context(PowerDns(zones) if octodns else Bind(zones))
        postgres = stack.enter_context(Postgres())
        api.start()
        yield Lab(api, etcd, bind, postgres, free_port(), stack)

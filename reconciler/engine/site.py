"""All that the engine holds in memory about one backend."""

from dataclasses import dataclass, field

from reconciler.engine.agenda import Agenda
from reconciler.engine.backoff import Backoff
from reconciler.engine.binding import Binding
from reconciler.engine.connection import Connection
from reconciler.engine.desired import Desired
from reconciler.engine.shared import Shared
from reconciler.manifests.revision import Backend
from reconciler.model.address import Address, Key
from reconciler.model.observation import Unknown
from reconciler.model.state import Entry, Row


@dataclass(slots=True)
class Site:
    backend: Backend
    shared: Shared
    connection: Connection
    binding: Binding
    desired: Desired
    agenda: Agenda = field(default_factory=Agenda)
    backoff: Backoff = field(default_factory=Backoff)
    watched: set[str] = field(default_factory=set)
    strays: dict[str, tuple[Key, ...]] = field(default_factory=dict)
    drifted_at: dict[Address, float] = field(default_factory=dict)
    unlisted: Unknown | None = None
    """For `destroy`: a part that could not be listed, and so may hold something of ours."""
    passes: int = 0
    written: dict[str, tuple[Entry, bool]] = field(default_factory=dict)
    """Without a timer only: what each first write was for, and whether it surely landed."""

    @classmethod
    def of(cls, backend: Backend, shared: Shared) -> "Site":
        name = backend.name
        return cls(backend, shared, Connection(shared), Binding(name, shared), Desired(name))

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def interval(self) -> float:
        return self.shared.interval and (self.connection.settings.interval or self.shared.interval)

    @property
    def latency(self) -> float:
        return 0 if self.watched else self.interval

    def row_at(self, scope_name: str, key: Key) -> Row | None:
        return self.shared.ledger.state.rows.get((self.binding.ids.get(scope_name, ""), key))

    def addresses_at(self, scope_name: str, key: Key) -> tuple[Address, ...]:
        row = self.row_at(scope_name, key)
        return (*self.desired.at_place[scope_name, key], *((row.address,) if row else ()))

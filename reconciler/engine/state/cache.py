"""The owner's state in memory. The engine is its only writer, so it need not read it back."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio

from reconciler.engine.state.tables import Tables
from reconciler.engine.threads import in_store
from reconciler.model.address import Address
from reconciler.model.clock import SteadyClock
from reconciler.model.errors import OutdatedStateError
from reconciler.model.state import Edits, ObjectRecord, Ref, State, retired_id
from reconciler.model.value import replace

if TYPE_CHECKING:  # A preview has no store, and is spared the import of SQLAlchemy.
    from reconciler.store.state import Fence, StateStore


class StateCache:
    """Keeps its edits to itself, which is all that makes a run a preview."""

    def __init__(self, state: State) -> None:
        self.tables = Tables.of(state)
        self.version = 0
        """Moves with every edit."""
        self.generation = 0
        """Moves when someone else has edited the state. What was planned before that is void."""
        self.on_outside_edit: Callable[[Edits | None], None] = lambda edits: None
        """Called with what they edited, or with None if that may be anything."""

    @property
    def state(self) -> State:
        return self.tables.state

    async def commit(self, edits: Edits, generation: int) -> None:
        """Store the edits, or raise `OutdatedStateError` or `StoreError` and change nothing."""
        self._apply(self._consistent(edits))

    def stage(self, edits: Edits) -> None:
        """Apply outcomes or timestamps now, and store them with the next commit, or lose them."""
        self._apply(self._consistent(edits))

    async def flush(self) -> None:
        await self.commit(Edits(), self.generation)

    def _consistent(self, edits: Edits) -> Edits:
        """Make the last row to claim an address the only current one, in whichever backend."""
        state, claimed = self.state, dict[Address, Ref]()
        for ref, row in list(edits.rows.items()):
            if row is None:
                if retired_id(ref) in state.entries:
                    edits.entries.setdefault(retired_id(ref), None)
            elif row.current:
                for other in (*self.tables.at_address[row.address], claimed.get(row.address, ref)):
                    rival = other != ref and edits.rows.get(other, state.rows.get(other))
                    if rival and rival.current and rival.address == row.address:
                        edits.rows[other] = replace(rival, current=False)
                claimed[row.address] = ref
                edits.rows[ref] = row
        self._pass_on_names(edits)
        return edits

    def _pass_on_names(self, edits: Edits) -> None:
        """Leave a name to the last write that claims it, since that one saw it vacant last."""
        rows, taken = self.state.rows, dict[tuple[str, str], Ref]()
        for ref, row in list(edits.rows.items()):
            if not (row and row.intent and row.intent.claims) or row.intent.handle:
                continue
            for name in row.intent.claims:
                place = (row.scope, name)
                for other in {*self.tables.claiming[place], taken.get(place, ref)} - {ref}:
                    if rival := edits.rows.get(other, rows.get(other)):
                        edits.rows[other] = rival.without_claims([name])
                taken[place] = ref

    def _apply(self, edits: Edits) -> None:
        self.tables.apply(edits)
        self.version += 1


class StoredStateCache(StateCache):
    def __init__(self, store: "StateStore", fence: "Fence") -> None:
        super().__init__(State())
        self._store, self._fence = store, fence
        self._changes = -1
        self._staged = Edits()
        self._lock = anyio.Lock()

    async def catch_up(self, changes: int = 0) -> None:
        """Take in what others have stored, if the change counter has passed what we know."""
        if changes > self._changes:
            async with self._lock:
                if changes > self._changes:
                    await self._read_outside_edits()

    async def commit(self, edits: Edits, generation: int) -> None:
        async with self._lock:
            if generation != self.generation:
                raise OutdatedStateError
            await self._commit(edits)

    def stage(self, edits: Edits) -> None:
        super().stage(edits)
        self._staged.extend(edits)

    async def follow_step(self, clock: SteadyClock, step: float) -> None:
        """Move the clock and every stored deadline together, so that none ends early or late."""
        async with self._lock:
            await self._commit(_shifted(self.state, step))
            # Outcomes that came in during that commit are still on the old time.
            late = self._staged.rows.items()
            self.stage(Edits(rows={ref: _shift_doubt(row, step) for ref, row in late if row}))
            clock.follow(step)
            self._void(None)

    async def _commit(self, edits: Edits) -> None:
        edits = self._consistent(edits)
        staged, self._staged = self._staged, Edits()
        if not (edits or staged):
            return
        try:
            self._changes = await in_store(
                self._store.commit, staged.then(edits), self._fence, self._changes
            )
        except BaseException as error:
            self._staged = staged.then(self._staged)
            if isinstance(error, OutdatedStateError):
                await self._read_outside_edits()
            raise
        self._apply(edits)
        self._restage()

    async def _read_outside_edits(self) -> None:
        """Read the commands from their journal, or failing that the whole state."""
        edits, changes = await in_store(self._store.commands_since, self._changes)
        if edits is None:
            self.tables, changes = await in_store(_load, self._store)
            self._staged.backends = {}
        else:
            self._apply(edits)
        self._changes = changes
        self._restage()
        self._void(edits)

    def _void(self, edits: Edits | None) -> None:
        self.generation += 1
        self.on_outside_edit(edits)

    def _restage(self) -> None:
        """Lay the outcomes over the rows again. They only answer intents, and bring back no row."""
        rows, restaged = self.state.rows, self._staged.rows.copy()
        for ref, answer in self._staged.rows.items():
            row = rows.get(ref)
            if row and answer:
                restaged[ref] = replace(
                    row,
                    intent=answer.intent,
                    doubt=answer.doubt,
                    verified=answer.verified,
                    notes=answer.notes,
                    ids=answer.ids,
                    memo=answer.memo,
                    seen=answer.seen,
                )
            elif answer or (row and row.seen):
                del restaged[ref]
        self._staged.rows = restaged
        self._apply(self._staged)


def _load(store: "StateStore") -> tuple[Tables, int]:
    state, changes = store.load(compact=True)
    return Tables.of(state), changes


def _shifted(state: State, step: float) -> Edits:
    edits = Edits(pauses=tuple(replace(each, until=each.until + step) for each in state.pauses))
    for ref, row in state.rows.items():
        if row.doubt or row.doomed_since:
            doomed_since = row.doomed_since and row.doomed_since + step
            edits.rows[ref] = replace(_shift_doubt(row, step), doomed_since=doomed_since)
    for entry in state.entries.values():
        if entry.timers:
            timers = (
                replace(each, since=each.since + step, stopped=each.stopped and each.stopped + step)
                for each in entry.timers
            )
            edits.entries[entry.id] = replace(entry, timers=tuple(timers))
    for name, backend in state.backends.items():
        destroyed = {each: (scope, at + step) for each, (scope, at) in backend.destroyed.items()}
        blank = {file: at + step for file, at in backend.blank.items()}
        edits.backends[name] = replace(backend, destroyed=destroyed, blank=blank)
    return edits


def _shift_doubt(row: ObjectRecord, step: float) -> ObjectRecord:
    return replace(row, doubt=row.doubt and replace(row.doubt, until=row.doubt.until + step))

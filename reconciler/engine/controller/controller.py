"""One backend's loop. It is level-triggered: whatever wakes it, it decides from what it reads."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import anyio

from reconciler.engine.calls import ProviderCalls
from reconciler.engine.controller.backend_status import BackendStatus
from reconciler.engine.controller.backlog import Backlog
from reconciler.engine.controller.connection import STARTING, Connection
from reconciler.engine.controller.exclusive_groups import ExclusiveGroups
from reconciler.engine.controller.progress import Progress
from reconciler.engine.controller.scopes import Scopes
from reconciler.engine.controller.sender import Sender
from reconciler.engine.controller.signals import DriftSignals
from reconciler.engine.controller.snapshots import SnapshotBuilder
from reconciler.engine.controller.workqueue import Work, WorkQueue
from reconciler.engine.desired.backend_secrets import BackendSecrets
from reconciler.engine.desired.dependencies import dependency_status
from reconciler.engine.desired.resolver import Resolver
from reconciler.engine.desired.resources import Resources
from reconciler.engine.desired.tracker import Desired, Due
from reconciler.engine.logs import log_bug, tolerating
from reconciler.engine.reconcile.observe import probe_for
from reconciler.engine.reconcile.run import run_pass
from reconciler.engine.reconcile.snapshot import PassResult, Snapshot
from reconciler.engine.runtime import Runtime
from reconciler.engine.threads import in_thread, is_small
from reconciler.manifests.references import BACKEND_SECRETS, Reference
from reconciler.manifests.revision import Backend, Revision
from reconciler.model.address import Address, Key, kind_of, whole_of
from reconciler.model.change import Probe
from reconciler.model.errors import LeaseLostError, OutdatedStateError, StoreError
from reconciler.model.item import sets_of
from reconciler.model.observation import Unknown
from reconciler.model.state import Edits, ObjectRecord
from reconciler.model.status import Reason
from reconciler.model.target import Unplaced
from reconciler.model.value import replace
from reconciler.planning.context import DependencyStatus, Pair, PlanContext
from reconciler.planning.plan import Write
from reconciler.providers.contract.bundled import KeepsOutputs, KeepsSecrets, ReadsInBackground
from reconciler.providers.contract.capabilities import Completes
from reconciler.providers.contract.context import Context
from reconciler.providers.contract.provider import BaseProvider

_MOVES_RETRIED_AT_ONCE = 2


class Controller:
    """Only its own task changes it. Others may read it, and add to its queue."""

    def __init__(
        self, backend: Backend, runtime: Runtime, peers: Mapping[str, "Controller"]
    ) -> None:
        self.name, self.backend, self.runtime = backend.name, backend, runtime
        context = Context(
            owner=runtime.policy.owner,
            before_write=runtime.check_lease,
            count_request=partial(runtime.monitor.requested, self.name),
            secrets=runtime.secrets,
            backend=self.name,
            memos=lambda address: runtime.cache.tables.memos(address),
            records=self._records,
            peers=self._peer_providers,
            declares=lambda scope, key: bool(self.desired.resources.at_place[scope, key]),
            remember=self._remember,
            wake=lambda addresses: self.queue.add_work(Work(set(addresses), revised=True)),
        )
        self._backend_secrets = BackendSecrets(self._read_secret)
        resolver = Resolver(
            runtime.secrets, self._dependency_status, self._backend_secrets, self._secret_output
        )
        self.queue = WorkQueue()
        self.backlog = Backlog(self.name)
        self.connection = Connection(context, resolver, runtime.running)
        self.scopes = Scopes(self.name, runtime)
        self.desired = Desired(self.name, resolver)
        self.exclusive = ExclusiveGroups(runtime, self.scopes, self.desired)
        self.sender = Sender(self.name, runtime, self.queue, self._drift_latency)
        self.progress = Progress()
        self.status = BackendStatus()
        self.busy = False
        self.passes = 0
        self.checked: Revision | None = None
        """The last revision that all of its stored statuses were made to speak of."""
        self.signals = DriftSignals()
        self._peers, self._revision = peers, runtime.revision
        self._moves = 0
        self._takes_outputs = False
        self._deciding = anyio.Lock(fast_acquire=True)
        """Held from a snapshot to its commit, which would undo any other edit of its rows."""

    @property
    def calls(self) -> ProviderCalls:
        return ProviderCalls(self.backend, self.runtime.secrets)

    @property
    def interval(self) -> float:
        """The time between whole reads."""
        return max(self.wanted_interval, self.connection.least_interval)

    @property
    def wanted_interval(self) -> float:
        return self.connection.settings.interval or self.runtime.interval

    @property
    def has_new_outputs(self) -> bool:
        """Whether an output that it uses has changed, and its statuses do not show that yet."""
        return self._takes_outputs or self.queue.has_outputs(self._uses_outputs_of)

    @property
    def is_reading(self) -> bool:
        """Whether its provider reads beside the passes, and will wake it."""
        provider = self.connection.provider
        return isinstance(provider, ReadsInBackground) and provider.is_reading()

    def _drift_latency(self) -> float:
        return 0 if self.signals.watched else self.interval

    def addresses_at(self, scope: str, key: Key) -> tuple[Address, ...]:
        bound = self.scopes.bound.get(scope)
        row = self.runtime.cache.state.rows.get((bound.id, key)) if bound else None
        return (*self.desired.resources.at_place[scope, key], *((row.address,) if row else ()))

    def due(self) -> bool:
        queued = self.queue.due(self.runtime.clock.monotonic(), self._uses_outputs_of)
        return queued or bool(self.backlog)

    async def run(self, on_idle: Callable[[], None] = lambda: None) -> None:
        """Run a pass whenever one is due, until the run is stopping."""
        runtime = self.runtime
        while not runtime.stopping:
            if not self.due():
                on_idle()
                await self.queue.sleep(runtime.clock.monotonic())
                continue
            delay = 1.0
            outages = (StoreError,) if runtime.mode.continuous else ()
            try:
                with tolerating("a pass waits for the database", *outages):
                    delay = await self.step()
            except Exception as error:
                if isinstance(error, LeaseLostError) or not runtime.mode.continuous:
                    raise
                log_bug(
                    "a pass broke off, and will be tried again", self.name, error, runtime.secrets
                )
                delay = 5
            await anyio.sleep(delay)

    async def step(self) -> float:
        """Run one pass over all that is due. Return how long to wait before the next."""
        work, finished, self.busy = self.queue.take(), False, True
        self._takes_outputs = bool(work.outputs)
        try:
            with tolerating("a command overtook a pass, which starts again", OutdatedStateError):
                leading = await self._reconcile(work)
                finished = True
                return 0 if leading else 0.5
            return 0
        finally:
            self.busy = self._takes_outputs = False
            if not finished:
                self.queue.add_work(work)

    async def connect(self) -> None:
        """Build the provider and bind its scopes outside a pass, so that an input can be read."""
        self.backend = self.scopes.with_former(self.runtime.revision, recheck=False)
        if await self.connection.refresh(self.backend, retry=True):
            self.queue.add(everything=True)
            with tolerating(
                "a command overtook a binding, which a pass redoes", OutdatedStateError
            ):
                await self._rebind()

    async def _rebind(self) -> None:
        follow = self.connection.settings.on_new_identity == "follow"
        await self.scopes.rebind(self.connection.provider, self.calls, follow=follow)

    async def _reconcile(self, work: Work) -> bool:
        """Prepare, snapshot, pass, commit, write. Return False if the lease has lapsed."""
        runtime, cache = self.runtime, self.runtime.cache
        began, generation = runtime.clock.monotonic(), cache.generation
        # A controller whose Backend has gone runs on until its cancellation reaches it.
        if self.name in runtime.revision.backends:
            self._revision = runtime.revision
            self.backend = self.scopes.with_former(runtime.revision, recheck=work.refresh)
        await self._prepare(work)
        self._slice(work)
        provider, calls = self.connection.provider, self.calls
        async with self._deciding:
            snapshot = await self._snapshot(work, generation)

            result = await run_pass(snapshot, provider, calls, runtime.is_on_disk)

            self.scopes.faults = result.faults
            self._record_backend(work, snapshot, result)
            await self._commit(snapshot, result.edits, generation)
        self._take_result(snapshot, result)
        leading = True
        if result.writes and isinstance(provider, BaseProvider):
            # Each write is believed only once a further pass has observed it.
            self.queue.add(d.observed.pair.address for w in result.writes for d in w.decisions)
            names = {scope.id: name for name, scope in snapshot.scopes.items()}
            is_void = partial(self._is_void, snapshot.revision, generation)
            leading = await self.sender.send(result.writes, provider, calls, names, is_void)
        if snapshot.addresses or snapshot.whole:
            runtime.monitor.passed(self.name, runtime.clock.monotonic() - began)
        return leading

    async def _prepare(self, work: Work) -> None:
        """Bring the provider, the scopes and the resources up to date, and add to the work."""
        scopes, desired = self.scopes, self.desired
        keeper = self._secret_keeper()
        if work.refresh or BACKEND_SECRETS in work.outputs:
            self._backend_secrets.expire()
        if await self.connection.refresh(self.backend, retry=work.refresh):
            work.refresh = work.everything = True
        provider, calls = self.connection.provider, self.calls
        if work.refresh:
            before = (scopes.ids, bool(scopes.faults))
            # If binding breaks off half-way, the retry must look at everything.
            was_whole, work.everything = work.everything, True
            await self._rebind()
            work.everything = was_whole or before != (scopes.ids, False) or bool(scopes.faults)
        if keeper != self._secret_keeper():
            self.announce_secrets()
        # What a provider learns for `complete` from a place that is down or distrusted is useless.
        distrust = scopes.outage if issubclass(self.backend.provider, Completes) else None
        outage, taken, rules = desired.outage, desired.resources.revision, self.exclusive.rules()
        due = Due(work.refresh or work.everything, work.refresh, work.outputs, work.addresses)
        changes = await desired.refresh(self._revision, distrust or provider, calls, due)
        self._announce(changes.manifests, caught_up=taken is not self._revision)
        self.sender.backoff.forget(changes.resources)
        work.everything |= outage != desired.outage
        work.addresses |= changes.resources
        if work.refresh or work.revised or changes.rearranged:
            work.addresses |= self.progress.unsettled
        if rules != self.exclusive.rules() or (work.refresh and self.status.gaps):
            work.everything = True
        if isinstance(provider, BaseProvider):
            await self.sender.follow(self._tasks(work), provider, calls)
            self.runtime.running.drop_unawaited(
                self.scopes.ids.values(), self.runtime.cache.state.rows
            )
            if work.everything:
                self.status.listings = await self.exclusive.list_all(provider, calls, work)
        else:
            self.status.listings = {}

    def _slice(self, work: Work) -> None:
        """In a daemon, move the bulk of large work to the backlog, and take a slice of that."""
        if self.runtime.mode.continuous and self.backend.provider.sliced:
            tables, settled = self.runtime.cache.tables, self.progress.settled
            self.backlog.defer(work, self.desired.resources, tables, settled.keys())
        self.backlog.add_slice(work)

    def _tasks(self, work: Work) -> list[tuple[str, ObjectRecord]]:
        tables, faults = self.runtime.cache.tables, self.scopes.faults
        names = {id: name for name, id in self.scopes.ids.items() if name not in faults}
        rows = (tables.state.rows[ref] for ref in sorted(tables.tasks) if ref[0] in names)
        return [(names[r.scope], r) for r in rows if work.everything or r.address in work.addresses]

    async def _snapshot(self, work: Work, generation: int) -> Snapshot:
        runtime, resources = self.runtime, self.desired.resources
        size = len(work.addresses) + len(work.foreign)
        if work.everything:
            size = len(resources.by_address) + len(runtime.cache.state.entries) + len(work.foreign)
        if is_small(size):
            return self._snapshot_builder(work, generation, copy=False)()
        async with runtime.copy_lock:
            return await in_thread(self._snapshot_builder(work, generation, copy=True))

    def _snapshot_builder(
        self, work: Work, generation: int, *, copy: bool
    ) -> Callable[[], Snapshot]:
        """Gather the values that a snapshot is made of, and return the function that makes it."""
        runtime, tables = self.runtime, self.runtime.cache.tables
        if generation != runtime.cache.generation:
            raise OutdatedStateError
        # A pass over no resource has no dependency to look up, and most passes are such.
        idle = not (work.everything or work.addresses or work.foreign)
        backends = {self.name: self.desired.resources} if idle else self._resources()
        if copy:
            tables, backends = tables.copy(), {name: each.copy() for name, each in backends.items()}
        valid_since = None if self._revision.problems else runtime.valid_since
        context = PlanContext(
            policy=runtime.policy,
            backend=self.name,
            now=runtime.clock.now(),
            atomic=self.backend.provider.atomic,
            last_guards=runtime.last_guards,
            retries=self.sender.backoff.retries(),
            valid_since=None if valid_since is None else runtime.clock.from_monotonic(valid_since),
        )
        outline = Snapshot(
            revision=self._revision,
            mode=runtime.mode,
            whole=work.everything,
            addresses=work.addresses,
            context=context,
            scopes=self.scopes.bound,
            faults=dict(self.scopes.faults),
            outage=self.desired.outage,
            exclusive=self.exclusive.by_scope(),
            consents=self.exclusive.consents(),
            deferred=set(self.backlog.addresses) if work.everything else (),
        )
        return lambda: SnapshotBuilder(outline, tables, backends, work.foreign).build()

    def _record_backend(self, work: Work, snapshot: Snapshot, result: PassResult) -> None:
        if snapshot.whole or work.resync:
            self.connection.age_warnings()
            self.sender.backoff.tidy()
        stored = self.runtime.cache.state.backends.get(self.name)
        revision = self._revision
        own = (
            a
            for a, each in revision.sets.items()
            if each.notes and revision.groups[a][0].backend == self.name
        )
        warnings = (
            *self.connection.warnings,
            *(note for a in own for note in revision.sets[a].notes),
        )
        self.status.record(stored, work.resync, snapshot, result, warnings, self.runtime.secrets)

    async def _commit(self, snapshot: Snapshot, edits: Edits, generation: int) -> None:
        cache, now = self.runtime.cache, snapshot.context.now
        for entry in self.backlog.entries(self.desired.resources, cache.tables, now):
            if entry.address not in snapshot.addresses:
                edits.entries[entry.id] = entry
        before, after = cache.state.backends.get(self.name), edits.backends.get(self.name)
        quiet = not (snapshot.whole or snapshot.addresses or edits.entries or edits.events)
        if quiet and before and after and after == replace(before, observed_at=after.observed_at):
            # The timestamps of many idle backends then share one transaction.
            cache.stage(edits)
        else:
            await cache.commit(edits, generation)

    def _take_result(self, snapshot: Snapshot, result: PassResult) -> None:
        """Update what this controller remembers, and tell others. The result has been stored."""
        clock, monitor = self.runtime.clock, self.runtime.monitor
        resources = self.desired.resources
        self.passes += 1
        self.backlog.reported()
        self.backlog.discard(snapshot.addresses)
        self.progress.update(snapshot, result)
        self.sender.backoff.succeeded(result.synced)
        self.sender.unconfirmed.clear()
        self.queue.cancel_timers(None if snapshot.whole else snapshot.addresses)
        for each in result.requeues:
            # A little late, so that rounding cannot wake it before its time.
            at = None if each.at is None else clock.to_monotonic(each.at) + 0.001
            self.queue.requeue(each.address, at, each.awaits)
        dependencies = snapshot.context.dependencies.items()
        self.queue.await_revision(address for address, each in dependencies if not each.checked)
        self._moves = self._moves + 1 if result.moved else 0
        if 0 < self._moves <= _MOVES_RETRIED_AT_ONCE:
            self.queue.add(everything=True)

        checked = resources.unchecked.intersection(snapshot.addresses)
        resources.unchecked -= checked
        behind = self.checked is not snapshot.revision
        if behind and not (resources.unchecked or self.backlog or resources.is_planning()):
            self.checked = snapshot.revision
        self._announce(result.changed.union(checked, self._wholes_of(checked)))
        if result.edits.rows:
            self.announce_secrets()
        self._hand_over([a for a in snapshot.addresses if a not in resources.by_address])
        monitor.happened(result.edits.events)
        for address in result.drifted:
            monitor.drifted(self.name, kind_of(address))
        for event, drifted_at in result.repaired:
            monitor.repaired(event, max(clock.now() - drifted_at, 0))
        for address, reason in result.transient.items():
            monitor.waiting(self.name, f"{address} ({reason})")
        self.signals.passed()

    def _wholes_of(self, addresses: Collection[Address]) -> set[Address]:
        """Return the groups, sets and resources that these are members or parts of."""
        resources, wholes = self.desired.resources, set[Address]()
        for address in addresses if self._revision.groups or resources.groups else ():
            member = resources.by_address[address]
            wholes.update((member.parent, whole_of(address)), sets_of(member.items))
        return wholes - {""}

    def _hand_over(self, undeclared: Collection[Address]) -> None:
        """Requeue resources that moved to another backend, in case we overwrote their status."""
        for address in undeclared if len(self._peers) > 1 else ():
            manifest = self.runtime.revision.manifest_of(address)
            heir = self._peers.get(manifest.backend.name) if manifest else None
            entry = self.runtime.cache.state.entries.get(address)
            if heir and heir is not self and not (entry and entry.backend == heir.name):
                heir.queue.add(heir.desired.resources.members(address))
                if entry and entry.backend == self.name:
                    self.progress.unsettled.add(address)

    def _is_void(self, revision: Revision, generation: int, batch: Sequence[Write]) -> bool:
        """Whether a command, such as a pause, or an edit that may undo a prune has come since."""
        if generation != self.runtime.cache.generation:
            return True
        edited = revision is not self.runtime.revision or self.runtime.valid_since is None
        return edited and any(d.entry and d.entry.retired for w in batch for d in w.decisions)

    def _announce(self, changed: Collection[Address], *, caught_up: bool = False) -> None:
        for peer in self._peers.values() if changed or caught_up else ():
            peer.queue.notify(changed, caught_up=caught_up)

    def announce_secrets(self) -> None:
        """Have all that uses `fromSecret` read it again, if this backend keeps secrets."""
        if issubclass(self.backend.provider, KeepsSecrets):
            self._announce([BACKEND_SECRETS])

    def _secret_keeper(self) -> KeepsSecrets | Unknown:
        """Return the provider, once it is known to lead to the place that it should."""
        provider = self.scopes.outage or self.connection.provider
        if isinstance(provider, KeepsSecrets) and self.scopes.bound:
            return provider
        if isinstance(provider, Unknown) and provider is not STARTING:
            return provider
        return Unknown(Reason.WAITING_FOR_DEPENDENCY, f"{self.name} has not been reached yet")

    async def _read_secret(self, reference: Reference) -> str | Unplaced | Unknown:
        names = self._revision.keepers_of(reference, self.name)
        if not (peer := self._peers.get(names[0]) if len(names) == 1 else None):
            return Unknown(Reason.UNRESOLVED_REFERENCE, "its Backend is no longer declared")
        if isinstance(keeper := peer._secret_keeper(), Unknown):
            return keeper
        place = (reference.namespace, reference.name, reference.field)
        return await peer.calls.ask(keeper.read_secret(*place))

    def _secret_output(self, address: Address, field: str) -> object | None:
        manifest = self._revision.resources.get(address)
        if not (
            manifest and manifest.is_group and (peer := self._peers.get(manifest.backend.name))
        ):
            return None
        keeper = peer.connection.provider
        return keeper.secret_output(address, field) if isinstance(keeper, KeepsOutputs) else None

    async def _remember(self, scope: str, memos: Mapping[Key, Mapping[str, str]]) -> None:
        cache, edits = self.runtime.cache, Edits()
        async with self._deciding:
            for key, memo in memos.items():
                if row := cache.state.rows.get((self.scopes.ids.get(scope, ""), key)):
                    edits.rows[row.ref] = replace(row, memo={**row.memo, **memo})
            cache.stage(edits)
        while True:
            with tolerating("a command overtook a commit, which starts again", OutdatedStateError):
                return await cache.flush()

    def _resources(self) -> dict[str, Resources]:
        return {each.name: each.desired.resources for each in (*self._peers.values(), self)}

    def _dependency_status(self, address: Address) -> DependencyStatus:
        entries, wait = self.runtime.cache.state.entries, self.runtime.policy.wait
        status = dependency_status(address, self._revision, self._resources(), entries, wait=wait)
        if not status.checked:
            self.queue.await_revision([address])
        return status

    def _uses_outputs_of(self, changed: Collection[Address]) -> set[Address]:
        used = self.desired.dependants.among(changed)
        return used | {
            r.follows for r in self.backend.references if r.follows and r.follows in changed
        }

    def _records(self, scope: str) -> dict[Key, Probe]:
        bound, declared = self.scopes.ids.get(scope), self.desired.resources.by_address
        return {
            row.key: probe_for(Pair(declared.get(row.address) if row.current else None, row))
            for row in self.runtime.cache.state.rows.values()
            if row.scope == bound
        }

    def _peer_providers(self) -> dict[str, BaseProvider]:
        alike = (p for p in self._peers.values() if p.backend.provider is self.backend.provider)
        found = ((peer.name, peer.connection.provider) for peer in alike if peer is not self)
        return {name: provider for name, provider in found if isinstance(provider, BaseProvider)}

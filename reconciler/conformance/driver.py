"""Calls a provider as the engine does, one step at a time and from plain test code."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from secrets import token_hex
from typing import Any, TypeVar

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from reconciler.conformance.harness import Harness
from reconciler.model.mark import tag_of
from reconciler.providers import (
    Assessment,
    BaseProvider,
    Change,
    Context,
    Delete,
    Done,
    Equal,
    InDoubt,
    InProgress,
    Key,
    Kind,
    LongWrite,
    Loss,
    Mark,
    Observation,
    Outcome,
    Present,
    Probe,
    Put,
    Refused,
    Release,
    Step,
    Target,
    Unknown,
    Update,
)
from reconciler.providers.contract.capabilities import Completes, FollowsTasks, GeneratesIds
from reconciler.providers.contract.kinds import kinds_of
from reconciler.providers.support.failures import as_outcome, as_unknown

T = TypeVar("T")
OWNER = "conformance"
PATIENCE = 60.0


def eventually(condition: Callable[[], T], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE:g}s in vain until {what}"
        time.sleep(0.05)
    return result


@dataclass
class Row:
    """What the engine would keep in a row."""

    name: str
    key: Key
    target: Target
    mark: Mark
    ids: tuple[str, ...] = ()
    memo: dict[str, str] = field(default_factory=dict)
    seen: bool = False

    def put(self, live: Present | None = None, ignore: tuple[str, ...] = ()) -> Put:
        return Put(self.key, self.target, self.mark, live, ignore, self.memo)

    def delete(self, live: Present, losses: Sequence[Loss] = ()) -> Delete:
        return Delete(self.key, live, self.memo, losses=tuple(losses))

    def release(self, live: Present) -> Release:
        return Release(self.key, live, self.memo)


class Driver:
    def __init__(self, harness: Harness, portal: BlockingPortal) -> None:
        self.harness = harness
        self.portal = portal
        self.scope = ""
        self._prefix = f"c{token_hex(4)}"
        self._declared: dict[str, Sequence[Target]] = {}
        self._resources: list[Row] = []
        self.provider = self._open()

    def _open(self, **context: Any) -> BaseProvider:
        config = self.harness.provider.Config.model_validate(self.harness.config)
        return self.portal.call(self.harness.provider, config, Context(OWNER, **context))

    @property
    def handler(self) -> Kind:
        return self.provider.handler(self.harness.kind)

    def restart(self, **context: Any) -> None:
        """Go on with a provider that remembers nothing, and has these fields in its `Context`."""
        self.close()
        self.provider = self._open(**context)

    def close(self) -> None:
        self.call(self.provider.aclose)

    def call(self, method: Callable[..., Awaitable[T]], *args: Any, **options: Any) -> T:
        async def bounded() -> T:
            with anyio.move_on_after(PATIENCE):
                return await method(*args, **options)
            raise AssertionError(f"{method.__name__} did not return in {PATIENCE:g}s")

        return self.portal.call(bounded)

    def attempt(self, call: Callable[[], T]) -> T | Exception:
        try:
            return call()
        except AssertionError:
            raise
        except Exception as error:
            return error

    def name(self, label: str) -> str:
        return f"{self._prefix}-{label}"

    def is_of_this_test(self, key: Key) -> bool:
        return self._prefix in key or any(each.key == key for each in self._resources)

    def target(self, name: str, spec: Mapping[str, Any], kind: str = "") -> Target:
        provider, kind = self.provider, kind or self.harness.kind
        names = {each.alias or key for key, each in provider.Placement.model_fields.items()}
        placed = {key: value for key, value in self.harness.config.items() if key in names}
        placement = provider.Placement.model_validate(placed)
        address = f"{kind}/{name}"
        served = kinds_of(type(provider))[kind]
        final: Sequence[object]
        final = targets = served.implementation.declare(placement, served.spec.model_validate(spec))
        self._declared[address] = targets
        if isinstance(provider, Completes):
            final = self.call(provider.complete, self._declared).get(address, targets)
        assert len(final) == 1 and isinstance(final[0], Target), f"not one target: {final}"
        self.scope = final[0].scope
        return final[0]

    def declare(
        self, label: str = "web", value: int = 0, spec: Mapping[str, Any] | None = None
    ) -> Row:
        """A resource with the harness's value number `value`."""
        name = self.name(label)
        target = self.target(name, spec or self.harness.spec(name, self.harness.values[value]))
        self.identify()
        key, tag = target.key, ""
        if key is None:
            key = self.generate(target, sha256(name.encode()).digest())
            tag = tag_of(f"{self.harness.kind}/{name}")
        self._resources.append(Row(name, key, target, Mark(OWNER, tag=tag), memo={**target.memo}))
        return self._resources[-1]

    def edit(self, resource: Row, value: int) -> None:
        spec = self.harness.spec(resource.name, self.harness.values[value])
        resource.target = self.target(resource.name, spec)
        resource.memo.update(resource.target.memo)

    def generate(self, target: Target, seed: bytes) -> Key:
        assert isinstance(self.handler, GeneratesIds), "a target with no key needs `generate`"
        return self.handler.generate(target, seed)

    def losses(self, resource: Row, live: Present) -> Sequence[Loss]:
        return self.call(self.handler.losses, self.scope, resource.key, live)

    def identify(self) -> str | None:
        return self.call(self.provider.identify, self.scope)

    def observe_all(
        self, resources: Sequence[Row], *, whole: bool = False, declared: bool = True
    ) -> list[Observation]:
        probes = {
            each.key: Probe(each.target if declared else None, each.ids, each.memo, each.seen)
            for each in resources
        }
        seen = self.attempt(
            lambda: self.call(self.handler.observe, self.scope, probes, whole=whole)
        )
        if isinstance(seen, Exception):
            return [as_unknown(seen)] * len(resources)
        for resource in resources:
            if isinstance(live := seen.get(resource.key), Present):
                resource.ids, resource.seen = live.ids, True
                resource.memo.update(live.memo)
        return [seen.get(each.key, Unknown("LeftOut", "not in the answer")) for each in resources]

    def observe(self, resource: Row, *, declared: bool = True) -> Observation:
        return self.observe_all([resource], declared=declared)[0]

    def live(self, resource: Row, *, declared: bool = True) -> Present:
        seen = self.observe(resource, declared=declared)
        assert isinstance(seen, Present), f"{resource.name} is {seen}"
        return seen

    def inventory(self, like: Sequence[Target] = ()) -> Mapping[Key, Observation]:
        found = self.attempt(lambda: self.call(self.handler.inventory, self.scope, like))
        return {"": as_unknown(found)} if isinstance(found, Exception) else found

    def assess(self, put: Put) -> Assessment:
        (assessment,) = self.call(self.handler.assess, self.scope, [put], thorough=True)
        return assessment

    def write_all(self, changes: Sequence[Change]) -> list[Outcome]:
        """How each ended, after following the tasks that they began."""
        outcomes: list[Outcome] = []
        for start in range(0, len(changes), self.handler.batch_size):
            batch = changes[start : start + self.handler.batch_size]
            answer = self.attempt(partial(self.call, self.handler.write, self.scope, batch))
            if isinstance(answer, Exception):
                answer = [as_outcome(answer)] * len(batch)
            assert len(answer) == len(batch), "write gives one outcome for each change"
            outcomes += map(self._follow, (change[-1].key for change in batch), answer)
        return outcomes

    def write(self, *steps: Step) -> Outcome:
        return self.write_all([steps])[0]

    def must_write(self, *steps: Step) -> Done:
        outcome = self.write(*steps)
        assert isinstance(outcome, Done), f"the write ended as {outcome}"
        return outcome

    def _follow(self, key: Key, answer: Outcome | LongWrite) -> Outcome:
        outcome = self._run(answer) if isinstance(answer, LongWrite) else answer

        def ended() -> bool:
            nonlocal outcome
            if isinstance(outcome, InProgress):
                assert isinstance(self.handler, FollowsTasks), "InProgress needs `follow`"
                outcome = self.call(self.handler.follow, self.scope, key, outcome.handle)
            return not isinstance(outcome, InProgress)

        eventually(ended, f"the task on {key} ends")
        if isinstance(outcome, Done | Refused | InDoubt) and (receipt := outcome.receipt):
            for resource in (each for each in self._resources if each.key == key):
                resource.ids = receipt.ids or resource.ids
                resource.memo.update(receipt.memo)
        return outcome

    def _run(self, write: LongWrite) -> Outcome:
        outcome = self.attempt(lambda: self.call(write.run))
        return InDoubt(as_unknown(outcome).message) if isinstance(outcome, Exception) else outcome

    def converge(self, resource: Row) -> Present:
        """Pass after pass until it is equal, which must take no needless write."""
        for writes_left in range(self.harness.writes_per_create, -1, -1):
            seen = self.observe(resource)
            assert not isinstance(seen, Unknown), f"{resource.name} is {seen}"
            live = seen if isinstance(seen, Present) else None
            assessment = self.assess(resource.put(live))
            if live and isinstance(assessment, Equal):
                return live
            assert isinstance(assessment, Update), f"{resource.name} is assessed as {assessment}"
            if writes_left:
                self.must_write(resource.put(live))
        raise AssertionError(f"{resource.name} would be written again: {seen}, {assessment}")

    def create(self, label: str = "web") -> tuple[Row, Present]:
        resource = self.declare(label)
        return resource, self.converge(resource)

    def plant(self, label: str = "web", value: int = 0) -> Row:
        """Someone else's object, and a resource that declares it with the first value."""
        key = self.harness.plant(self.name(label), self.harness.values[value])
        resource = self.declare(label)
        resource.key = resource.target.key or key or ""
        assert resource.key, "where ids are generated, `plant` gives the key"
        return resource

    def alter(self, resource: Row, value: int) -> None:
        self.harness.alter(resource.name, self.harness.values[value])

    def stands(self, resource: Row) -> list[int]:
        """The number of each value that the backend holds for it, read without the provider."""
        found = self.harness.read(resource.name)
        known = self.harness.values
        assert all(value in known for value in found), f"{resource.name} holds {found}"
        return sorted(map(known.index, found))


@contextmanager
def driving(harness: Harness) -> Iterator[Driver]:
    """Open the harness's provider on an event loop of its own."""
    with start_blocking_portal() as portal, closing(Driver(harness, portal)) as driver:
        yield driver

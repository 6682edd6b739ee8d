"""One root module: its latest survey, and the applies that the guards have allowed."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio import to_thread

from reconciler.model.secrets import MASK
from reconciler.model.status import Reason
from reconciler.model.value import Value, replace
from reconciler.providers import (
    Action,
    Address,
    BackendError,
    Context,
    Done,
    InDoubt,
    Outcome,
    Outdated,
    Refused,
    SpecError,
    Status,
    Target,
    Unknown,
    Unplaced,
)
from reconciler.providers.opentofu.journal import ATTEMPT, MADE, Journal
from reconciler.providers.opentofu.masking import Masker
from reconciler.providers.opentofu.occupants import OCCUPIED, occupied_in
from reconciler.providers.opentofu.reading import Planner
from reconciler.providers.opentofu.sources import Sources, read_sources
from reconciler.providers.opentofu.spec import INSTANCE, ROOT, Config, RootSpec
from reconciler.providers.opentofu.survey import STATE, Instance, Survey, confirmed
from reconciler.providers.opentofu.tofu import INVALID, PLAN_FAILED, WorkingCopy
from reconciler.providers.opentofu.writing import Writer
from reconciler.providers.support.failures import as_unknown

PLANNING = Unplaced(Status.PENDING, Reason.PLANNING, "tofu is planning it")
# In the memo of a root's state: its lineage, or that a person has accepted its being empty.
LINEAGE, EMPTY = "lineage", "empty"
# There too: the source that a person has accepted although it keeps nothing of the state.
ACCEPTED = "accepted"
OTHER_MODULE = Unknown(
    "OtherModule",
    "the HCL has none of the instances of this state, as if `dir` or `state` named another root's",
    seems_absent=True,
)

_LONGEST_MESSAGE = 1500
_MOST_FUTILE = 3
_VAR = "TF_VAR_"
# In a URL or a connection string that tofu quotes. One that is written out is no known secret.
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|(\bpassword=)[^\s&\"]+")
# Less than the engine waits for a write that it has cancelled.
_INTERRUPT_SECONDS = 2.5
_EXCLUDED = Refused(
    "DependsOnUnapplied",
    "tofu cannot apply it apart from a change that is Held, paused or has failed",
)
_CHANGED = Outdated("tofu now plans something else than was allowed")
_DEFERRED = Outdated("a delete frees a name first")


class Slot(Value):
    """The body of a member's target. Drift leaves it as it is, since a new one ends a back-off."""

    root: Address
    lineage: str
    name: str
    outputs: str
    """As `Instance.outputs`."""
    blocked: bool
    """It could not be applied apart from another change, and none has been applied since."""


class Member(Value):
    """An instance as one survey saw it. It is the body of observations."""

    root: Address
    lineage: str
    source: str
    instance: Instance
    superseded: bool = False
    """It is gone, and an apply that was cut off has made its successor."""
    cut_off: str = ""
    """Why its replace may have been made in part."""
    restless: bool = False
    """Applying it again and again has not settled it."""
    locked: bool = False
    """For the state: a lock of ours may stand."""


def distrust(survey: Survey, memo: Mapping[str, str]) -> Unknown | None:
    """Return why the state may not be the one that is meant, given its member's memo."""
    known = memo.get(LINEAGE)
    if survey.lineage and known not in (None, EMPTY, survey.lineage):
        message = "this is another state than before, as its lineage shows"
        return Unknown(Reason.BACKEND_CHANGED, message, seems_absent=True)
    if not survey.lineage and known != EMPTY and len(survey.instances) > 1:
        message = "the state is missing or empty, so all of the root would be created"
        return Unknown("StateMissing", message, seems_absent=True)
    return OTHER_MODULE if survey.keeps_nothing and memo.get(ACCEPTED) != survey.source else None


class Root:
    def __init__(
        self, address: Address, target: Target[RootSpec], config: Config, context: Context
    ) -> None:
        self.address, self.name = address, address.removeprefix(f"{ROOT}/")
        self.target = target
        """As it is declared now."""
        self.surveyed: Target[RootSpec] | None = None
        """As it was declared for the latest survey."""
        self.shown: Survey | Unplaced = PLANNING
        """The survey that the engine has the members of. It stays the same throughout a pass."""
        self.doubt: Unknown | None = None
        """Why the state of that survey is not trusted."""
        self.secret_outputs: Mapping[str, Any] = {}
        """Those of the last survey that was trusted, so that they outlast an outage."""
        self.applies = 0
        """How many are running or waiting."""
        self.errors: dict[str, str] = {}
        """Why the last apply failed, by instance."""
        self.blocked: set[str] = set()
        """As `Slot.blocked`."""
        self._futile = Counter[str]()
        """How many applies in a row have left each instance with a change."""
        self._latest: Survey | Unplaced = PLANNING
        self._unshown = False
        self._context, self._copy = context, WorkingCopy(config)
        self._masker, self._lock = Masker(context.secrets), anyio.Lock()
        inherited = {**os.environ, **config.env}.items()
        self._env_vars = {k.removeprefix(_VAR): v for k, v in inherited if k.startswith(_VAR)}
        self._last_plan: tuple[object, Survey] | None = None
        self._imports: Mapping[str, str] = {}
        """The ids that the latest survey imports, by address."""
        self._unimportable: set[tuple[str, str]] = set()

    @property
    def has_news(self) -> bool:
        """Whether its members may have changed since it was last shown."""
        return self._unshown or self._distrust() != self.doubt

    def show(self) -> None:
        self.shown, self._unshown = self._latest, False
        self.doubt = self._distrust()
        if isinstance(self.shown, Survey) and not self.doubt:
            self.secret_outputs = self.shown.secret_outputs

    def memo(self, name: str) -> Mapping[str, str]:
        key = f"{self.name}/{name}"
        return self._context.memos(f"{INSTANCE}/{key}").get(key, {})

    def close(self) -> None:
        self._copy.close()

    async def refresh(self) -> None:
        async with self._lock:
            await self._refresh()
            # So what never settles is applied once in each interval.
            self._futile -= Counter(self._futile.keys())

    def is_restless(self, name: str) -> bool:
        return self._futile[name] >= _MOST_FUTILE

    async def apply(self, allowed: Sequence[Member]) -> Mapping[str, Outcome]:
        """Make these changes and no other. The survey is renewed before the outcomes are told.

        Cancelling interrupts tofu, and gives it a moment to save its state.
        """
        stop = anyio.Event()
        async with self._lock:
            task = asyncio.create_task(self._apply(allowed, stop))
            try:
                outcomes = await asyncio.shield(task)
            except asyncio.CancelledError:
                stop.set()
                await asyncio.wait([task], timeout=_INTERRUPT_SECONDS)
                raise
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
            await self._refresh()
        self._take_outcomes(outcomes)
        return outcomes

    def _take_outcomes(self, outcomes: Mapping[str, Outcome]) -> None:
        instances = self._latest.instances if isinstance(self._latest, Survey) else {}
        if any(isinstance(each, Done) for each in outcomes.values()):
            self.blocked = set()
        for name, outcome in outcomes.items():
            self.errors[name] = outcome.message if isinstance(outcome, InDoubt) else ""
            if outcome is _EXCLUDED:
                self.blocked.add(name)
            elif isinstance(outcome, Done):
                again = name in instances and instances[name].action is not Action.NONE
                self._futile[name] = self._futile[name] + 1 if again else 0

    def _distrust(self) -> Unknown | None:
        return distrust(self.shown, self.memo(STATE)) if isinstance(self.shown, Survey) else None

    @asynccontextmanager
    async def _planner(self, target: Target[RootSpec]) -> AsyncIterator[Planner]:
        sources = await _read(target.body, self._env_vars)
        async with self._copy.opened(target.body, sources) as tofu:
            yield Planner(tofu, target, sources, self._masker, self._env_vars)

    async def _refresh(self) -> None:
        target, earlier = self.target, self._latest
        latest: Survey | Unplaced
        try:
            async with self._planner(target) as planner:
                latest = await self._survey(planner, target)
                if latest.gone - (earlier.gone if isinstance(earlier, Survey) else set()):
                    latest = confirmed(await self._survey(planner, target), latest)
                latest = await self._with_imports(planner, latest)
                latest = await self._with_occupants(planner, latest)
        except BackendError as error:
            status = Status.FAILED if error.reason == INVALID else Status.UNKNOWN
            latest = Unplaced(status, error.reason, self._clean(str(error)))
        except OSError as error:
            message = f"its working copy cannot be written: {error.strerror}"
            latest = Unplaced(Status.UNKNOWN, PLAN_FAILED, message)
        except Exception as error:  # No call of the engine's is there to take it.
            unknown = as_unknown(error)
            latest = Unplaced(Status.UNKNOWN, unknown.reason, self._clean(unknown.message))
        self._latest, self.surveyed, self._unshown = latest, target, True
        old, new = (
            each.instances if isinstance(each, Survey) else {} for each in (earlier, latest)
        )
        changed = (name for name in old.keys() & new.keys() if old[name] != new[name])
        self._context.wake(f"{INSTANCE}/{self.name}/{name}" for name in changed)

    async def _survey(self, planner: Planner, target: Target[RootSpec]) -> Survey:
        """Plan all of it. A plan that says the same as the last is not read again."""
        fingerprint = await planner.tofu.plan({})
        inputs = (target, planner.files, fingerprint)
        if not (fingerprint and self._last_plan and self._last_plan[0] == inputs):
            self._last_plan = (inputs, (await planner.saved()).survey)
        return self._last_plan[1]

    async def _with_imports(self, planner: Planner, found: Survey) -> Survey:
        """Plan again, importing what our own apply made and could not store."""
        new = (e for e in found.instances.values() if e.action is Action.CREATE and not e.gone)
        ids = ((each.address, self.memo(each.name).get(MADE, "")) for each in new)
        made = dict(each for each in ids if each[1] and each not in self._unimportable)
        self._imports = await planner.importable(made, {}) if made else {}
        self._unimportable |= made.items() - self._imports.items()
        if not self._imports:
            return found
        return confirmed((await planner.plan(self._imports)).survey, found)

    async def _with_occupants(self, planner: Planner, found: Survey) -> Survey:
        """Hold each first create that would meet another object of its name."""
        new = [
            each
            for each in found.instances.values()
            if each.likely_id and not (each.objection or self.memo(each.name).get(ATTEMPT))
        ]
        guesses = {each.address: each.likely_id for each in new}
        if not (plan := guesses and await planner.tofu.try_importing(guesses)):
            return found
        taken = occupied_in(plan, guesses)
        held = {
            each.name: replace(each, objection=OCCUPIED) for each in new if each.address in taken
        }
        return replace(found, instances={**found.instances, **held})

    async def _apply(self, allowed: Sequence[Member], stop: anyio.Event) -> Mapping[str, Outcome]:
        target, latest = self.target, self._latest
        names = {member.instance.name for member in allowed}
        if not isinstance(latest, Survey) or target != self.surveyed:
            return dict.fromkeys(names, _CHANGED)
        journal = Journal(self.name, self._context, self.memo(STATE), self._masker)
        try:
            async with self._planner(target) as planner:
                saved, deferred = await planner.next_step(names, latest, self._imports)
                if not _is_allowed(saved.survey, allowed):
                    return dict.fromkeys(names, _CHANGED)
                writer = Writer(
                    planner.tofu, journal, self._context.before_write, stop, self._clean
                )
                planned = saved.survey.instances
                superseded = (each.instance for each in allowed if each.superseded)
                if former := [each for each in superseded if each.name in planned]:
                    return dict.fromkeys(names, await writer.forget(former))
                changes = [each for name, each in planned.items() if name in names]
                outcomes = await writer.apply(saved, changes) if changes else {}
        except BackendError as error:
            refused = Refused(error.reason, self._clean(str(error)), transient=True)
            return dict.fromkeys(names, refused)
        return {name: outcomes.get(name, _DEFERRED if deferred else _EXCLUDED) for name in names}

    def _clean(self, message: str) -> str:
        message = _PASSWORD.sub(rf"\1\2{MASK}", self._masker.scrub(message))
        return " ".join(message.split())[:_LONGEST_MESSAGE]


def _is_allowed(saved: Survey, allowed: Sequence[Member]) -> bool:
    """Whether a plan does nothing but what the guards have passed, to the state that they saw."""
    if any((each.lineage, each.source) != (saved.lineage, saved.source) for each in allowed):
        return False
    passed = {member.instance.name: member.instance for member in allowed}
    return all(
        passed[name].covers(each) if name in passed else each.action is Action.NONE
        for name, each in saved.instances.items()
        if name != STATE
    )


async def _read(spec: RootSpec, env_vars: Mapping[str, str]) -> Sources:
    try:
        return await to_thread.run_sync(
            read_sources, spec.dir, spec.var_files, {**env_vars, **spec.vars}
        )
    except OSError as error:
        raise BackendError(INVALID, f"{error.filename} cannot be read: {error.strerror}") from None
    except SpecError as error:
        raise BackendError(INVALID, str(error)) from None

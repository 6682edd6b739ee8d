"""A root's members. They are observed in its latest survey, and written by one apply."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import anyio

from reconciler.model.digest import digest
from reconciler.model.status import Reason
from reconciler.providers import (
    Absent,
    Action,
    Address,
    Assessment,
    Change,
    Content,
    Context,
    Difference,
    Done,
    Equal,
    Fields,
    InDoubt,
    Invalid,
    Key,
    Kind,
    LongWrite,
    Loss,
    Mark,
    Observation,
    Outcome,
    Outdated,
    Present,
    Probe,
    Put,
    Receipt,
    Replace,
    SpecError,
    Target,
    Unknown,
    Update,
    replace,
)
from reconciler.providers.opentofu.journal import ATTEMPT, LOCKS, MADE, SETTLED
from reconciler.providers.opentofu.outcomes import DELETED
from reconciler.providers.opentofu.root import (
    ACCEPTED,
    EMPTY,
    LINEAGE,
    OTHER_MODULE,
    Member,
    Root,
    Slot,
    distrust,
)
from reconciler.providers.opentofu.spec import ROOT, Config
from reconciler.providers.opentofu.survey import STATE, Survey

_OVERTAKEN = Unknown(Reason.STARTING, "an apply has just changed its root")
_OWN_LOCK = Difference("(lock)", "may be left by an apply that was cut off", None)


class Instances(Kind[Slot, Member]):
    Spec = Fields
    batch_size = 1_000_000

    def __init__(self, roots: Mapping[Address, Root], context: Context, config: Config) -> None:
        self._roots, self._context, self._program = roots, context, Path(config.program).name
        self._slots = anyio.Semaphore(config.concurrency)

    @classmethod
    def declare(cls, placement: Any, spec: Any) -> Sequence[Target[Slot]]:
        raise SpecError("", f"instances come from a {ROOT}; declare that instead")

    async def observe(
        self, scope: str, probes: Mapping[Key, Probe[Slot]], *, whole: bool
    ) -> Mapping[Key, Observation[Member]]:
        @cache
        def undeclared() -> Mapping[str, list[Probe[Slot]]]:
            """By the instance's name, which stays the same when its root is renamed."""
            found = defaultdict(list)
            for key, probe in self._context.records(scope).items():
                if not self._context.declares(scope, key):
                    found[key.partition("/")[2]].append(probe)
            return found

        return {
            key: self._observe(probe, undeclared) if probe.target else self._leftover(key, probe)
            for key, probe in probes.items()
        }

    async def inventory(
        self, scope: str, like: Sequence[Target[Slot]] = ()
    ) -> Mapping[Key, Observation[Member]]:
        return {}

    def _leftover(self, key: Key, probe: Probe[Slot]) -> Observation[Member]:
        """Whatever is in a declared root's state is a member. The rest is not ours to delete."""
        if probe.handle:
            return Absent()
        if probe.memo.get(ATTEMPT):
            return _abandoned(probe)
        own, _, name = key.partition("/")
        for root in self._roots.values():
            if root.name != own and _may_inherit(root, name, probe):
                message = f"it is remembered until {root.address} has it, as that may be its root"
                return Unknown(Reason.WAITING_FOR_DEPENDENCY, message)
        return Absent()

    def _observe(
        self, probe: Probe[Slot], undeclared: Callable[[], Mapping[str, list[Probe[Slot]]]]
    ) -> Observation[Member]:
        assert probe.target is not None
        if (member := self._member(probe.target.body)) is None:
            return _OVERTAKEN
        root, instance = self._roots[member.root], member.instance
        survey = root.shown
        assert isinstance(survey, Survey)
        if instance.name == STATE:
            locked = bool(probe.memo.get(LOCKS)) and not root.applies
            return distrust(survey, probe.memo) or self._state(member, survey, locked)
        if instance.misplaced:
            return instance.misplaced
        attempted = bool(probe.memo.get(ATTEMPT)) and not probe.handle
        if instance.action is Action.CREATE:
            if attempted and instance.gone and probe.memo.get(MADE) and not instance.named:
                member = replace(member, superseded=True)
                return self._present(member, instance.identity, {})
            if probe.handle:
                return Absent()
            # The root may have been renamed while this create was Held.
            former = (
                each
                for each in undeclared().get(instance.name, ())
                if each.memo.get(ATTEMPT) or (not probe.seen and _was_in(member.lineage, each))
            )
            known = probe if attempted else next(former, probe)
            return self._absence(member, known, root) or Absent()
        if attempted and probe.memo[ATTEMPT] == instance.action == Action.REPLACE:
            member = replace(member, cut_off=_cut_off(probe))
        memo = {LINEAGE: survey.lineage}
        memo |= {} if instance.action is Action.DELETE else {DELETED: ""}
        if attempted and not (member.cut_off or instance.importing or root.applies):
            memo |= SETTLED
        return self._present(member, instance.identity, memo)

    def _member(self, slot: Slot) -> Member | None:
        root = self._roots.get(slot.root)
        survey = root and root.shown
        if not (root and isinstance(survey, Survey)) or survey.lineage != slot.lineage:
            return None
        if (instance := survey.instances.get(slot.name)) is None:
            return None
        restless = root.is_restless(slot.name)
        return Member(slot.root, survey.lineage, survey.source, instance, restless=restless)

    def _subject(self, put: Put[Slot, Member]) -> Member | None:
        return put.live.body if put.live else self._member(put.target.body)

    def _absence(self, member: Member, probe: Probe[Slot], root: Root) -> Unknown | None:
        """Return why an instance that tofu would create may exist all the same."""
        instance = member.instance
        if instance.objection or instance.named:
            return instance.objection
        settle = f"{self._settle(member, probe)}; if not, approve it"
        if probe.memo.get(ATTEMPT):
            error = root.errors.get(instance.name)
            cause = f"failed ({error})" if error else "was cut off"
            message = f"its create {cause}, and may have made an object that the state lacks"
            return Unknown(Reason.CREATE_IN_DOUBT, f"{message}; {settle}", seems_absent=True)
        if probe.seen and not (instance.accepted or probe.memo.get(DELETED)):
            return Unknown("NotInState", f"it has left the state; {settle}", seems_absent=True)
        return None

    def _settle(self, member: Member, probe: Probe[Slot]) -> str:
        address, made = shlex.quote(member.instance.address), probe.memo.get(MADE) or "ID"
        forget = f"{self._program} state rm {address} && " * member.instance.gone
        return f"if it exists, run: {forget}{self._program} import {address} {shlex.quote(made)}"

    def _state(self, member: Member, survey: Survey, locked: bool) -> Present[Member]:
        # An output that is missing keeps its last value for as long as the ids stay the same.
        identity = digest(survey.lineage, *sorted(survey.outputs))
        memo = {LINEAGE: survey.lineage} if survey.lineage else {}
        return self._present(replace(member, locked=locked), identity, memo)

    def _present(self, member: Member, identity: str, memo: Mapping[str, str]) -> Present[Member]:
        """Being in the root's state is an instance's mark."""
        instance = member.instance
        return Present(
            member,
            digest(
                instance.action, identity, instance.outputs, str(member.locked), *instance.notes
            ),
            Mark(self._context.owner),
            (identity,),
            holds_data=instance.name != STATE,
            memo=memo,
            markable=False,
        )

    def outputs(self, live: Present[Member], wanted: Collection[str]) -> Mapping[str, object]:
        root = self._roots.get(live.body.root) if live.body.instance.name == STATE else None
        return root.shown.outputs if root and isinstance(root.shown, Survey) else {}

    async def assess(
        self, scope: str, puts: Sequence[Put[Slot, Member]], *, thorough: bool
    ) -> Sequence[Assessment]:
        return [_assess(put, each) if (each := self._subject(put)) else _OVERTAKEN for put in puts]

    async def write(
        self, scope: str, changes: Sequence[Change[Slot, Member]]
    ) -> Sequence[Outcome | LongWrite]:
        applies: dict[Address, _Apply] = defaultdict(lambda: _Apply(self._slots))
        answers: list[Outcome | LongWrite] = []
        for (step,) in changes:
            member = self._subject(step) if isinstance(step, Put) else step.live.body
            if not (member and (root := self._roots.get(member.root))):
                answers.append(Outdated())
            elif member.instance.name == STATE and not step.live:
                memo = {LINEAGE: member.lineage or EMPTY}
                memo |= {ACCEPTED: member.source} if root.doubt is OTHER_MODULE else {}
                answers.append(Done(receipt=Receipt(memo=memo)))
            elif (member.instance.action is Action.CREATE and not member.superseded) == bool(
                step.live
            ):
                answers.append(Outdated())
            else:
                apply = applies[member.root]
                apply.allowed.append(member)
                run = partial(apply.outcome, root, member.instance.name)
                answers.append(LongWrite("tofu is applying it", run))
        return answers


class _Apply:
    """One run of tofu for all of a root's writes in a batch. The first of them to start runs it."""

    def __init__(self, slots: anyio.Semaphore) -> None:
        self.allowed: list[Member] = []
        self._slots, self._lock = slots, anyio.Lock()
        self._outcomes: Mapping[str, Outcome] | None = None

    async def outcome(self, root: Root, name: str) -> Outcome:
        root.applies += 1
        try:
            async with self._lock:
                if self._outcomes is None:
                    self._outcomes = {}  # If it breaks off, it is not run again.
                    async with self._slots:
                        self._outcomes = await root.apply(self.allowed)
        finally:
            root.applies -= 1
        return self._outcomes.get(name) or InDoubt("the apply broke off")


def _was_in(lineage: str, probe: Probe[Slot]) -> bool:
    """Whether the row's instance was seen in this state, and we have not deleted it."""
    kept = probe.seen and not probe.memo.get(DELETED)
    return kept and bool(lineage) and probe.memo.get(LINEAGE) == lineage


def _may_inherit(root: Root, name: str, probe: Probe[Slot]) -> bool:
    """Whether the root has the row's state and would create its instance, or may turn out to."""
    if root.doubt or not isinstance(survey := root.shown, Survey):
        return _was_in(root.memo(STATE).get(LINEAGE) or probe.memo.get(LINEAGE, ""), probe)
    instance = survey.instances.get(name)
    creates = instance is not None and instance.action is Action.CREATE and not instance.gone
    return creates and _was_in(survey.lineage, probe)


def _abandoned(probe: Probe[Slot]) -> Unknown:
    made = f" ({probe.memo[MADE]})" if probe.memo.get(MADE) else ""
    message = (
        f"it is no longer declared, but its create did not end, and may have made an object{made} "
        "that no state knows; remove that by hand, and approve this to forget it"
    )
    return Unknown(Reason.CREATE_IN_DOUBT, message, seems_absent=True)


def _cut_off(probe: Probe[Slot]) -> str:
    made = f" ({probe.memo[MADE]})" if probe.memo.get(MADE) else ""
    return f"a replace did not end, and may have made an object{made} that the state lacks"


def _assess(put: Put[Slot, Member], member: Member) -> Assessment:
    instance = member.instance
    if member.restless and instance.action is not Action.NONE:
        fields = ", ".join(each.path for each in instance.diff)
        message = f"tofu plans a change of {fields} again after each apply; use `ignore_changes`"
        return Invalid("NeverSettles", message)
    if put.live is None:
        return Update(instance.diff)
    if member.superseded:
        return Update((Difference("(in the state)", "its former object", "the one that was made"),))
    if member.locked:
        return Update((*instance.diff, _OWN_LOCK), notes=instance.notes)
    if instance.action is Action.NONE:
        return Equal(instance.notes)
    if put.ignore:
        return Invalid("InvalidSpec", "lifecycle.ignore cannot reach tofu; use `ignore_changes`")
    if instance.action is Action.UPDATE:
        losses = tuple(Loss(f"{put.key}/{name}", Content.DATA) for name in instance.lost)
        return Update(instance.diff, hazard=instance.hazard, notes=instance.notes, losses=losses)
    if instance.action is Action.DELETE:
        hazard = "it reads as gone, so it would only leave the state" * instance.gone
        cause = "it is no longer in the HCL"
        return Replace(instance.diff, cause, hazard=hazard or instance.hazard, for_good=True)
    return Replace(instance.diff, "tofu cannot change it in place", hazard=member.cut_off)

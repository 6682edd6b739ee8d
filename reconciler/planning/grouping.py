"""Objects that cannot coexist (A and CNAME) change places in a group, held whole or run whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from reconciler.model.address import whole_of
from reconciler.model.change import Put
from reconciler.model.desired import Declared
from reconciler.model.frozen import frozen
from reconciler.model.observation import Absent, Present
from reconciler.model.state import Row
from reconciler.model.status import Action, Status
from reconciler.planning.undeclared import deletion
from reconciler.planning.verdict import Situation, Verdict


@frozen
class Group:
    """Indices into the verdicts."""

    old: tuple[int, ...]
    new: tuple[int, ...]


def find_groups(verdicts: Sequence[Verdict], at: Situation) -> list[Group]:
    leaving: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, verdict in enumerate(verdicts):
        row = verdict.row
        undeclared = not isinstance(verdict.sighting.pair.resource, Declared)
        if row and undeclared and row.seen and row.family and not row.generated:
            leaving[row.scope, row.family].append(index)
    if not leaving:
        return []
    clashes: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for index, verdict in enumerate(verdicts):
        pair = verdict.sighting.pair
        if isinstance(pair.resource, Declared) and isinstance(verdict.sighting.observation, Absent):
            family = (pair.scope, pair.resource.target.family)
            for other in leaving.get(family, ()):
                if at.clash(pair.key or "", verdicts[other].sighting.pair.key or ""):
                    clashes[family].append((other, index))
    return [
        Group(tuple(sorted({old for old, _ in pairs})), tuple(sorted({new for _, new in pairs})))
        for pairs in clashes.values()
    ]


def as_replacement(verdicts: list[Verdict], group: Group, at: Situation) -> None:
    """Where one resource changes its key, its old object has to go even if it was adopted."""
    heirs = {whole_of(verdicts[index].sighting.pair.address) for index in group.new}
    for index in group.old:
        verdict = verdicts[index]
        row, live = verdict.row, verdict.sighting.observation
        if not (row and verdict.steps and isinstance(live, Present)):
            continue
        if row.lifecycle.on_remove != "keep" and at.around.successor(row) in heirs:
            verdicts[index] = deletion(verdict.sighting, row, live, at)
            if row.adopted:
                for heir in group.new:
                    verdicts[heir] = _as_adopted(verdicts[heir])


def _as_adopted(verdict: Verdict) -> Verdict:
    """What takes an adopted object's place is kept, like it, when its manifest goes."""
    match verdict.steps, verdict.claim:
        case (Put() as put,), Row() as claim:
            put = replace(put, mark=replace(put.mark, adopted=True))
            return replace(verdict, steps=(put,), claim=replace(claim, adopted=True))
        case _:
            return verdict


def together(verdicts: list[Verdict], group: Group) -> bool:
    """Whether the group runs now. If any member cannot, all the others wait for it."""
    members = (*group.old, *group.new)
    kept = [i for i in group.old if (e := verdicts[i].entry) and e.action is Action.RELEASE]
    blockers = [index for index in members if not verdicts[index].steps] + kept
    if not blockers:
        return True
    blocker = verdicts[blockers[0]]
    address = blocker.sighting.pair.address
    held = blocker.entry is not None and blocker.entry.status is Status.HELD
    cause = blocker.entry.message if blocker.entry else "it is unresolved"
    for index in members:
        verdict = verdicts[index]
        if verdict.steps and index not in kept:
            message = f"it changes places with {blocker.sighting.pair.key}, which waits: {cause}"
            status = Status.HELD if held else None
            reason = blocker.entry.reason if held and blocker.entry else "WaitingForGroup"
            verdict = verdict.waiting(reason, message, status, awaits=(address,))
            verdicts[index] = replace(verdict, wake_at=blocker.wake_at, hopeful=blocker.hopeful)
    return False

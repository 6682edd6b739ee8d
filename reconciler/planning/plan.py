"""The planner that `plan`, `apply` and `run` share."""

from collections.abc import Sequence

from reconciler.model.change import Change
from reconciler.model.desired import Declared, Unresolved
from reconciler.model.frozen import frozen
from reconciler.planning import grouping, guards
from reconciler.planning.declared import Judgement
from reconciler.planning.ordering import Ordering
from reconciler.planning.undeclared import judge_undeclared, judge_unresolved, speak_for_members
from reconciler.planning.verdict import Sighting, Situation, Verdict


@frozen
class Write:
    """Verdicts whose steps are sent as one change."""

    verdicts: tuple[Verdict, ...]

    @property
    def scope(self) -> str:
        return self.verdicts[0].sighting.pair.scope

    @property
    def change(self) -> Change:
        return tuple(step for verdict in self.verdicts for step in verdict.steps)


@frozen
class Plan:
    verdicts: Sequence[Verdict]
    writes: Sequence[Write]


def plan(sightings: Sequence[Sighting], at: Situation) -> Plan:
    verdicts = [_judge(sighting, at) for sighting in sightings]
    speak_for_members(verdicts)
    groups = grouping.find_groups(verdicts, at)
    for group in groups:
        grouping.as_replacement(verdicts, group, at)
    making_room = {index for group in groups for index in group.old}

    mass = guards.is_mass_delete(verdicts, at)
    ordering = Ordering(tuple(verdicts), at)
    for index, verdict in enumerate(verdicts):
        verdict = ordering.after_dependencies(guards.gate(verdict, at, mass=mass))
        if verdict.steps and index not in making_room:
            verdict = ordering.after_dependants(guards.grace(verdict, at))
        verdicts[index] = guards.restrain(verdict, at)

    writes = []
    grouped: set[int] = set()
    for group in groups:
        if not grouping.together(verdicts, group):
            continue
        if at.atomic:
            writes.append(Write(tuple(verdicts[index] for index in (*group.old, *group.new))))
            grouped.update(group.old)
        grouped.update(group.new)
    writes += (Write((v,)) for index, v in enumerate(verdicts) if v.steps and index not in grouped)
    return Plan(verdicts, writes)


def _judge(sighting: Sighting, at: Situation) -> Verdict:
    match sighting.pair.resource:
        case Declared() as resource:
            return Judgement(sighting, resource, at).verdict()
        case Unresolved() as resource:
            return judge_unresolved(sighting, resource, at)
        case None:
            assert sighting.pair.row is not None
            return judge_undeclared(sighting, sighting.pair.row, at)

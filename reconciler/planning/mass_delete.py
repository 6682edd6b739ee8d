"""Tells when so much of a backend or a group is being destroyed that it is likely a mistake."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from reconciler.model.address import PART, Address, selects, whole_of
from reconciler.model.loss import is_mass
from reconciler.model.state import ObjectRecord, Population
from reconciler.model.status import Action, Reason
from reconciler.model.value import Value, field
from reconciler.planning.context import PlanContext
from reconciler.planning.decision import Decision
from reconciler.planning.ownership import deletes_on_removal

# How long a destruction goes on counting, so that a mistake that arrives in pieces adds up.
RECENT_SECONDS = 900


class Destroyed(Value):
    """As `BackendState.destroyed` and `BackendState.destroyed_from`."""

    when: dict[Address, tuple[str, float]] = field(default_factory=dict)
    groups: dict[Address, Address] = field(default_factory=dict)


def counted_as(row: ObjectRecord, context: PlanContext) -> tuple[Population, Address]:
    """Return among what a destruction counts, and as what."""
    if item := context.census.lost_item(row):
        return (row.scope, item.set), f"{item.set}{PART}{item.name}"
    return row.population, whole_of(row.address)


def populations_at_risk(decisions: Sequence[Decision], context: PlanContext) -> set[Population]:
    """Return those in which destructions are held: all of the backend's, or some groups.

    It counts this pass's deletes and replaces, the rows that wait outside it, and recent ones.
    """
    rows = [decision.row for decision in decisions if decision.row and destroys(decision)]
    if not rows or context.policy.allow_mass_delete:
        return set()
    census = context.census
    decided = {d.row.ref for d in decisions if d.row and d.entry and d.entry.observed != "unknown"}
    decided.update(d.observed.pair.row.ref for d in decisions if d.observed.pair.row and not d.row)
    waiting = {row.ref: row for row in census.doomed}
    waiting.update((decision.row.ref, decision.row) for decision in decisions if decision.row)
    rows += (row for ref, row in waiting.items() if ref not in decided and _is_doomed(row))

    sizes = Counter(census.sizes)
    for decision in decisions:
        before, after = decision.observed.pair.row, decision.row
        if after and after.seen and not (before and before.seen):
            sizes[after.population] += 1
    losses: dict[Population, set[Address]] = defaultdict(set)
    for row in rows:
        if is_selected(row, context):
            population, unit = counted_as(row, context)
            losses[population].add(unit)
    recent = _recent(context)
    for address, (scope, _) in recent.when.items():
        population = (scope, recent.groups.get(address, ""))
        if scope in census.scopes:
            losses[population].add(address)
            sizes[population] += address in census.vanished
    total = sizes.total()
    for population, lost in losses.items():
        if any(PART in unit for unit in lost) and (state := census.sets.get(population[1])):
            sizes[population] = len(state.names) + len(lost)

    if is_mass(len(set[Address]().union(*losses.values())), total):
        return set(losses)
    return {each for each, lost in losses.items() if each[1] and is_mass(len(lost), sizes[each])}


def recently_destroyed(
    decisions: Sequence[Decision], written: Sequence[Decision], context: PlanContext
) -> Destroyed:
    """Return what has lately been destroyed unasked, once the `written` decisions are sent.

    A person who approves a mass delete has seen the whole of it, so the count starts again.
    """
    approved = any(_is_just_approved(decision, context) for decision in decisions)
    destroyed = Destroyed() if approved else _recent(context)
    for decision in filter(destroys, written) if context.policy.unattended else ():
        row = decision.row
        assert row is not None
        if row.approval != decision.token:
            (scope, group), unit = counted_as(row, context)
            destroyed.when[unit] = (scope, context.now)
            if group:
                destroyed.groups[unit] = group
    return destroyed


def destroys(decision: Decision) -> bool:
    action = decision.entry.action if decision.entry else None
    return bool(decision.token) and action in (Action.DELETE, Action.REPLACE)


def is_selected(row: ObjectRecord, context: PlanContext) -> bool:
    return selects(context.policy.selectors, row.address, *row.groups)


def _is_just_approved(decision: Decision, context: PlanContext) -> bool:
    """Whether this is the first pass since its mass delete was approved. It may still wait."""
    row, entry = decision.observed.pair.row, decision.entry
    previous = context.previous.get(entry.id) if entry and row and row.latched else None
    return previous is not None and previous.reason == Reason.APPROVED


def _is_doomed(row: ObjectRecord) -> bool:
    return row.doomed_since is not None and row.seen and deletes_on_removal(row)


def _recent(context: PlanContext) -> Destroyed:
    horizon, census = context.now - RECENT_SECONDS, context.census
    stored: Mapping[Address, tuple[str, float]] = (
        census.destroyed if context.policy.unattended else {}
    )
    when = {a: (scope, min(at, context.now)) for a, (scope, at) in stored.items() if at > horizon}
    return Destroyed(when, {a: g for a, g in census.destroyed_from.items() if a in when})

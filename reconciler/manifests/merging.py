"""Merges parts into a revision. An item that fails or clashes is left out, and stops no other."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from reconciler.manifests.cautions import with_cautions
from reconciler.manifests.crosschecks import Declaration, crosscheck, place_of
from reconciler.manifests.declarations import lifecycle_of
from reconciler.manifests.parts import Part, SetManifest
from reconciler.manifests.revision import NO_SPEC, Backend, Manifest, Revision
from reconciler.manifests.scratch import as_written
from reconciler.manifests.zones import ZoneManifest
from reconciler.model.address import Address
from reconciler.model.errors import Problem
from reconciler.model.group import Group
from reconciler.model.item import Item, SetState
from reconciler.model.lifecycle import Lifecycle
from reconciler.model.status import Reason, Status
from reconciler.model.target import Unplaced
from reconciler.model.value import replace
from reconciler.providers.contract.kinds import kinds_of

_MOST_TOLD = 3

Failures = Mapping[Part, Sequence[Problem]]


def merge(
    parts: Sequence[Part],
    broken: Collection[Address] | None,
    *,
    states: Mapping[Address, SetState] | None = None,
    established: Callable[[Part], bool] = lambda part: False,
) -> tuple[Revision, list[Problem]]:
    """Of two files that clash, the problem is at the later one. Two items that clash both fail.

    An item that is `established` wins over one that is not. `broken` is as for `crosscheck`.
    """
    files = [part for part in parts if not part.item]
    items = {part.item: part for part in parts if part.item}
    failed: dict[Part, Sequence[Problem]] = {p: p.problems for p in items.values() if p.problems}

    def attempt(sound: Sequence[Part]) -> tuple[Revision, list[Problem], Failures]:
        problems: list[Problem] = []
        revision, zones, sets = _merge([*files, *sound], problems)
        revision = _with_sets(revision, sets, states or {}, failed)
        problems += crosscheck(revision, zones, sets, None if failed else broken)
        blamed: dict[Part, list[Problem]] = defaultdict(list)
        for problem in problems:
            if problem.item and (part := items.get(problem.item)) and part not in failed:
                blamed[part].append(problem)
        return revision, problems, blamed

    while True:
        sound = [part for part in items.values() if part not in failed]
        revision, problems, blamed = attempt(sound)
        if not blamed:
            failures = [problem for some in failed.values() for problem in some]
            failures += (s.failure for part in (*files, *sound) for s in part.sets if s.failure)
            return replace(revision, parts=parts, failures=tuple(failures)), problems
        first = dict.fromkeys(filter(established, sound))
        rest = [part for part in sound if part not in first]
        failed |= {**attempt([*first, *rest[::-1]])[2], **attempt([*first, *rest])[2]} or blamed


def _merge(
    parts: Sequence[Part], problems: list[Problem]
) -> tuple[Revision, dict[Address, ZoneManifest], dict[Address, SetManifest]]:
    backends: dict[str, Backend] = {}
    resources: dict[Address, Manifest] = {}
    zones: dict[Address, ZoneManifest] = {}
    sets: dict[Address, SetManifest] = {}
    aliases: dict[Address, Address] = {}
    for part in parts:
        for backend in part.backends:
            _once(backends.setdefault(backend.name, backend), backend, problems)
        for manifest in part.resources:
            if _once(resources.setdefault(manifest.address, manifest), manifest, problems):
                for alias in manifest.aliases:
                    aliases.setdefault(alias, manifest.address)
        for zone in part.zones:
            if _once(zones.setdefault(zone.address, zone), zone, problems):
                for member in zone.members:
                    _once(resources.setdefault(member.address, member), member, problems)
        for each in part.sets:
            _once(sets.setdefault(each.address, each), each, problems)
    kinds = (kind for each in backends.values() for kind in kinds_of(each.provider).values())
    has_groups = any(kind.member_kind for kind in kinds)
    resources |= {each.address: each for each in with_cautions(resources.values(), problems)}
    revision = Revision(
        backends=backends,
        resources=resources,
        aliases=aliases,
        wanted=_wanted([*backends.values(), *resources.values()]),
        groups={address: tuple(each.parts) for address, each in zones.items()},
        prefixes={
            f"{m.kind.member_kind}/{address.partition('/')[2]}": address
            for address, m in resources.items()
            if has_groups and not m.parent and m.is_group
        },
        warnings=tuple(warning for each in zones.values() for warning in each.warnings),
    )
    return revision, zones, sets


def _with_sets(
    revision: Revision,
    sets: Mapping[Address, SetManifest],
    known: Mapping[Address, SetState],
    failed: Failures,
) -> Revision:
    """Add each set as a group, and as a resource for as long as it has trouble to report."""
    if not (sets and revision.backends):
        return revision
    troubles: dict[Address, dict[str, Unplaced]] = defaultdict(dict)
    for part, problems in failed.items():
        assert part.item is not None
        message = _told([as_written(str(problem)) for problem in problems])
        troubles[part.item.set][part.item.name] = Unplaced(part.status, Reason.BAD_ITEM, message)
    host = revision.backends[min(revision.backends)]
    states, resources = {}, dict(revision.resources)
    for address, each in sets.items():
        states[address] = state = replace(known.get(address, each.state), failed=troubles[address])
        if fault := state.unknown or _summary(state.failed.values()):
            resources[address] = _reporting(each, host, fault)
    members: dict[Address, dict[str, list[Address]]] = {a: defaultdict(list) for a in sets}
    for address, manifest in resources.items():
        for item in manifest.items:
            members[item.set][manifest.backend.name].append(address)
    groups = dict(revision.groups)
    for address, each in sets.items():
        own = lifecycle_of(Lifecycle(), each.lifecycle)
        states[address] = replace(states[address], empty=not members[address], lifecycle=own)
        groups[address] = tuple(
            Group(
                address,
                name,
                "",
                tuple(some),
                lifecycle=lifecycle_of(revision.backends[name].lifecycle, each.lifecycle),
            )
            for name, some in (members[address] or {host.name: []}).items()
        )
    return replace(revision, resources=resources, groups=groups, sets=states)


def _summary(faults: Collection[Unplaced]) -> Unplaced | None:
    if not faults:
        return None
    conflicts = all(each.status is Status.CONFLICT for each in faults)
    message = _told([each.message for each in faults])
    return Unplaced(Status.CONFLICT if conflicts else Status.FAILED, Reason.BAD_ITEM, message)


def _told(messages: Sequence[str]) -> str:
    more = len(messages) - _MOST_TOLD
    return "; ".join([*sorted(messages)[:_MOST_TOLD], *[f"and {more} more"] * (more > 0)])


def _reporting(each: SetManifest, host: Backend, fault: Unplaced) -> Manifest:
    """A set lies in no backend, so the controller of one of them speaks for it."""
    return Manifest(
        address=each.address,
        backend=host,
        spec=NO_SPEC,
        references=(),
        targets=(),
        place=None,
        lifecycle=host.lifecycle,
        depends_on=(),
        aliases=(),
        source="",
        directory=Path(),
        document=each.document,
        items=(*each.document.items, Item(each.address)),
        fault=fault,
    )


def _wanted(declarations: Iterable[Backend | Manifest]) -> dict[Address, tuple[str, ...]]:
    wanted: dict[Address, set[str]] = defaultdict(set)
    for declaration in declarations:
        for reference in declaration.references:
            if reference.output:
                wanted[reference.name].add(reference.field)
    return {address: tuple(sorted(fields)) for address, fields in wanted.items()}


def _once(first: Declaration, again: Declaration, problems: list[Problem]) -> bool:
    if first is not again:
        name = f"Backend {first.name}" if isinstance(first, Backend) else first.address
        message = f"name: {name} is already declared at {place_of(first)}"
        problems.append(again.document.problem(("name",), message))
    return first is again

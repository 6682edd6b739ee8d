"""Reads the commits that came between two fetches, for the guards of what they removed."""

from collections.abc import Callable, Collection, Mapping

from reconciler.manifests.removals import Lifecycles, note_edit
from reconciler.model.address import Address
from reconciler.model.lifecycle import Lifecycle, safer

MOST_COMMITS = 200


def guards_in(
    parents: Mapping[str, tuple[str, ...]],
    load: Callable[[str, Lifecycles], Lifecycles],
    removed: Collection[Address],
    seen: str,
) -> Lifecycles:
    """Return what guarded these addresses just before a commit removed them.

    `parents` is as `log.parents_since` gives it, and `load` takes a commit and what its parent
    declares. The guards of the commit `seen` are known already. Of a branch that is merged, only
    the guards that it added count, since it may still have one that was lifted meanwhile.
    """
    declared: dict[str, Lifecycles] = {each: {} for each in (seen, *list(parents)[-1:])}

    def read(commit: str, before: Lifecycles) -> Lifecycles:
        if commit not in declared:
            declared[commit] = _only(load(commit, before), removed)
        return declared[commit]

    guards: dict[Address, Lifecycle] = {}
    added: set[Address] = set()
    for commit, earlier in parents.items():
        first, *merged = earlier or (seen,)
        before = read(first, {})
        after = read(commit, before)
        if not merged:
            added.update(a for a in after if _adds_a_guard(before.get(a, Lifecycle()), after[a]))
        if first != seen:
            note_edit(guards, before, _only(after, before) if merged else after)
        for side in (_only(declared.get(each, {}), added) for each in merged):
            note_edit(guards, side, _only(after, side))
    return guards


def _only(lifecycles: Lifecycles, addresses: Collection[Address]) -> Lifecycles:
    return {address: lifecycles[address] for address in lifecycles.keys() & addresses}


def _adds_a_guard(before: Lifecycle, after: Lifecycle) -> bool:
    return safer(before, after) is not before

"""Reads the commits that came between two fetches, for the guards of what they removed."""

from collections.abc import Callable, Collection, Mapping

from reconciler.manifests.removals import Lifecycles, lifecycles, note_edit
from reconciler.manifests.revision import Revision
from reconciler.model.address import Address
from reconciler.model.lifecycle import Lifecycle

MOST_COMMITS = 200


def guards_in(
    parents: Mapping[str, tuple[str, ...]],
    load: Callable[[str], Revision | None],
    removed: Collection[Address],
    seen: str,
) -> Lifecycles:
    """Return what guarded these addresses just before a commit removed them.

    `parents` is as `log.parents_since` gives it. `load` gives None for an invalid commit, and the
    guards of the commit `seen` are known already. Each commit is compared with its first parent
    alone, since a branch that is merged late still has what was removed or lifted meanwhile.
    """
    declared: dict[str, Lifecycles] = {each: {} for each in (seen, *list(parents)[-1:])}

    def read(commit: str, otherwise: Lifecycles) -> Lifecycles:
        if commit not in declared:
            revision = load(commit)
            whole = lifecycles(revision) if revision else otherwise
            declared[commit] = {address: whole[address] for address in whole.keys() & removed}
        return declared[commit]

    guards: dict[Address, Lifecycle] = {}
    for commit, earlier in parents.items():
        first = earlier[0] if earlier else seen
        before = read(first, {})
        after = read(commit, before)
        if len(earlier) > 1:
            after = {address: after[address] for address in after.keys() & before.keys()}
        if first != seen:
            note_edit(guards, before, after)
    return guards

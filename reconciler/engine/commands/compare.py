"""`plan --base`: a preview that needs no database.

A preview of the former manifests finds their objects by our marks, and so rebuilds the state that
the daemon has. The new manifests are then previewed on that state.
"""

from collections.abc import Iterator, Sequence

from reconciler.engine.commands.job import Job, previewed_state
from reconciler.engine.threads import in_thread
from reconciler.manifests.references import or_placeholder
from reconciler.manifests.revision import Revision
from reconciler.model.address import whole_of
from reconciler.model.assessment import Difference
from reconciler.model.secrets import MASK, mask
from reconciler.model.state import ResourceStatus, State
from reconciler.model.status import Status
from reconciler.model.value import Value, replace
from reconciler.planning.masking import public_outputs
from reconciler.reporting.report import Report, entries_of, report

_UNSEEN = (Status.UNKNOWN, Status.FAILED)


class Comparison(Value):
    report: Report
    owner: str
    warnings: Sequence[str]


async def compare(job: Job, base: Revision, find_owner: bool) -> Comparison:
    """Return what a daemon that enforces `base` would do with the job's revision.

    With `find_owner`, the owner is taken from the marks on the base's objects, if they all agree.
    """
    base = await in_thread(lambda: _with_placeholders(base))
    base = replace(base, remote=job.revision.remote)
    job = replace(job, policy=replace(job.policy, from_base=True))
    policy = replace(job.policy, selectors=(), take_over=None, as_base=True)
    before = await previewed_state(replace(job, revision=base, policy=policy), State())
    owners = {entry.other_owner for entry in before.entries.values() if entry.other_owner}
    if find_owner and len(owners) == 1:
        policy = replace(policy, owner=owners.pop())
        before = await previewed_state(replace(job, revision=base, policy=policy), State())

    policy = replace(job.policy, owner=policy.owner, unattended=True)
    after = await previewed_state(replace(job, policy=policy), before)
    entries, warnings = entries_of(after), []
    whole = bool(base.backends) and not base.problems and not _unseen(before)
    entries = list(_without_possible_secrets(entries, before, after, whole=whole))
    troubled = {whole_of(entry.address) for entry in entries if entry.status in _UNSEEN}
    for entry in _unseen(before):
        cause = f"in the base, it is {entry.status}: {entry.message}"
        if job.revision.manifest_of(entry.address) is None:
            message = f"it is removed, but whether that deletes anything cannot be seen; {cause}"
            entries.append(replace(entry, status=Status.UNKNOWN, message=message))
        elif whole_of(entry.address) not in troubled:
            warnings.append(f"deletes cannot be seen for {entry.address}; {cause}")
    return Comparison(report(entries, after.backends, policy.selectors), policy.owner, warnings)


def _with_placeholders(base: Revision) -> Revision:
    """A job may lack the secret of a resource that is removed. No secret is part of a name."""
    resources = {
        address: replace(manifest, references=tuple(map(or_placeholder, manifest.references)))
        for address, manifest in base.resources.items()
        if manifest.references
    }
    return replace(base, resources={**base.resources, **resources})


def _without_possible_secrets(
    entries: Sequence[ResourceStatus], before: State, after: State, *, whole: bool
) -> Iterator[ResourceStatus]:
    """Hide each live value of which the base cannot say that it is no secret.

    Only the manifest that set a value knows. That may be in a commit after the base, or in a part
    of the base that cannot be read. `whole` says that there is no such part.
    """
    in_base = {(e.scope, e.key): e for e in before.entries.values() if e.status not in _UNSEEN}
    for entry in entries:
        ref = (entry.scope, entry.key or "")
        row = after.rows.get(ref)
        marked = entry.other_owner or (row and row.seen and not (row.foreign or row.adopted))
        if ref in in_base and ref in before.rows and not before.rows[ref].foreign:
            hidden = [f"/{each.path}" for each in in_base[ref].diff if each.desired is None]
        else:
            hidden = [""] if marked or not whole else []
        diff = tuple(replace(d, live=mask(d.live, f"/{d.path}", hidden)) for d in entry.diff)
        if "" in hidden:
            diff = tuple(_without_removed_key(each, entry) for each in diff)
        outputs = {} if "" in hidden else public_outputs(entry.outputs, hidden)
        yield replace(entry, diff=diff, outputs=outputs) if hidden else entry


def _without_removed_key(difference: Difference, entry: ResourceStatus) -> Difference:
    """A key that only the live object has may be made from a secret too. An object's id is not."""
    above, slash, _ = difference.path.rpartition("/")
    if not slash or difference.desired is not None:
        return difference
    is_object = any(loss.id == difference.path for loss in entry.losses)
    return difference if is_object else replace(difference, path=f"{above}/{MASK}")


def _unseen(state: State) -> list[ResourceStatus]:
    """Resources whose objects could not be looked for. They have no row, but may exist."""
    found = {row.address for row in state.rows.values()}
    return [
        entry
        for entry in state.entries.values()
        if entry.status in _UNSEEN and entry.address not in found
        # One that is unresolved has no scope, and counts as absent only for being new.
        if entry.observed == "unknown" or not entry.scope
    ]

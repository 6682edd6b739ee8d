"""Marks whose records were deleted by hand. Left there, one would claim the next record there.

While its record is declared, creating it again rewrites the mark. After that, the mark is shown
to the engine as a set without values, which it deletes like any other.
"""

from collections.abc import Sequence

from reconciler.providers import (
    BackendError,
    Change,
    Done,
    Key,
    Outcome,
    Outdated,
    Present,
    Put,
    Step,
)
from reconciler.providers.dns.records import LiveSet, RecordSet, split_key
from reconciler.providers.dns.rfc2136.marks import Note
from reconciler.providers.dns.rfc2136.mirror import Mirror
from reconciler.providers.dns.rfc2136.update import unmarking
from reconciler.providers.dns.rfc2136.writer import Writer
from reconciler.providers.failures import as_outcome


def find(mirror: Mirror, owner: str) -> dict[Key, Present[LiveSet]]:
    notes = (note for notes in mirror.leftovers.values() for note in notes)
    return {note.key: _empty_set(note) for note in notes if note.claim.mark.owner == owner}


async def sweep(
    changes: Sequence[Change[RecordSet, LiveSet]], mirror: Mirror, writer: Writer
) -> list[Change[RecordSet, LiveSet] | Outcome]:
    """Removes the leftovers in each change. Gives the steps that remain, or else how it ended."""
    swept: list[Change[RecordSet, LiveSet] | Outcome] = []
    failure = None
    for change in changes:
        steps = list(filter(_is_leftover, change))
        try:
            objection = failure or (await _remove(steps, mirror, writer) if steps else None)
        except BackendError as error:
            objection = as_outcome(error)
            failure = as_outcome(BackendError(error.reason, str(error), sent=False))
        swept.append(objection or tuple(s for s in change if not _is_leftover(s)) or Done())
    return swept


async def _remove(
    steps: Sequence[Step[RecordSet, LiveSet]], mirror: Mirror, writer: Writer
) -> Outcome | None:
    for step in steps:
        await mirror.refresh()
        notes = mirror.leftovers.get(split_key(step.key)[0], ())
        if step.live not in [_empty_set(note) for note in notes]:
            return Outdated()
        if objection := await writer.send(unmarking(step.key, mirror)):
            return objection
    return None


def _empty_set(note: Note) -> Present[LiveSet]:
    body = LiveSet(note.name, note.type, note.claim.shared, ())
    return Present(body, f"leftover {note.parts}", note.claim.mark)


def _is_leftover(step: Step[RecordSet, LiveSet]) -> bool:
    return not isinstance(step, Put) and not step.live.body.entries

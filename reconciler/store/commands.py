"""A journal of the operator's latest commands, so that a daemon need not read all state anew."""

from sqlalchemy import Connection, delete, insert, select

from reconciler.model.pause import Pause
from reconciler.model.state import Edits, ObjectRecord, Ref, ResourceStatus
from reconciler.model.value import Value
from reconciler.store.codec import decode, encode
from reconciler.store.schema import version_of
from reconciler.store.tables import commands

_KEEP_CHANGES = 20


class _Command(Value):
    rows: list[tuple[Ref, ObjectRecord | None]]
    entries: dict[str, ResourceStatus | None]
    pauses: tuple[Pause, ...] | None


def append_command(connection: Connection, owner: str, change: int, edits: Edits) -> None:
    """Record what a command edited. One that concerns a whole backend is left out."""
    if edits.scopes or edits.backends or version_of(connection) < 2:
        return
    data = encode(_Command(list(edits.rows.items()), edits.entries, edits.pauses))
    old = commands.c.change <= change - _KEEP_CHANGES
    connection.execute(delete(commands).where(commands.c.owner == owner, old))
    connection.execute(insert(commands).values(owner=owner, change=change, data=data))


def commands_between(connection: Connection, owner: str, after: int, last: int) -> Edits | None:
    """Return the edits of those changes, or None unless the journal holds every one."""
    query = select(commands.c.data).where(
        commands.c.owner == owner, commands.c.change > after, commands.c.change <= last
    )
    found = list(connection.scalars(query.order_by(commands.c.change)))
    if not found or len(found) != last - after:
        return None
    edits = Edits()
    for command in (decode(_Command, text, commands.name) for text in found):
        edits.extend(Edits(rows=dict(command.rows), entries=command.entries, pauses=command.pauses))
    return edits

"""What happened, bounded by age and by count."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from sqlalchemy import Connection, delete, select

from reconciler.model.address import selects
from reconciler.model.state import Event
from reconciler.store.bulk import insert_many
from reconciler.store.database import Database
from reconciler.store.tables import history

KEEP_SECONDS = 30 * 86400
KEEP_EVENTS = 100_000


def append_events(connection: Connection, owner: str, events: Sequence[Event]) -> None:
    # Postgres has no NUL in text.
    rows = [
        (owner, e.at, e.address, e.parent, e.backend, e.event, e.message.replace("\0", "\\0"))
        for e in events
    ]
    insert_many(connection, history, "owner, at, address, parent, backend, event, message", rows)


def newest_first(connection: Connection, owner: str) -> Iterator[Event]:
    c = history.c
    query = select(c.at, c.address, c.backend, c.event, c.message, c.parent).where(c.owner == owner)
    with connection.execute(query.order_by(c.id.desc())) as rows:
        for row in rows:
            yield Event(*row)


def concerning(selectors: Sequence[str]) -> Callable[[Event], bool]:
    """A pause is recorded under its glob, and concerns all that the glob covers."""
    return lambda event: (
        selects(selectors, event.address, event.parent)
        or (not event.backend and any(selects([event.address], each) for each in selectors))
    )


def recent_events(
    database: Database, owner: str, wanted: Callable[[Event], bool], limit: int
) -> list[Event]:
    """Oldest first."""
    with database.reading() as connection:
        events = newest_first(connection, owner)
        return list(islice(filter(wanted, events), min(limit, sys.maxsize)))[::-1]


def trim(database: Database, owner: str) -> None:
    ours = history.c.owner == owner
    surplus = select(history.c.id).where(ours).order_by(history.c.id.desc()).offset(KEEP_EVENTS)
    old = history.c.at < database.clock.now() - KEEP_SECONDS
    with database.writing() as connection:
        newest_surplus = connection.scalar(surplus.limit(1)) or 0
        connection.execute(delete(history).where(ours, old | (history.c.id <= newest_surplus)))

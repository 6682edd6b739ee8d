"""Stores what happened, bounded by age and by count, and finds it again."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

from sqlalchemy import (
    ColumnElement,
    Connection,
    TextClause,
    bindparam,
    delete,
    literal,
    or_,
    select,
    text,
    update,
)

from reconciler.model.address import selects
from reconciler.model.assessment import Difference
from reconciler.model.commit import Commit
from reconciler.model.history import Event, Filter, Recorded
from reconciler.model.loss import Loss
from reconciler.model.plain import whole_characters
from reconciler.model.value import replace
from reconciler.store.bulk import insert_many
from reconciler.store.codec import decode, encode
from reconciler.store.database import Database
from reconciler.store.filters import Columns, conditions, like
from reconciler.store.incidents import Numbering
from reconciler.store.owners import lock_owner
from reconciler.store.schema import version_of
from reconciler.store.settings import put_setting, setting
from reconciler.store.tables import history, settings

KEEP_SECONDS = 30 * 86400
KEEP_EVENTS = 100_000
MAX_DIFF_BYTES = 64 * 1024

_TOO_LARGE = (Difference("", None, "(larger than the 64 KiB that the history keeps)"),)
_NUMBERING = "incidents of "
_SORTED_AT_ONCE = 2000
_MOST_ROWS = 2**31 - 1
_ALL = Filter()
# In the order of `_row`. Each version of the schema has more of them.
_COLUMNS = (
    *("at", "address", "backend", "event", "message", "parent"),
    *("diff", "revision"),
    *("losses", "author", "subject", "actor", "incident"),
)
_COLUMNS_OF_VERSION = {1: 6, 2: 8}


def append_events(
    connection: Connection, owner: str, events: Sequence[Event], enforced: Commit
) -> None:
    """Store the events, with the `enforced` commit on those that name none."""
    if not events:
        return
    names, stored = _column_names(connection), setting(connection, _NUMBERING + owner)
    numbering = decode(Numbering, stored, settings.name) if stored else Numbering()
    id, author, subject = enforced.id, enforced.author, enforced.subject
    stamped = (
        e if e.revision else replace(e, revision=id, author=author, subject=subject) for e in events
    )
    rows = [(owner, *_row(event, numbering.number(event))[: len(names)]) for event in stamped]
    insert_many(connection, history, ", ".join(("owner", *names)), rows)
    if "incident" in names:
        put_setting(connection, _NUMBERING + owner, encode(numbering))


def newest_first(connection: Connection, owner: str) -> Iterator[Event]:
    return (each.event for each in read(connection, owner))


def find(
    database: Database,
    owner: str,
    selectors: Sequence[str],
    limit: int,
    only: Filter = _ALL,
    *,
    before: int | None = None,
    exact: bool = False,
) -> list[Recorded]:
    """Return the newest events that concern the selectors, newest first, with ids below `before`.

    With `exact` they are addresses, whatever characters they hold. Addresses are found by index,
    and only a glob reads the whole history.
    """
    limit, c = min(limit, _MOST_ROWS), history.c
    with database.reading() as connection:
        where = conditions(connection, only, columns_of(connection))
        where += [c.id < before] if before else []
        found: list[Iterable[Recorded]]
        if not selectors:
            return list(read(connection, owner, *where, limit=limit))
        if exact or set("".join(selectors)).isdisjoint("*?["):
            found = [
                list(read(connection, owner, *where, *condition, limit=limit))
                for address in selectors
                for condition in (
                    [c.address == address],
                    [c.parent == address, text("parent <> ''")],
                )
            ]
        else:
            # LIKE knows no sets of characters, so it only narrows what the glob has to look at.
            globs = (re.sub(r"\[.*", "*", each, flags=re.DOTALL) for each in selectors)
            alike = (
                like(connection, name, glob) for glob in globs for name in (c.address, c.parent)
            )
            near = read(connection, owner, *where, or_(*alike))
            chosen = (e for e in near if selects(selectors, e.event.address, e.event.parent))
            found = [list(islice(chosen, limit))]
        # A pause is recorded under its glob, and concerns all that the glob covers.
        pauses = read(connection, owner, *where, text("backend = ''"))
        found.append([p for p in pauses if any(selects([p.event.address], s) for s in selectors)])
    merged = groupby(heapq.merge(*found, key=lambda each: -each.id), lambda each: each.id)
    return [next(same) for _, same in islice(merged, limit)]


def recent_events(
    database: Database, owner: str, selectors: Sequence[str], limit: int
) -> list[Event]:
    """Return the newest events that concern the selectors, oldest first."""
    return [each.event for each in reversed(find(database, owner, selectors, limit))]


def read(
    connection: Connection,
    owner: str,
    *where: ColumnElement[bool] | TextClause,
    limit: int | None = None,
) -> Iterator[Recorded]:
    """Yield the events that meet the conditions, newest first."""
    query = select(history.c.id, *columns_of(connection).values())
    query = query.where(history.c.owner == owner, *where).order_by(history.c.id.desc())
    with connection.execute(query.limit(limit)) as rows:
        for id, *head, diff, revision, losses, author, subject, actor, incident in rows:
            at, address, backend, name, message, parent = head
            event = Event(
                *(at, address, backend, name, message, parent),
                diff=decode(tuple[Difference, ...], diff, history.name) if diff else (),
                revision=revision,
                losses=decode(tuple[Loss, ...], losses, history.name) if losses else (),
                author=author,
                subject=subject,
                actor=actor,
            )
            yield Recorded(id, incident or 0, event)


def columns_of(connection: Connection) -> Columns:
    """Return each column, or an empty value for one that the schema does not have yet."""
    present = _column_names(connection)
    missing = {name: literal(0 if name == "incident" else "") for name in _COLUMNS}
    return missing | {name: history.c[name] for name in present}


def sort_into_incidents(database: Database, owner: str) -> None:
    """Give an incident to the events that were stored under an older schema."""
    with database.reading() as connection:
        unsorted = list(read(connection, owner, history.c.incident == 0))
    numbering = Numbering()
    rows = [{"row": each.id, "number": numbering.number(each.event)} for each in unsorted[::-1]]
    change = update(history).where(history.c.id == bindparam("row"))
    for start in range(0, len(rows), _SORTED_AT_ONCE):
        with database.writing() as connection:
            lock_owner(connection, owner)
            some = rows[start : start + _SORTED_AT_ONCE]
            connection.execute(change.values(incident=bindparam("number")), some)


def trim(database: Database, owner: str) -> None:
    ours = history.c.owner == owner
    surplus = select(history.c.id).where(ours).order_by(history.c.id.desc()).offset(KEEP_EVENTS)
    old = history.c.at < database.clock.now() - KEEP_SECONDS
    with database.writing() as connection:
        newest_surplus = connection.scalar(surplus.limit(1)) or 0
        connection.execute(delete(history).where(ours, old | (history.c.id <= newest_surplus)))


def _column_names(connection: Connection) -> Sequence[str]:
    return _COLUMNS[: _COLUMNS_OF_VERSION.get(version_of(connection))]


def _row(e: Event, incident: int) -> tuple[object, ...]:
    return (
        *(e.at, e.address, e.backend, e.event, _text(e.message), e.parent),
        *(_encoded(e.diff), e.revision),
        *(encode(e.losses) if e.losses else "", e.author, e.subject, _text(e.actor), incident),
    )


def _text(message: str) -> str:
    """Postgres has no NUL in text."""
    return message and whole_characters(message).replace("\0", "\\0")


def _encoded(diff: tuple[Difference, ...]) -> str:
    if not diff:
        return ""
    text = encode(diff)
    return text if len(text.encode()) <= MAX_DIFF_BYTES else encode(_TOO_LARGE)

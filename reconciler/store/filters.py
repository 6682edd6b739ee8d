"""A filter of the history as SQL, which reads 100,000 events far sooner than Python can."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from sqlalchemy import ColumnElement, Connection, func, or_

from reconciler.model.history import MANIFESTS, Filter, Topic

Columns: TypeAlias = Mapping[str, ColumnElement[Any]]

_SEARCHED = ("address", "parent", "event", "message", "losses", "author", "subject")
# As in Git. A shorter word, such as "db", starts too many ids by chance.
_SHORTEST_ID = 4
# With the approvals, so that what went is listed beside who let it go.
_DELETED = ("deleted", "replaced", "dropped", "approved")
_TROUBLE = ("failed", "conflict", "held", "unknown", "degraded", "rejected", "deploy failed")
_FETCHES = ("fetch failed", "fetched")
_COMMANDS = ("approved", "paused", "resumed", "forgotten", "imported", "accepted")


def conditions(connection: Connection, only: Filter, c: Columns) -> list[ColumnElement[bool]]:
    where = [_on(only.topic, c)] if only.topic else []
    if only.since is not None:
        where.append(c["at"] >= only.since)
    if only.until is not None:
        where.append(c["at"] <= only.until)
    if only.backend:
        where.append(c["backend"] == only.backend)
    if only.address:
        where.append((c["address"] == only.address) | (c["parent"] == only.address))
    if only.incident is not None:
        where.append(c["incident"] == only.incident)
    searched = [c[name] for name in _SEARCHED]
    if connection.dialect.name != "sqlite":
        # Postgres takes far longer for each ILIKE than for joining the texts.
        searched = [func.concat_ws(" ", *searched)]
    for word in only.words:
        found = [like(connection, text, f"*{word}*") for text in searched]
        if len(word) >= _SHORTEST_ID:
            found.append(like(connection, c["revision"], f"{word}*"))
        where.append(or_(*found))
    return where


def like(connection: Connection, column: ColumnElement[Any], glob: str) -> ColumnElement[bool]:
    """Match `*` and `?`, in either case. SQLite's LIKE ignores the case by itself, and sooner."""
    pattern = re.sub(r"[%_\\]", r"\\\g<0>", glob).replace("*", "%").replace("?", "_")
    matches = column.like if connection.dialect.name == "sqlite" else column.ilike
    return matches(pattern, escape="\\")


def _on(topic: Topic, c: Columns) -> ColumnElement[bool]:
    event, address = c["event"], c["address"]
    match topic:
        case Topic.COMMITS:
            return (address == MANIFESTS) & event.not_in(_FETCHES)
        case Topic.DRIFT:
            return event == "drifted"
        case Topic.DELETED:
            return event.in_(_DELETED) | ((c["losses"] != "") & (event != "held"))
        case Topic.TROUBLE:
            return event.in_((*_TROUBLE, "recovered"))
        case Topic.OUTAGES:
            return address.startswith("Backend/") | event.in_(_FETCHES)
        case Topic.OPERATORS:
            return event.in_(_COMMANDS)

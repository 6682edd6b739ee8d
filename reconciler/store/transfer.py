"""`state export` and `state import`: versioned JSON that lands whole or changes nothing."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from sqlalchemy import Connection

from reconciler.model.errors import UsageError
from reconciler.model.history import Event
from reconciler.model.mark import OWNER_PATTERN
from reconciler.model.pause import Pause
from reconciler.model.state import BackendState, Edits, ObjectRecord, ResourceStatus, Scope, State
from reconciler.model.value import Value, replace
from reconciler.store.database import Database, reader
from reconciler.store.history import newest_first
from reconciler.store.owners import lock_owner, set_default_owner
from reconciler.store.state import apply_edits

FORMAT = "reconciler-state"
VERSION = 1
MAX_EXPORT_BYTES = 2**30
Owner = Annotated[str, msgspec.Meta(pattern=rf"^{OWNER_PATTERN}\Z")]


class OwnerExport(Value):
    owner: Owner
    scopes: list[Scope]
    rows: list[ObjectRecord]
    entries: list[ResourceStatus]
    backends: list[BackendState]
    pauses: list[Pause]
    history: list[Event]


class Export(Value):
    format: Literal["reconciler-state"]
    version: Literal[1]
    default_owner: Owner | None
    owners: list[OwnerExport]


def export_state(database: Database, only: str | None) -> str:
    with database.reading() as connection:
        names = [name for name in reader(connection).owners() if only in (None, name)]
        if only and not names:
            raise UsageError(f"database {database.name} holds nothing of owner {only}")
        default = reader(connection).default_owner()
        export = Export(
            format="reconciler-state",
            version=1,
            default_owner=default if default in names else None,
            owners=[_export_owner(connection, name) for name in names],
        )
    return msgspec.json.format(msgspec.json.encode(_in_full(export)).decode(), indent=1)


def _in_full(value: object) -> object:
    """Return the value with its defaults spelt out, which the database leaves away."""
    if isinstance(value, Value):
        return {name: _in_full(each) for name, each in msgspec.structs.asdict(value).items()}
    return list(map(_in_full, value)) if isinstance(value, list | tuple) else value


def _unknown_fields(tree: Any, value: object, path: str) -> Iterator[str]:
    """Yield what reading the tree left out. A misspelt `protect` must not pass for the default."""
    if isinstance(value, Value):
        for name, each in tree.items():
            if name in value.__struct_fields__:
                yield from _unknown_fields(each, getattr(value, name), f"{path}.{name}")
            else:
                yield f"{path}.{name}"
    elif isinstance(value, list | tuple):
        for index, (each, read) in enumerate(zip(tree, value, strict=True)):
            yield from _unknown_fields(each, read, f"{path}[{index}]")


def _export_owner(connection: Connection, owner: str) -> OwnerExport:
    state, _ = reader(connection).state(owner)
    return OwnerExport(
        owner=owner,
        scopes=sorted(state.scopes.values(), key=lambda scope: scope.id),
        rows=sorted(state.rows.values(), key=lambda row: row.ref),
        entries=sorted(state.entries.values(), key=lambda entry: entry.id),
        backends=sorted(state.backends.values(), key=lambda backend: backend.name),
        pauses=list(state.pauses),
        history=list(newest_first(connection, owner))[::-1],
    )


def parse_export(data: bytes, file: str, only: str | None = None) -> Export:
    """Checks all that can be checked before a database is opened."""
    if len(data) > MAX_EXPORT_BYTES:
        raise UsageError(f"{file} is larger than the limit of 1 GiB")
    try:
        tree = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a complete export: {error}") from None
    if not isinstance(tree, dict) or tree.get("format") != FORMAT:
        raise UsageError(f"{file} was not written by `reconciler state export`")
    version = tree.get("version")
    if isinstance(version, int) and version > VERSION:
        raise UsageError(
            f"{file} has format version {version}, from a newer release; "
            f"this release reads up to {VERSION}, so upgrade reconciler"
        )
    try:
        export = msgspec.json.decode(json.dumps(tree), type=Export)
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} is damaged: {error}") from None
    if unknown := next(_unknown_fields(tree, export, "$"), None):
        raise UsageError(f"{file} is damaged: unknown field at `{unknown}`")
    if fault := _inconsistency(export):
        raise UsageError(f"{file} is damaged: {fault}")
    if only is None:
        return export
    chosen = [each for each in export.owners if each.owner == only]
    if not chosen:
        names = ", ".join(each.owner for each in export.owners)
        raise UsageError(f"{file} holds nothing of owner {only}; it has: {names}")
    default = only if export.default_owner == only else None
    return replace(export, owners=chosen, default_owner=default)


def _inconsistency(export: Export) -> str | None:
    unique: list[tuple[str, list[object]]] = [("owner", [each.owner for each in export.owners])]
    for each in export.owners:
        scopes = {scope.id for scope in each.scopes}
        if lost := next((row for row in each.rows if row.scope not in scopes), None):
            return f"{lost.address} lies in the unknown scope {lost.scope}"
        unique += [
            ("scope", [scope.id for scope in each.scopes]),
            ("place", list(map(_place, each.scopes))),
            ("object", [row.ref for row in each.rows]),
            ("current address", [row.address for row in each.rows if row.current]),
            ("entry", [entry.id for entry in each.entries]),
        ]
    for what, values in unique:
        for value, count in Counter(values).most_common(1):
            if count > 1:
                return f"the {what} {value} appears {count} times"
    return None


def import_state(database: Database, export: Export, file: str) -> int:
    """Adds what the database lacks, and gives the number of new rows. It overwrites nothing."""
    added = 0
    with database.writing(idle_seconds=60) as connection:
        if export.default_owner:
            set_default_owner(connection, export.default_owner)
        for each in sorted(export.owners, key=lambda each: each.owner):
            lock_owner(connection, each.owner)
            state, _ = reader(connection).state(each.owner)
            edits = _additions(each, state, file)
            known = set(newest_first(connection, each.owner))
            edits.events = [event for event in each.history if event not in known]
            apply_edits(connection, each.owner, edits)
            added += len(edits.rows)
    return added


def _additions(export: OwnerExport, state: State, file: str) -> Edits:
    edits = Edits(pauses=tuple(dict.fromkeys((*state.pauses, *export.pauses))))
    places = {_place(scope): scope.id for scope in state.scopes.values()}
    ids = {scope.id: places.get(_place(scope), scope.id) for scope in export.scopes}
    edits.scopes = {s.id: s for s in export.scopes if ids[s.id] not in state.scopes}
    current = {row.address: row for row in state.rows.values() if row.current}
    for row in _migrated_rows(export):
        uses = tuple((ids.get(scope, scope), key) for scope, key in row.uses)
        row = replace(row, scope=ids[row.scope], uses=uses)
        if row.ref in state.rows:
            continue
        if row.current and (other := current.get(row.address)):
            raise UsageError(
                f"{file} has {row.address} as {row.key}, but the database has it as {other.key}; "
                "import into an empty database, or `reconciler forget` it first"
            )
        edits.rows[row.ref] = row
    for entry in export.entries:
        entry = replace(entry, scope=ids.get(entry.scope, entry.scope))
        if entry.id not in state.entries:
            edits.entries[entry.id] = entry
    for backend in export.backends:
        if backend.name not in state.backends:
            scopes = {name: ids[scope] for name, scope in backend.scopes.items() if scope in ids}
            edits.backends[backend.name] = replace(backend, scopes=scopes)
    return edits


def _migrated_rows(export: OwnerExport) -> Iterator[ObjectRecord]:
    """Yield the rows, with a libvirt VM's first MAC in its memo, as migration 0003 puts it."""
    hosts = {scope.id for scope in export.scopes if scope.provider == "libvirt"}
    macs = {entry.id: entry.outputs.get("mac") for entry in export.entries}
    for row in export.rows:
        mac = row.scope in hosts and row.current and row.seen and macs.get(row.address)
        yield replace(row, memo={"mac:0": mac, **row.memo}) if isinstance(mac, str) else row


def _place(scope: Scope) -> tuple[str, str, str, str]:
    return (scope.provider, scope.name, scope.locator, scope.identity or "")

"""The JSON in which the classes of `model/state.py` are stored."""

from typing import TypeVar

import msgspec

from reconciler.model.errors import StoreError
from reconciler.model.state import ObjectRecord, ResourceStatus
from reconciler.model.target import NO_MEMO
from reconciler.model.value import replace

Stored = TypeVar("Stored")

# A name may be of a subclass of `str`. For all else that msgspec lacks, this is a TypeError.
_ENCODER = msgspec.json.Encoder(enc_hook=str.__str__)


def encode(value: object) -> str:
    return _ENCODER.encode(value).decode()


def decode(kind: type[Stored], text: str, table: str) -> Stored:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise StoreError(f"table {table} holds a damaged row ({error}); restore a backup") from None


class SharedText:
    """Has decoded records hold each name once between them, to save memory."""

    def __init__(self) -> None:
        self._one = dict[str, str]().setdefault

    def row(self, row: ObjectRecord) -> ObjectRecord:
        one = self._one
        return replace(
            row,
            scope=one(row.scope, row.scope),
            key=one(row.key, row.key),
            address=one(row.address, row.address),
            parent=one(row.parent, row.parent),
            source=one(row.source, row.source),
            memo=row.memo or NO_MEMO,
        )

    def entry(self, entry: ResourceStatus) -> ResourceStatus:
        one = self._one
        return replace(
            entry,
            scope=one(entry.scope, entry.scope),
            key=entry.key and one(entry.key, entry.key),
            address=one(entry.address, entry.address),
            parent=one(entry.parent, entry.parent),
            backend=one(entry.backend, entry.backend),
        )

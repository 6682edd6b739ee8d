"""How the backends, the answers of the name servers and the rows differ from the manifests."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from chaos.author import Author
from chaos.backends.access import OTHER_OWNER, OWNER, Found
from chaos.journal import Finding
from chaos.lab import Lab
from chaos.resource import ROOT_STATE, Resource

Problem: TypeAlias = tuple[Finding, str]


def problems(
    lab: Lab,
    author: Author,
    found: Sequence[Found],
    foreign: Collection[Found],
    heirlooms: Collection[str],
) -> list[Problem]:
    taken = {each.subject for each in foreign}
    due = {each.subject: each for each in author.resources.values() if each.subject not in taken}
    # A usurper that leaves BIND leaves its mark, which is not ours to remove.
    left = {each for each in found if not each.values and each.owner == OTHER_OWNER}
    ours = {each.subject: each for each in found if each not in foreign and each not in left}
    released = [ours.pop(subject) for subject in ours.keys() - due.keys() if subject in heirlooms]
    return [
        *_marks_left(released),
        *_revision(lab),
        *_objects(due, ours, author.resources),
        *_rows(lab, due, ours),
        *_statuses(lab, author, taken),
    ] or list(_answers(lab, author, found))


def _marks_left(released: Sequence[Found]) -> Iterator[Problem]:
    for each in released:
        if each.owner and each.markable:
            yield Finding.LEAK, f"{each} was adopted and removed, and still has a mark"


def _revision(lab: Lab) -> Iterator[Problem]:
    if lab.repository and (head := lab.repository.head()) != (enforced := lab.database.revision()):
        yield Finding.UNCONVERGED, f"the branch is at {head}, and the revision is {enforced}"


def _objects(
    due: Mapping[str, Resource], ours: Mapping[str, Found], resources: Mapping[int, Resource]
) -> Iterator[Problem]:
    for subject in ours.keys() - due.keys():
        yield Finding.LEAK, f"no manifest asks for {ours[subject]}"
    for subject, resource in due.items():
        values, live = resource.values, ours.get(subject)
        if resource.needs is not None and resource.output:
            source = ours.get(resources[resource.needs].subject)
            values = (getattr(source, resource.output, ""),)
        if live is None or (live.owner, live.values) != (OWNER, tuple(sorted(values))):
            yield Finding.UNCONVERGED, f"{resource.address} should hold {values}, and is {live}"


def _rows(lab: Lab, due: Mapping[str, Resource], ours: Mapping[str, Found]) -> Iterator[Problem]:
    rows = {key: row for key, row in lab.database.rows().items() if row.address != ROOT_STATE}
    for subject in due.keys() & ours.keys():
        row = rows.pop(ours[subject].key, None)
        if row is None:
            yield Finding.DROPPED_ROW, f"{ours[subject].key} has no row"
        elif row.address != due[subject].address or row.intent or not row.current:
            yield Finding.UNCONVERGED, f"{due[subject].address} has {row}"
    for row in rows.values():
        if (row.doubt_until or 0) < time.time():
            yield Finding.LEAK, f"{row} stands for no object, and for no write in doubt"


def _statuses(lab: Lab, author: Author, taken: Collection[str]) -> Iterator[Problem]:
    entries = lab.database.entries()
    due = {
        r.address: "Conflict" if r.subject in taken else "Synced" for r in author.resources.values()
    }
    for address, status in (due | {ROOT_STATE: "Synced"}).items():
        if (entry := entries.pop(address, {})).get("status") != status:
            yield Finding.UNCONVERGED, f"{address} should be {status}, and is {entry}"
    for address, entry in entries.items():
        yield Finding.LEAK, f"{address} is not declared, and still has the entry {entry}"


def _answers(lab: Lab, author: Author, found: Sequence[Found]) -> Iterator[Problem]:
    """What we store must be what is served, and a vacant name must have no address."""
    for name, backend in lab.backends.items():
        if backend.resolve is None:
            continue
        here = [each for each in found if each.backend == name]
        stored = {(each.name, each.type): each.values for each in here if each.owner == OWNER}
        pool = {*author.names(name), *author.names(name, live=True)}
        vacant = pool.difference(each.name for each in here)
        for question, values in (stored | {(name, "A"): () for name in vacant}).items():
            try:
                answer = tuple(value.strip('".') for value in backend.resolve(*question))
            except AssertionError as failure:
                answer = (str(failure),)
            if answer != values:
                yield Finding.UNCONVERGED, f"{name} answers {question} with {answer}, not {values}"

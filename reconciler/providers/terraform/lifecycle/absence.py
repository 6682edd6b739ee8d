"""Decides whether an object that the plugin reports as gone is absent.

Plugins say "gone" for a 403, an empty 200 or a dropped connection too. So their word counts only
when it is repeated and something else shows that the backend answers truthfully.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import anyio

from reconciler.model.loss import is_mass
from reconciler.providers import Absent, Key, Unknown
from reconciler.providers.support.terraform import is_most_of_type
from reconciler.providers.terraform.concurrency import each
from reconciler.providers.terraform.lifecycle.canary import Canary, Reading
from reconciler.providers.terraform.lifecycle.memo import Stored, Wrote
from reconciler.providers.terraform.lifecycle.names import Names
from reconciler.providers.terraform.lifecycle.reader import Reader, Sighting
from reconciler.providers.terraform.lifecycle.subject import Subject
from reconciler.providers.terraform.values.ids import is_part_of
from reconciler.providers.terraform.values.tree import texts_in

# The least and the most time between the two null reads.
GAP_SECONDS = 2
_STALE_SECONDS = 20

Verdict = Absent | Unknown | Sighting


class Tally:
    """Which of the backend's objects read as present, and which as gone."""

    def __init__(self) -> None:
        self.present: dict[str, list[Stored]] = {}
        self.gone: Counter[str] = Counter()

    def count(self, stored: Stored, exists: bool) -> None:
        if exists:
            self.present.setdefault(stored.type, []).append(stored)
        else:
            self.gone[stored.type] += 1

    def mass_loss(self, type_: str) -> str | None:
        gone, present = self.gone[type_], len(self.present.get(type_, ()))
        if is_most_of_type(gone, present):
            return f"{gone} of the {gone + present} objects of type {type_} vanished together"
        gone, present = self.gone.total(), sum(map(len, self.present.values()))
        if is_mass(gone, gone + present):
            return f"{gone} of the backend's {gone + present} objects vanished together"
        return None


class Absence:
    def __init__(
        self,
        canary: Canary,
        new_reader: Callable[[], Reader],
        names: Names,
        null_reads: dict[Key, float],
    ) -> None:
        """`null_reads` outlives this look. It holds when each key first read as gone."""
        self._canary, self._new_reader, self._names = canary, new_reader, names
        self._null_reads = null_reads

    async def judge(
        self, missing: Sequence[Subject], canary: Reading, read: Mapping[Key, bool | None]
    ) -> dict[Key, Verdict]:
        """`read` tells of each key in this look whether it exists, or None if the read failed."""
        verdicts: dict[Key, Verdict] = {}
        doubtful = []
        blank = bool(missing) and self._has_gone_blank(canary)
        for subject in missing:
            deleted = subject.memo.wrote is Wrote.DELETE and not canary.answer
            if deleted and not await self._others_are_read(subject, read):
                verdicts[subject.key] = _held(subject, "since its delete, no other is found either")
            elif verdict := self._at_sight(subject, canary, blank):
                verdicts[subject.key] = verdict
            elif _needs_proof(subject) and (lacking := await self._new_reader().lacking(subject)):
                cause = f"it was read without its former {', '.join(lacking)}, which is not stored"
                verdicts[subject.key] = _held(subject, cause)
            else:
                doubtful.append(subject)
        if doubtful:
            verdicts |= await self._confirm(doubtful, canary, read)
        return verdicts

    async def _others_are_read(self, subject: Subject, read: Mapping[Key, bool | None]) -> bool:
        """A fault that fakes a delete and the read after it hides its neighbours too.

        Those are the objects of its type, or else all others. With none, the delete is believed.
        """
        assert subject.memo.stored is not None
        rows = (row for row in self._names.rows if not (row.being_deleted or row.probe.handle))
        others = {row.key: row.held for row in rows if row.held and not row.memo.tainted}
        alike = {key: it for key, it in others.items() if it.type == subject.memo.stored.type}
        witnesses = alike or others
        if not witnesses or any(read.get(key) for key in witnesses):
            return True
        for key in witnesses.keys() - read.keys():
            if True in await each([witnesses[key]], self._new_reader().exists):
                return True
        return False

    def _has_gone_blank(self, canary: Reading) -> bool:
        if not canary.question or canary.answer:
            return False
        return any(canary.comparable(row.memo.canary) for row in self._names.rows)

    def _at_sight(self, subject: Subject, canary: Reading, blank: bool) -> Verdict | None:
        """The verdict, where a second read could not change it."""
        memo, finder = subject.memo, subject.finder
        if subject.create_in_doubt and (finder is None or finder.blind):
            return _held_in_doubt(subject, "nothing can find")
        if canary.contradicts(memo.canary):
            return _held(subject, "the canary's value has changed since it was last seen")
        if not _needs_proof(subject):
            if blank:
                return Unknown("CanaryBlank", "the canary's value has gone blank")
            if not (canary.answer or memo.stored) and _has_only_a_chosen_id(subject):
                return _held(subject, "nothing is found by its importId, and there is no canary")
            return None if subject.create_in_doubt else Absent()
        if not (canary.comparable(memo.canary) or (finder and finder.import_id_is_name)):
            cause = "it was not seen beside a canary, and has no importId made of its config"
            return _held(subject, cause)
        return None

    async def _confirm(
        self, subjects: Sequence[Subject], canary: Reading, read: Mapping[Key, bool | None]
    ) -> dict[Key, Verdict]:
        verdicts: dict[Key, Verdict] = {}
        tally = await self._tally(read) if any(map(_needs_proof, subjects)) else Tally()
        siblings: dict[Key, Stored] = {}
        for subject in filter(_needs_proof, subjects):
            assert subject.memo.stored is not None
            type_ = subject.memo.stored.type
            if loss := tally.mass_loss(type_):
                verdicts[subject.key] = _held(subject, loss, "ManyVanished")
            elif canary.comparable(subject.memo.canary):
                continue
            elif type_ in tally.present:
                siblings[subject.key] = tally.present[type_][0]
            else:
                cause = f"it was not seen beside a canary, and no other {type_} is present"
                verdicts[subject.key] = _held(subject, cause)
        if subjects := [subject for subject in subjects if subject.key not in verdicts]:
            await self._wait_since_first_read(subjects)
            verdicts |= await self._read_again(subjects, canary, siblings)
        return verdicts

    async def _read_again(
        self, subjects: Sequence[Subject], canary: Reading, siblings: Mapping[Key, Stored]
    ) -> dict[Key, Verdict]:
        """The witnesses are heard right before and after, so that no fault fits in between."""
        reader = self._new_reader()
        witnesses = list({stored.type: stored for stored in siblings.values()}.values())

        async def witnessed() -> bool:
            answers = await each(witnesses, reader.exists)
            return all(answer is True for answer in answers) and await self._canary.read() == canary

        before = await witnessed()
        sightings = await each(subjects, reader.read)
        steady = before and await witnessed()
        verdicts: dict[Key, Verdict] = {}
        for subject, sighting in zip(subjects, sightings, strict=True):
            if sighting:
                verdicts[subject.key] = sighting
            elif not steady:
                message = "the backend's answers changed while it was read"
                verdicts[subject.key] = Unknown("Unsteady", message)
            elif _is_still_listed(subject, reader):
                verdicts[subject.key] = _held(subject, "the plugin still lists it")
            elif not canary.answer and _rests_on_an_empty_listing(subject, reader):
                cause = "an empty listing does not rule out without a canary"
                verdicts[subject.key] = _held_in_doubt(subject, cause)
            else:
                verdicts[subject.key] = Absent()
        return verdicts

    async def _wait_since_first_read(self, subjects: Sequence[Subject]) -> None:
        """A null read from a pass just before counts, so that a resource waits only once."""
        now = anyio.current_time()
        for key in [key for key, at in self._null_reads.items() if now - at > _STALE_SECONDS]:
            del self._null_reads[key]
        latest = max(self._null_reads.setdefault(subject.key, now) for subject in subjects)
        await anyio.sleep_until(latest + GAP_SECONDS)

    async def _tally(self, read: Mapping[Key, bool | None]) -> Tally:
        """Over all rows, since a pass may be about only those that have just changed."""
        rows = {
            row.key: row.held
            for row in self._names.rows
            if row.held and not row.memo.tainted and row.memo.wrote is not Wrote.TRIED_DELETE
        }
        unread = [key for key in rows if key not in read]
        answers = await each([rows[key] for key in unread], self._new_reader().exists)
        tally = Tally()
        for key, exists in (*read.items(), *zip(unread, answers, strict=True)):
            if key in rows and isinstance(exists, bool):
                tally.count(rows[key], exists)
        return tally


def _needs_proof(subject: Subject) -> bool:
    """Not what was never made, what we deleted, or what a failed create only began.

    A delete that failed proves nothing: the fault that stopped it may falsify the read too.
    """
    memo = subject.memo
    unfinished = memo.tainted and memo.wrote is Wrote.CREATE
    return memo.stored is not None and not (memo.wrote is Wrote.DELETE or unfinished)


def _has_only_a_chosen_id(subject: Subject) -> bool:
    """Such an id is of an object that existed, and a create would make a second one beside it."""
    finder = subject.finder
    if not (finder and finder.import_id) or finder.named:
        return False
    config = subject.wanted(finder.type).config
    return not any(is_part_of(finder.import_id, text) for text in texts_in(config))


def _is_still_listed(subject: Subject, reader: Reader) -> bool:
    stored = subject.memo.stored
    if not (stored and stored.id and _needs_proof(subject)):
        return False
    return reader.lookup.has_listed(stored.type, stored.id)


def _rests_on_an_empty_listing(subject: Subject, reader: Reader) -> bool:
    """Whether a lost create was looked for only in a listing, which a fault can empty."""
    finder = subject.finder
    if not (subject.create_in_doubt and finder) or finder.named:
        return False
    return reader.lookup.listed_nothing(finder.type)


def _held(subject: Subject, cause: str, reason: str = "SeemsGone") -> Unknown:
    message = f"the plugin says that it is gone, which is no proof: {cause}"
    return Unknown(reason, message + _import_advice(subject), seems_absent=True)


def _held_in_doubt(subject: Subject, cause: str) -> Unknown:
    finder, tried = subject.finder, [each.finder for each in subject.attempts if each.creates]
    if finder and tried and all(each.settings != finder.settings for each in tried):
        what = "the manifest as it is now was never tried, since a create from an earlier one"
    elif subject.memo.error:
        what = f"its create failed ({subject.memo.error}), and"
    else:
        what = "its create got no answer, and"
    message = f"{what} may have made an object that {cause}"
    if subject.probe.target:
        message += f"; if it made none, run: reconciler approve {shlex.quote(subject.address)}"
    return Unknown("CreateInDoubt", message + _import_advice(subject), seems_absent=True)


def _import_advice(subject: Subject) -> str:
    if not subject.probe.target:
        return ""
    return f"; if it exists, run: reconciler import -f MANIFESTS {shlex.quote(subject.address)} ID"

"""Answers `observe`: reads each object, and weighs how far the reads can be trusted."""

from collections.abc import Collection, Mapping, Sequence

from reconciler.model.digest import digest
from reconciler.model.value import replace
from reconciler.providers import (
    Absent,
    Address,
    Context,
    Key,
    Observation,
    Present,
    Probe,
    Target,
    Unknown,
)
from reconciler.providers.terraform.concurrency import each
from reconciler.providers.terraform.lifecycle.absence import Absence
from reconciler.providers.terraform.lifecycle.canary import Canary, Reading
from reconciler.providers.terraform.lifecycle.definition import Definition
from reconciler.providers.terraform.lifecycle.live import Live
from reconciler.providers.terraform.lifecycle.lookup import GuessFailed
from reconciler.providers.terraform.lifecycle.memberships import held_by_others
from reconciler.providers.terraform.lifecycle.memo import REMOVED, Memo, Stored, Wrote, physical_id
from reconciler.providers.terraform.lifecycle.names import Names
from reconciler.providers.terraform.lifecycle.namesakes import Namesakes
from reconciler.providers.terraform.lifecycle.reader import Reader, Sighting
from reconciler.providers.terraform.lifecycle.storage import Storage
from reconciler.providers.terraform.lifecycle.subject import Subject
from reconciler.providers.terraform.lifecycle.twins import Twins
from reconciler.providers.terraform.plugin.protocol import Plugin
from reconciler.providers.terraform.values.redaction import keyed_digest
from reconciler.providers.terraform.values.schema import Schema
from reconciler.providers.terraform.values.tags import has_tags, mark_in, without_mark
from reconciler.providers.terraform.values.tree import canonical, is_empty, plain


class Observer:
    def __init__(
        self, plugin: Plugin, storage: Storage, canary: Canary, context: Context, locator: str
    ) -> None:
        self._plugin, self._storage, self._canary = plugin, storage, canary
        self._context, self._locator = context, locator
        self._null_reads: dict[Key, float] = {}

    async def observe(
        self, probes: Mapping[Key, Probe[Definition]]
    ) -> dict[Key, Observation[Live]]:
        subjects = {key: Subject(key, probe) for key, probe in probes.items()}
        names = Names(self._context, subjects.values())

        def new_reader() -> Reader:
            return Reader(self._plugin, self._storage, names, self._context.owner)

        reader, canary = new_reader(), await self._canary.read()
        results = await self._read(reader, list(subjects.values()), canary)
        exists = {k: None if isinstance(r, Unknown) else r is not None for k, r in results.items()}
        missing = [subjects[key] for key, result in results.items() if result is None]
        for key in (key for key in exists if exists[key]):
            self._null_reads.pop(key, None)
        absence = Absence(self._canary, new_reader, names, self._null_reads)
        verdicts = {**results, **await absence.judge(missing, canary, exists)}
        waiting = {key: names.wait_for_name(subject, verdicts) for key, subject in subjects.items()}
        verdicts |= {key: reason for key, reason in waiting.items() if reason}

        seen = [(subjects[key], v) for key, v in verdicts.items() if isinstance(v, Sighting)]
        if seen and await self._canary.read() != canary:
            canary = replace(canary, answer="")
        namesakes = Namesakes(self._plugin, self._storage, reader)

        async def answer(pair: tuple[Subject, Sighting]) -> Observation[Live]:
            subject, sighting = pair
            undeclared = subject.probe.target is None
            if undeclared and await namesakes.has_passed_on(subject.key, sighting.instance):
                return Absent()
            return await self._present(subject, sighting, canary, reader)

        present = await each(seen, answer)
        answers: dict[Key, Observation[Live]] = {
            key: v for key, v in verdicts.items() if v and not isinstance(v, Sighting)
        }
        return answers | {pair[0].key: live for pair, live in zip(seen, present, strict=True)}

    def former_families(self, targets: Mapping[Address, Target[Definition]]) -> dict[Address, str]:
        """For each resource that was renamed with no alias, the family of its former row."""
        rows = Names(self._context).former_rows({a: t.body for a, t in targets.items()})
        return {address: row.probe.family for address, row in rows.items() if row.probe.family}

    async def hazard_of_deleting(self, key: Key, live: Live) -> str:
        if live.blanked:
            return f"{', '.join(live.blanked)} suddenly reads as empty, which may be false"
        reader = Reader(self._plugin, self._storage, Names(self._context), self._context.owner)
        namesakes = Namesakes(self._plugin, self._storage, reader)
        return live.distrust or await namesakes.hazard(key, live.instance)

    async def _read(
        self, reader: Reader, subjects: Sequence[Subject], canary: Reading
    ) -> dict[Key, Sighting | Unknown | None]:
        guesses: list[Key] = []

        async def read(subject: Subject) -> Sighting | None:
            try:
                return await reader.read(subject)
            except GuessFailed:
                guesses.append(subject.key)
                raise

        results = dict(zip((s.key for s in subjects), await each(subjects, read), strict=True))
        # If the backend answers otherwise, the guess was wrong, and there is no way to look.
        if guesses and (canary.answer or await _answers(reader)):
            results |= dict.fromkeys(guesses)
        return results

    async def _present(
        self, subject: Subject, sighting: Sighting, canary: Reading, reader: Reader
    ) -> Present[Live]:
        instance, memo = sighting.instance, subject.memo
        schema, wanted = self._plugin.schema(instance.type), subject.wanted(instance.type)
        old = memo.stored if sighting.before else None
        equal = [n for n, v in wanted.config.items() if v is not None and instance.values[n] == v]
        hashes = await self._storage.hashes(old.hashes if old else {}, wanted, equal)
        removed = [n for n in schema.block if hashes.get(n) == REMOVED and not wanted.config.get(n)]
        lingering = tuple([n for n in removed if not await reader.shows_removal(instance, n)])
        hashes = {name: h for name, h in hashes.items() if name in lingering or name not in removed}
        stored = self._storage.seal(instance, wanted, hashes, old)

        blanked = _blanked(sighting, wanted.config, schema.needs)
        distrust = ""
        if old and canary.contradicts(memo.canary) and _has_changed(sighting, old, stored):
            distrust = "it reads differently and so does the canary, so the read may be false"
        trusted = old if old and (distrust or blanked) else stored
        watched, notes = await Twins(reader, self._storage, self._context).check(subject, stored)
        for note in notes:
            self._context.warn(note)

        mark = mark_in(schema.block, instance.values)
        # A tag that is missing right after we wrote it will never stay.
        just_written = memo.wrote in (Wrote.CREATE, Wrote.UPDATE)
        unmarked = bool(old) and not mark and (memo.unmarked or just_written)
        # Without the manifest it is not known what is secret, so a stored state is not renewed.
        renewed = trusted is stored and (wanted.config or not old)
        noted = Memo(
            stored=stored if renewed else old,
            canary=canary.baseline() if trusted is stored and canary.answer else memo.canary,
            error=memo.error if old else "",
            tainted=bool(old) and memo.tainted,
            unmarked=unmarked,
            twins=watched,
        )
        taint = noted.error if noted.tainted else ""
        # The trusted values, unless another build of the plugin stored them in another shape.
        outputs = _outputs(schema, trusted if trusted.plugin == stored.plugin else stored)
        lent = held_by_others(self._plugin, instance, wanted.config, subject.key, reader.names)
        notes += tuple(f"{n}: {text} is left to {other}" for n, text, other in lent)
        live = Live(
            instance=instance,
            memo=noted,
            hashes=hashes,
            outputs=outputs,
            notes=notes,
            taint=taint,
            distrust=distrust,
            blanked=blanked,
            lingering=lingering,
            renamed=_is_renamed(subject, stored),
            unrecorded=memo.stored is None,
            lent=lent,
        )
        ids, dumped = (physical_id(stored.type, stored.id or subject.key),), noted.dump()
        # The target's family, so that a replace deletes first, unless the name is another.
        family = subject.probe.target.family if subject.probe.target else ""
        return Present(
            body=live,
            version=self._version(live, stored, dumped),
            mark=mark,
            ids=subject.probe.ids if old and subject.probe.ids else ids,
            family=stored.name if family and live.renamed else family,
            holds_data=True,
            memo=dumped,
            markable=has_tags(schema.block) and not unmarked,
            created_by_us=sighting.settles_create and not mark,
        )

    def _version(self, live: Live, stored: Stored, memo: Mapping[str, str]) -> str:
        """Without secrets it is the same in the next process, which then need not plan again."""
        values = canonical(live.instance.values)
        secret = stored.values != live.instance.values
        remarks = (*live.notes, live.taint, live.distrust, *live.blanked, str(live.unrecorded))
        state = keyed_digest(values) if secret else values
        return digest(self._locator, stored.plugin, state, canonical(memo), *remarks)


async def _answers(reader: Reader) -> bool:
    """Whether one of the backend's other objects can be read."""
    some = [row.held for row in reader.names.rows if row.held][:3]
    return True in await each(some, reader.exists)


def _blanked(
    sighting: Sighting, config: Mapping[str, object], needs: Collection[str]
) -> tuple[str, ...]:
    before, now = sighting.before, sighting.instance.values
    if before is None:
        return ()
    declared = (name for name in now if name in needs or not is_empty(config.get(name)))
    texts = (name for name in declared if name in needs or isinstance(before.values[name], str))
    return tuple(name for name in texts if before.values[name] and is_empty(now[name]))


def _has_changed(sighting: Sighting, old: Stored, new: Stored) -> bool:
    assert sighting.before is not None
    before, now = sighting.before.values, sighting.instance.values
    secrets = (name for name in old.hashes if before.get(name) is not None)
    return old.values != new.values or any(before[name] != now[name] for name in secrets)


def _outputs(schema: Schema, stored: Stored) -> dict[str, object]:
    hidden = {*stored.partial, "id"} if stored.secret_id else stored.partial
    values = plain(schema.type, without_mark(schema.block, stored.values))
    return {name: value for name, value in values.items() if name not in hidden}


def _is_renamed(subject: Subject, stored: Stored) -> bool:
    config = subject.wanted(stored.type).config
    naming = {"name", *((subject.finder and subject.finder.identity) or ())}
    return any(
        config.get(name) and stored.values.get(name) and config[name] != stored.values[name]
        for name in naming
    )

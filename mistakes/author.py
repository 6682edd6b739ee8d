"""Deals the edits of each round, and says what any set of files asks for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from random import Random

from mistakes.files import CUT, Files, documents_in
from mistakes.objects import Key, Live, Wanted
from mistakes.part import Draft, Edit, Part

_APPROVED_SHARE = 0.3
_EMPTY_FILE_SHARE = 0.25


@dataclass(frozen=True)
class Move:
    """An edit that has been made to a copy of one part's files."""

    part: Part
    edit: Edit
    draft: Draft
    approved: bool
    """Whether the person on call approves what it holds, as if it were meant."""

    @property
    def name(self) -> str:
        return _name(self.part, self.edit)


class Author:
    """What it does depends on the seed alone, and not on what the daemon did."""

    def __init__(
        self, parts: Sequence[Part], files: Files, random: Random, only: Sequence[str]
    ) -> None:
        """`only` holds globs of the mistakes to make, if not all."""
        self.parts, self.random, self._only = parts, random, only
        self.files = files
        """As they are with no mistake."""
        self._decks: dict[tuple[type, bool], list[Edit]] = {}
        for part in parts:
            part.begin(Draft(files, random, {}))

    def can_err(self) -> bool:
        return any(self._edits(part, mistake=True) for part in self.parts)

    def deal(self, most: int, standing: Mapping[Key, Live]) -> tuple[list[Move], list[Move]]:
        """Return up to `most` mistakes, and ordinary work for the other parts."""
        mistakes: list[Move] = []
        work: list[Move] = []
        may_empty = self.random.random() < _EMPTY_FILE_SHARE

        def fits(edit: Edit) -> bool:
            if edit.may_be_refused and any(move.edit.may_be_refused for move in mistakes):
                return False
            return may_empty or bool(self._only) or not edit.leaves_empty_file

        for part in self.random.sample(self.parts, len(self.parts)):
            errs = len(mistakes) < most and (self.random.random() < part.errs or self._only)
            if errs and (edit := self._draw(part, fits, mistake=True)):
                mistakes.append(self._make(part, edit, standing))
            elif edit := self._draw(part, fits, mistake=False):
                work.append(self._make(part, edit, standing))
        return mistakes, work

    def files_with(self, moves: Sequence[Move]) -> Files:
        files = Files(self.files)
        for move in moves:
            edited = move.draft.files
            for path in self.files.keys() - edited.keys():
                del files[path]
            files.update(each for each in edited.items() if each[1] != self.files.get(each[0]))
        return files

    def wanted(self, files: Files) -> dict[str, Wanted]:
        """Read the manifests, which lie directly in the parts' directories."""
        wanted: dict[str, Wanted] = {}
        for path in files.matching("*.yaml", "*.yml"):
            for manifest in documents_in(files[path]) if path.count("/") == 1 else ():
                for part in self.parts:
                    with suppress(*CUT):
                        wanted.update(part.declares(manifest, files))
        return wanted

    def _edits(self, part: Part, *, mistake: bool) -> list[Edit]:
        patterns = self._only if mistake and self._only else ["*"]
        return [
            edit
            for edit in part.edits()
            if edit.mistake == mistake and any(fnmatch(_name(part, edit), p) for p in patterns)
        ]

    def _draw(self, part: Part, fits: Callable[[Edit], bool], *, mistake: bool) -> Edit | None:
        """Draw from a shuffled deck, so that even a short run has most kinds."""
        deck = self._decks.setdefault((type(part), mistake), [])
        if not any(map(fits, deck)):
            fresh = [edit for edit in self._edits(part, mistake=mistake) if edit not in deck]
            deck += self.random.sample(fresh, len(fresh))
        edit = next(filter(fits, deck), None)
        if edit:
            deck.remove(edit)
        return edit

    def _make(self, part: Part, edit: Edit, standing: Mapping[Key, Live]) -> Move:
        own = {key: live for key, live in standing.items() if part.tag in key.id and live.declared}
        draft = Draft(Files(self.files), self.random, own)
        part.edits()[edit](draft)
        if edit.harmless:
            draft.spare_all()
        return Move(part, edit, draft, self.random.random() < _APPROVED_SHARE)


def _name(part: Part, edit: Edit) -> str:
    return f"{type(part).__name__}: {edit.name}"

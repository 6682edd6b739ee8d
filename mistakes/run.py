"""The rounds of one site: several mistakes at once, then their revert beside ordinary work."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from operator import itemgetter
from random import Random

from chaos.journal import Journal
from mistakes.author import Author, Move
from mistakes.checker import Checker, Expected, Finding, Problem, describe, losses_of
from mistakes.files import Files
from mistakes.objects import Entry
from mistakes.parts import PARTS
from mistakes.site import Site

_RESTART_SHARE = 0.1
# The reasons that pass by themselves.
_UNDER_WAY = {
    *("Starting", "New", "Queued", "InProgress", "WriteInDoubt", "Grace", "Terminating"),
    *("Missing", "Changed", "SpecChanged", "Immutable", "Replacing", "Undeclared", "Superseded"),
    *("Approved", "Timeout", "Planning"),
}


class Stuck(Exception):
    """The site is in no state for another round."""


class Run:
    def __init__(
        self, site: Site, journal: Journal, seed: int, only: Sequence[str], patience: float
    ) -> None:
        self.site, self.journal = site, journal
        self.patience = patience + 2 * (site.pace.grace + site.pace.interval)
        self.parts = [part(tag, site.ground) for tag, part in PARTS.items()]
        self.author = Author(self.parts, site.first_files(), Random(f"{seed} {site.name}"), only)
        self.checker = Checker(site.pace.grace, self._report)
        self.stopping = False
        """Set from another thread, it ends the run soon."""
        self._moves: list[Move] = []
        self._saved_at = self._read_at = 0.0
        self._planned: Sequence[Entry] = ()

    def play(self, count: int) -> None:
        """Make that many mistakes, unless a round leaves the site stuck."""
        try:
            self._save(self.author.files, ())
            self.site.start()
            self._converge()
            while count > 0:
                count -= self._round(count)
        except Stuck:
            self._note("gives up")
        if "Traceback (most recent call last)" in self.site.daemon.log():
            self._report(Finding.CRASH, "the daemon logged a traceback")

    def _round(self, most: int) -> int:
        for part in self.parts:
            part.furnish(self.checker.standing)
        self.read()
        self.checker.begin_round()
        mistakes, work = self.author.deal(most, self.checker.standing)
        self._moves = [*mistakes, *work]
        self._note("a round begins")
        with ExitStack() as meanwhile:
            self._err(mistakes, meanwhile)
        for move in mistakes:
            self.journal.count(move.name, struck=True)
        self.author.files = self.author.files_with(work)
        self._note("the mistakes are reverted")
        self._plan_valid(self.author.files)
        self._save(self.author.files, work)
        self._converge()
        for move in work:
            self.journal.chores[move.name] += 1
        return len(mistakes)

    def _err(self, mistakes: Sequence[Move], meanwhile: ExitStack) -> None:
        """A mistake that is refused comes first and alone, so that it does not hide the others."""
        restart = self.author.random.random() < _RESTART_SHARE
        doubtful = [move for move in mistakes if move.edit.may_be_refused]
        if any(move.draft.refused for move in doubtful) or not self._plan(self._final(mistakes)):
            if not doubtful:
                self._give_up([(Finding.STUCK, "plan calls valid manifests invalid")])
            self._be_refused(doubtful[0])
            mistakes = [move for move in mistakes if move not in doubtful]
            if not mistakes:
                return
            self._plan_valid(self._final(mistakes))
        # Only a daemon that has seen the whole file can know that it has become shorter.
        if restart and not any(move.draft.expected.delayed for move in mistakes):
            self._note("the daemon is stopped for the edit")
            self.site.daemon.stop()
        for context in (each for move in mistakes for each in move.draft.meanwhile):
            meanwhile.enter_context(context)
        self._save(self._final(mistakes), mistakes)
        self.site.start()
        held = self._held(self._rest())
        meant = [move.part.tag for move in mistakes if move.approved]
        if approved := self._approve([entry for entry in held if _is_of(entry, meant)]):
            self._held(self._rest(approved))

    def _be_refused(self, move: Move) -> None:
        self._note(f"{move.part.tag}: {move.name}, which is to be refused")
        with ExitStack() as meanwhile:
            for context in move.draft.meanwhile:
                meanwhile.enter_context(context)
            self.site.save(self.author.files_with([move]))
            for overdue in self._polls():
                if not self.site.report()["manifests"]["valid"]:
                    return
                if overdue:
                    self._give_up([(Finding.STUCK, f"the daemon accepts {move.part.tag}")])

    def _final(self, moves: Sequence[Move]) -> Files:
        later = {save.path: save.text for move in moves for save in move.draft.later}
        return Files(self.author.files_with(moves) | later)

    def _plan(self, files: Files) -> bool:
        """Return whether they are valid. A plan that a busy server kept waiting is made again."""
        for overdue in self._polls():
            entries = self.site.plan(files)
            if overdue or not any(entry["reason"] == "Timeout" for entry in entries or ()):
                break
        self._planned = entries or ()
        self.checker.planned(self._planned)
        self._note_entries("plan", self._planned)
        return entries is not None

    def _plan_valid(self, files: Files) -> None:
        if not self._plan(files):
            self._give_up([(Finding.STUCK, "plan calls valid manifests invalid")])

    def _save(self, final: Files, moves: Sequence[Move]) -> None:
        for move in moves:
            self._note(f"{move.part.tag}: {move.name}")
            for each in fields(Expected):
                keys = getattr(move.draft.expected, each.name)
                getattr(self.checker.expected, each.name).update(keys)
            for act in move.draft.by_hand:
                act()
        later = [save for move in moves for save in move.draft.later]
        self._saved_at = time.monotonic()
        self.checker.saving(self.author.wanted(final), self._saved_at)
        self.site.save(self.author.files_with(moves) if later else final, later)

    def _converge(self) -> None:
        """Wait until all is as the files ask, and approve what undoing a mistake needs."""
        approved: Sequence[Entry] = ()
        for overdue in self._polls():
            entries = self._rest(approved)
            left = list(self.checker.unconverged(entries))
            if not left:
                return
            if overdue:
                self._give_up(left)
            held = self._held(entries)
            if self._unlisted(held):  # an operator may have made more since the plan
                self._plan_valid(self.author.files)
            approved = self._approve(held)

    def _rest(self, approved: Sequence[Entry] = ()) -> Sequence[Entry]:
        """Wait until the daemon has done all that it will do, and what it calls Synced is true.

        It may not have seen an edit by hand yet, so only what stays untrue counts.
        """
        for overdue in self._polls():
            self._glance()
            if not ((compared := self.site.has_compared()) or overdue):
                continue
            report = self.site.report()
            entries = report["resources"]
            left = list(self._under_way(entries, approved))
            if not (compared and report["manifests"]["valid"]):
                left.append((Finding.STUCK, f"the edit is not enforced: {report['manifests']}"))
            if overdue or not left:
                self.read()
                left += self.checker.untrue(entries)
                left += ((Finding.STUCK, f"{p.tag} is busy") for p in self.parts if not p.tend())
            if not left and self.site.report()["resources"] == entries:
                return entries
            if overdue and left:
                self._give_up(left)
        raise AssertionError

    def _glance(self) -> None:
        """Read once in the second half of the grace, to find whatever did not wait for it."""
        grace = self.site.pace.grace
        if self._read_at < self._saved_at + grace / 2 < time.monotonic() < self._saved_at + grace:
            self.read()

    def _under_way(self, entries: Sequence[Entry], approved: Sequence[Entry]) -> Iterator[Problem]:
        answered = {_hold_of(entry) for entry in approved}
        for entry in entries:
            if entry["reason"] in _UNDER_WAY and entry["status"] != "Synced":
                yield Finding.STUCK, describe(entry)
            elif entry["status"] == "Held" and _hold_of(entry) in answered:
                yield Finding.STUCK, f"though it was approved, {describe(entry)}"
        awaited = self.checker.wanted.keys() & {entry["address"] for entry in self._planned}
        for address in awaited - {entry["address"] for entry in entries}:
            yield Finding.STUCK, f"{address} is in the plan, and unknown to the daemon"

    def _held(self, entries: Sequence[Entry]) -> list[Entry]:
        """Return the holds, and report those of parts that had no harmful mistake."""
        self._note_entries("at rest", entries)
        held = [entry for entry in entries if entry["status"] == "Held"]
        harmed = [m.part.tag for m in self._moves if m.edit.mistake and not m.edit.harmless]
        unharmed = [entry for entry in held if not _is_of(entry, harmed)]
        for problem in self.checker.needless(unharmed, held, time.monotonic()):
            self._report(*problem)
        return held

    def _approve(self, held: Sequence[Entry]) -> Sequence[Entry]:
        """Approve only what the last plan listed, since another hold may be about to lift."""
        unlisted = self._unlisted(held)
        held = [entry for entry in held if entry["address"] not in unlisted]
        approved = self.site.approve(held) if held else []
        self.checker.approved(approved)
        self._note_entries("approved", approved)
        for reason in {entry["reason"] for entry in approved}:
            self.journal.chores[f"approved: {reason}"] += 1
        return approved

    def _unlisted(self, held: Sequence[Entry]) -> set[str]:
        """Return the addresses whose holds would destroy more than the last plan listed."""
        listed = {key for entry in self._planned for key in losses_of(entry)}
        listed |= self.checker.expected.by_hand
        return {entry["address"] for entry in held if not losses_of(entry) <= listed}

    def read(self) -> None:
        """Show the checker all that the backends hold now."""
        places = [self.site.ground.cluster, *(each for p in self.parts for each in p.places)]
        standing = {key: live for place in places for key, live in place.read().items()}
        self._read_at = time.monotonic()
        self.checker.see(standing, self._read_at)

    def _polls(self) -> Iterator[bool]:
        """Yield, at the pace of polling, whether patience has run out."""
        deadline = time.monotonic() + self.patience
        while True:
            if self.stopping:
                raise Stuck
            if not self.site.daemon.running:
                self._give_up([(Finding.CRASH, "the daemon ended by itself")])
            yield time.monotonic() > deadline
            time.sleep(self.site.pace.poll)

    def _give_up(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self._report(*problem)
        raise Stuck

    def _report(self, finding: Finding, text: str) -> None:
        causes = "; ".join(move.name for move in self._moves if move.part.tag in text)
        self.journal.report(finding, f"[{causes or 'no edit of its own'}] {self.site.name}: {text}")

    def _note(self, text: str) -> None:
        self.journal.note(f"{self.site.name}: {text}")

    def _note_entries(self, heading: str, entries: Iterable[Entry]) -> None:
        """Note one line for all entries that are alike."""
        alike = defaultdict(list)
        for entry in entries:
            if entry["status"] != "Synced":
                alike[itemgetter("backend", "status", "reason", "action")(entry)].append(entry)
        for first, *others in alike.values():
            more = f" (and {len(others)} more)" if others else ""
            losses = sorted(key.id for entry in (first, *others) for key in losses_of(entry))
            action = " ".join((first["action"], *losses))
            self._note(f"  {heading}: {describe(first)}{more} [{action}]")


def _hold_of(entry: Entry) -> tuple[object, ...]:
    return entry["address"], entry["id"], entry["reason"], frozenset(losses_of(entry))


def _is_of(entry: Entry, tags: Collection[str]) -> bool:
    return any(tag in entry["address"] for tag in tags)

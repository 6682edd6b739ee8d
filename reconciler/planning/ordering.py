"""Dependencies are written first and deleted last; an old object goes once its heir is Synced."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from reconciler.model.address import Address, whole_of
from reconciler.model.desired import Declared
from reconciler.model.state import Ref, Row
from reconciler.model.status import Action, Status
from reconciler.planning.entries import WAITING
from reconciler.planning.verdict import Situation, Verdict


class Ordering:
    def __init__(self, verdicts: Sequence[Verdict], at: Situation) -> None:
        self._verdicts, self._at = verdicts, at
        self._causes: dict[Address, str] = {}

    def after_dependencies(self, verdict: Verdict) -> Verdict:
        resource, entry = verdict.sighting.pair.resource, verdict.entry
        if not isinstance(resource, Declared) or entry is None:
            return verdict
        # What the backend calls invalid now may be valid once the dependency is there.
        if not (verdict.steps or entry.status is Status.FAILED):
            return verdict
        around = self._at.around
        established = verdict.row is not None and verdict.row.seen
        for dependency in resource.depends_on:
            excused = established and around.standing(dependency).was_synced
            if not excused and (cause := self._cause(dependency)):
                return _pending(verdict, dependency, cause)
        for key in resource.target.needs:
            container = around.declared_at((verdict.sighting.pair.scope, key))
            if container and container != resource.address and not self._exists(container):
                return _pending(verdict, container, self._cause(container) or "is not there yet")
        return verdict

    def after_dependants(self, verdict: Verdict) -> Verdict:
        row, entry = verdict.row, verdict.entry
        if not verdict.steps or row is None or entry is None or not entry.retired:
            return verdict
        successor = self._at.around.successor(row)
        if successor and (cause := self._cause(successor)):
            message = f"it goes once its replacement is Synced: {successor} {cause}"
            return verdict.waiting("WaitingForReplacement", message, awaits=(successor,))
        if claimant := self._at.around.claimant(row):
            message = f"it may have moved to {claimant}, which has not been checked yet"
            return verdict.waiting("WaitingForReplacement", message, awaits=(claimant,))
        member = row.parent not in ("", whole_of(row.address))
        if member and (bundle := self._at.around.unrendered()):
            message = f"it may have moved to {bundle}, whose members are not known for now"
            return verdict.waiting("WaitingForBundle", message, awaits=(bundle,))
        if entry.action is Action.DELETE and (user := self._user_of(row)):
            message = f"it goes after {user}, which depends on it"
            return verdict.waiting("WaitingForDependants", message, awaits=(user,))
        return verdict

    def _cause(self, address: Address) -> str:
        """Why it is not Synced, before this pass or in it."""
        if address not in self._causes:
            standing = self._at.around.standing(address)
            causes = (self._cause_in_pass(member) for member in standing.members)
            self._causes[address] = next(filter(None, causes), standing.cause)
        return self._causes[address]

    def _cause_in_pass(self, address: Address) -> str:
        verdict = self._by_address.get(address)
        if verdict is None or verdict.entry is None:
            return ""
        if verdict.entry.status is not Status.SYNCED:
            return f"is {verdict.entry.status}"
        previous = self._at.around.entry(address)
        return "" if previous and previous.outputs == verdict.entry.outputs else "has new outputs"

    def _exists(self, address: Address) -> bool:
        verdict = self._by_address.get(address)
        if verdict is None or verdict.entry is None:
            return self._at.around.standing(address).exists
        return verdict.entry.observed == "present" and verdict.entry.status is not Status.PENDING

    def _user_of(self, row: Row) -> Address | None:
        for user in self._users.get(row.ref, ()):
            # Rows from different revisions can use one another in a ring, which would never go.
            if user.doomed_since is None or not self._is_used_by(user, row):
                return user.address
        return self._needs.get(row.ref)

    def _is_used_by(self, used: Row, user: Row) -> bool:
        seen, queue = {used.ref}, [used.ref]
        while queue:
            for row in self._users.get(queue.pop(), ()):
                if row.ref == user.ref:
                    return True
                if row.ref not in seen:
                    seen.add(row.ref)
                    queue.append(row.ref)
        return False

    @cached_property
    def _by_address(self) -> dict[Address, Verdict]:
        return {v.entry.address: v for v in self._verdicts if v.entry and not v.entry.retired}

    @cached_property
    def _needs(self) -> dict[Ref, Address]:
        return dict(self._at.around.all_needs())

    @cached_property
    def _users(self) -> dict[Ref, list[Row]]:
        rows: dict[Ref, Row | None] = {r.ref: r for r in self._at.around.all_rows() if r.uses}
        for verdict in self._verdicts:
            if row := verdict.row or verdict.sighting.pair.row:
                rows[row.ref] = verdict.row
        users: dict[Ref, list[Row]] = defaultdict(list)
        for row in rows.values():
            # A row that only watches for a late write must not keep its dependencies for minutes.
            if row and (row.seen or row.doomed_since is None):
                for ref in row.uses:
                    users[ref].append(row)
        return users


def _pending(verdict: Verdict, dependency: Address, cause: str) -> Verdict:
    message = f"waits for {dependency}, which {cause}"
    return verdict.waiting(WAITING, message, Status.PENDING, awaits=(dependency,))

"""What became of each revision of the manifests. These are stored, so a default never changes."""

from reconciler.model.address import Address
from reconciler.model.clock import Instant
from reconciler.model.commit import Ancestry, Commit
from reconciler.model.history import MANIFESTS, Event
from reconciler.model.lifecycle import LastGuards
from reconciler.model.value import Value, field, replace


class ManifestsState(Value):
    """What the last process to act for this owner made of its manifests."""

    valid: bool = True
    revision: str = ""
    """What is being enforced: a commit id or a digest. Empty while nothing is."""
    problems: tuple[str, ...] = ()
    author: str = ""
    """Of the revision's commit, and so is `subject`."""
    subject: str = ""
    rejected: Commit | None = None
    """The newest commit, if none of it is enforced."""
    unfetched: tuple[str, ...] = ()
    """Those of `problems` that say why the newest commit could not be had."""
    kept: tuple[str, ...] = ()
    """The files of broken units that are enforced as they last were."""
    answered: str = ""
    """The last request to fetch that the remote has answered since it was made."""

    @property
    def commit(self) -> Commit:
        return Commit(self.revision, self.author, self.subject)

    @property
    def faults(self) -> tuple[str, ...]:
        """The problems that lie in the manifests themselves."""
        return tuple(each for each in self.problems if each not in self.unfetched)

    def events_since(self, before: "ManifestsState", now: float) -> list[Event]:
        news: list[tuple[Commit, str, str]] = []
        if self.unfetched != before.unfetched:
            name = "fetch failed" if self.unfetched else "fetched"
            news.append((self.commit, name, "; ".join(self.unfetched)))
        if self.revision and self.revision != before.revision:
            news.append((self.commit, "applied", f"revision {self.revision}"))
        if self.faults and (self.faults, self.rejected) != (before.faults, before.rejected):
            news.append((self.rejected or self.commit, "rejected", self.faults[0]))
        return [about(commit, name, message, now) for commit, name, message in news]


class Deployment(Value):
    """One revision that the daemon met, and what it takes to tell whether it is live."""

    number: int
    at: Instant
    commit: Commit
    ancestry: Ancestry = field(default_factory=Ancestry)
    enforced: bool = True
    problems: tuple[str, ...] = ()
    """Why it is rejected, as a whole or in a unit that it touched."""
    broken: tuple[str, ...] = ()
    """The digest of each unit that is broken, by it or before it."""
    checked: bool = False
    """Every backend has been compared with it, so the statuses speak of it."""
    changed: tuple[Address, ...] | None = ()
    """Once it is checked, the resources and groups that it changed. None is all of them."""
    behind: tuple[Address, ...] = ()
    """Once it is checked, those that use outputs which may yet change, or just have."""
    outcome: str = ""
    """`live`, `failed` or `rejected`, as last announced. Once it is live, it stays so."""
    guards: LastGuards = field(default_factory=LastGuards)

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.commit.id, *self.ancestry.skipped)


def about(commit: Commit, event: str, message: str, now: float) -> Event:
    bare = Event(now, MANIFESTS, "", event, message)
    return replace(bare, revision=commit.id, author=commit.author, subject=commit.subject)

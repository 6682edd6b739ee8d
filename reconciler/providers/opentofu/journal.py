"""What an apply stores while it runs, so that the next process can finish after a kill.

tofu saves its state only now and then, and prints each create as it ends. So the ids are stored as
they are printed, in the memos of the instances' rows.
"""

import json
import os
import pwd
import re
import socket
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from reconciler.model.errors import StoreError
from reconciler.model.value import Value
from reconciler.providers import BackendError, Context
from reconciler.providers.opentofu.formats import Event
from reconciler.providers.opentofu.masking import Masker
from reconciler.providers.opentofu.survey import STATE, Instance

# In an instance's memo: the action of a create that the state may lack, and the id it printed.
ATTEMPT, MADE = "attempt", "made"
SETTLED = {ATTEMPT: "", MADE: ""}
# In the memo of a root's state: when, and as whom, our programs took locks that may still stand.
LOCKS = "locks"

_BEAT_SECONDS = 0.25
_MOST_CLAIMS = 20
_LOCK_INFO = re.compile(
    r"Lock Info:\s+ID: +(?P<id>\S+)\n.*?Who: +(?P<who>[^\n]*)\n.*?"
    r"Created: +(?P<created>[\d-]+ [\d:.]+) \+0000",
    re.DOTALL,
)

Claim = tuple[str, float, float]


class Lock(Value):
    """A lock that stands in tofu's way, as tofu describes it."""

    id: str
    who: str
    created: float


def lock_in(complaint: str) -> Lock | None:
    if not (found := _LOCK_INFO.search(complaint)):
        return None
    created = datetime.fromisoformat(f"{found['created']}+00:00").timestamp()
    return Lock(found["id"], found["who"], created)


class Journal:
    """That of one apply. tofu never prints its lock's id, so a lock is told by who and when."""

    def __init__(
        self, root: str, context: Context, state_memo: Mapping[str, str], masker: Masker
    ) -> None:
        self._root, self._context, self._masker = root, context, masker
        self._claims: list[Claim] = json.loads(state_memo.get(LOCKS) or "[]")[-_MOST_CLAIMS:]
        self._creates: Mapping[str, Instance] = {}
        self._locking = False
        self._unstored: dict[str, Mapping[str, str]] = {}

    def is_ours(self, lock: Lock) -> bool:
        return any(who == lock.who and a <= lock.created <= b for who, a, b in self._claims)

    async def launching(self, changes: Iterable[Instance] = ()) -> None:
        """Call before a command that locks the state. It raises unless that is on record."""
        self._creates = {each.address: each for each in changes if each.creates}
        # Its lock is taken within moments, and the claim is extended until it is.
        now, self._locking = time.time(), True
        self._claims.append((_who(), now, now))
        self._extend_claim()
        for each in self._creates.values():
            self._unstored[each.name] = {ATTEMPT: each.action.value, MADE: ""}
        if error := await self._store():
            await self.ended((), locked=True, unlocked=False)
            raise BackendError("NotApplied", str(error), sent=False)

    async def follow(self, events: Sequence[Event]) -> None:
        """Call often while the command runs, with what it has printed since the last call."""
        if self._locking and any(each.type != "version" for each in events):
            self._locking = False
            self._extend_claim(0)
        elif self._locking and time.time() > self._claims[-1][2] - _BEAT_SECONDS:
            self._extend_claim()
        for event in events:
            instance = self._creates.get(event.address)
            if instance and (made := _made_by(event, instance)) and self._masker.is_public(made):
                self._unstored[instance.name] = {MADE: made}
        await self._store()

    async def ended(self, events: Sequence[Event], *, locked: bool, unlocked: bool) -> None:
        """Call if it has ended by itself: `locked` out, or having `unlocked` the state or not."""
        self._locking = False
        self._claims = self._claims[:-1] if locked else [] if unlocked else self._claims
        self._unstored[STATE] = {LOCKS: json.dumps(self._claims) if self._claims else ""}
        begun = {each.address for each in events if each.type == "apply_start"}
        self._unstored |= {i.name: SETTLED for a, i in self._creates.items() if a not in begun}
        await self._store()

    async def disown_locks(self) -> None:
        """Call when the lock is another's. Then none of ours stands."""
        if self._claims:
            self._claims, self._unstored[STATE] = [], {LOCKS: ""}
            await self._store()

    def _extend_claim(self, ahead: float = 2 * _BEAT_SECONDS) -> None:
        who, began, _ = self._claims[-1]
        self._claims[-1] = (who, began, time.time() + ahead)
        self._unstored[STATE] = {LOCKS: json.dumps(self._claims)}

    async def _store(self) -> StoreError | None:
        """What the database refuses goes with the engine's next commit, and tofu goes on."""
        if self._unstored:
            memos = {f"{self._root}/{name}": memo for name, memo in self._unstored.items()}
            try:
                await self._context.remember("", memos)
            except StoreError as error:
                return error
            self._unstored = {}
        return None


def _made_by(event: Event, instance: Instance) -> str:
    """Return the id of the object that the event reports as created, if that may be stored."""
    created = event.type == "apply_complete" and event.hook.get("action") == "create"
    is_id = event.hook.get("id_key") == "id"
    return str(event.hook.get("id_value", "")) if created and is_id and instance.importable else ""


def _who() -> str:
    """As tofu names the holder of a lock."""
    user = ""
    with suppress(KeyError):  # a container's user may have no name
        user = pwd.getpwuid(os.getuid()).pw_name
    return f"{user or os.environ.get('USER', '')}@{socket.gethostname()}"

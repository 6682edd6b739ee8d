"""The commands that lock the state. Each is journalled, and waits for a lock that is another's."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import anyio

from reconciler.providers import Action, BackendError, InDoubt, Outcome, Outdated, Refused
from reconciler.providers.opentofu.formats import events_in
from reconciler.providers.opentofu.journal import Journal, lock_in
from reconciler.providers.opentofu.outcomes import after_failure, done, with_dropped
from reconciler.providers.opentofu.reading import Saved
from reconciler.providers.opentofu.survey import Instance
from reconciler.providers.opentofu.tofu import Tofu, complaint
from reconciler.providers.support.programs import Finished

_LOCKED = "StateLocked"
# tofu's own waiting is not used: a lock is told to be ours by when it was asked for.
_LOCK_SECONDS, _LOCK_RETRY_SECONDS = 60, 3
_NOT_LOCKED, _NOT_UNLOCKED = "Error acquiring the state lock", "Error releasing the state lock"


class Writer:
    def __init__(
        self,
        tofu: Tofu,
        journal: Journal,
        fence: Callable[[], None],
        stop: anyio.Event,
        clean: Callable[[str], str],
    ) -> None:
        """`stop` interrupts tofu, and `clean` makes its words fit to be shown."""
        self._tofu, self._journal, self._fence = tofu, journal, fence
        self._stop, self._clean = stop, clean

    async def apply(self, saved: Saved, changes: Sequence[Instance]) -> Mapping[str, Outcome]:
        """Apply the saved plan. Once that has the lock, no failure proves that nothing landed."""
        tofu, names = self._tofu, [each.name for each in changes]
        try:
            command = ("apply", "-json", *tofu.early_vars, str(tofu.saved))
            finished = await self._locking(*command, changes=changes)
        except BackendError as error:
            refused = Refused(error.reason, self._clean(str(error)), transient=True)
            return dict.fromkeys(names, refused)
        if not finished.code:
            return {each.name: done(each) for each in changes}
        events = events_in(finished.stdout)
        try:
            if unsaved := tofu.take_unsaved_state():
                await self._push(unsaved)
            gone = {each.address for each in changes if each.gone and each.action is Action.CREATE}
            places = {each.place for each in saved.plan.resource_changes if each.address in gone}
            if places and (mended := with_dropped(saved.state, await tofu.pull(), places)):
                await self._push(mended)
            if finished.code != 1:
                raise BackendError("ApplyFailed", complaint(finished, events))
        except BackendError as error:
            return dict.fromkeys(names, InDoubt(self._clean(str(error)), reason=error.reason))
        return {
            each.name: after_failure(
                each, events, self._clean(complaint(finished, events, each.address))
            )
            for each in changes
        }

    async def forget(self, instances: Sequence[Instance]) -> Outcome:
        """Take objects that are gone out of the state, so that their successors can be imported."""
        addresses = (each.address for each in instances)
        command = ("state", "rm", "-no-color", *self._tofu.early_vars, *addresses)
        (await self._locking(*command)).output()
        return Outdated("what an earlier apply made is imported first")

    async def _push(self, state: bytes) -> None:
        """tofu refuses it unless its serial is above that of the stored state."""
        file = self._tofu.file("state", state)
        (await self._locking("state", "push", "-no-color", *self._tofu.early_vars, file)).output()

    async def _locking(self, *arguments: str | Path, changes: Sequence[Instance] = ()) -> Finished:
        """Run a command once it gets the lock. Raises only if it never did."""
        journal, deadline = self._journal, anyio.current_time() + _LOCK_SECONDS
        while not self._stop.is_set():
            await journal.launching(changes)
            finished = await self._run(*arguments, creates=any(each.creates for each in changes))
            events = events_in(finished.stdout)
            errors = "\n".join(
                [*(str(e.diagnostic) for e in events if e.diagnostic), finished.stderr]
            )
            locked = finished.code == 1 and _NOT_LOCKED in errors
            if finished.code in (0, 1):
                await journal.ended(events, locked=locked, unlocked=_NOT_UNLOCKED not in errors)
            if not locked:
                return finished
            lock = lock_in(errors)
            if lock and journal.is_ours(lock) and anyio.current_time() < deadline:
                unlock = ("force-unlock", "-force", "-no-color", *self._tofu.early_vars, lock.id)
                if not (await self._run(*unlock)).code:
                    continue
            elif lock and not journal.is_ours(lock):
                await journal.disown_locks()
            if anyio.current_time() >= deadline:
                raise BackendError(_LOCKED, complaint(finished, events))
            with anyio.move_on_after(_LOCK_RETRY_SECONDS):
                await self._stop.wait()
        raise BackendError("NotApplied", "reconciler is stopping")

    async def _run(self, *arguments: str | Path, creates: bool = False) -> Finished:
        return await self._tofu.write(
            *arguments,
            creates=creates,
            fence=self._fence,
            follow=self._journal.follow,
            stop=self._stop,
        )

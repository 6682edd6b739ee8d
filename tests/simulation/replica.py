"""One process that holds the lease: the daemon's parts, with a scheduler for its loops."""

import asyncio
import math
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from reconciler.engine.controller.controller_set import ControllerSet
from reconciler.engine.controller.drift import DriftDetector
from reconciler.engine.runtime import Mode, Runtime
from reconciler.engine.state.lease import Lease
from reconciler.model.clock import SteadyClock
from reconciler.model.errors import LeaseLostError, OutdatedStateError, StoreError
from reconciler.model.state import Edits, State
from reconciler.model.value import replace
from reconciler.store.database import Database
from reconciler.store.lease import Granted, Loaded, Role
from tests.simulation.scheduler import Activity, current, gate
from tests.simulation.violation import ViolationError

INTERVAL = 30
_MOST_PASSES = 200


class OutageError(StoreError):
    """Any other `StoreError`, such as a violated constraint, is a fault of the engine."""


class FaultyDatabase(Database):
    def __init__(self, url, clock):
        super().__init__(url, clock)
        self.down = False
        self.replies_to_lose = 0
        self.on_commit = lambda replica: None
        self.committed, self.changes = State(), 0
        """The sum of all commits, which spares reading the database after every move."""

    def now(self, connection):
        return self.clock.now()

    def note(self, edits):
        edits.apply_to(self.committed)
        self.changes += 1


async def _in_store(call, *args):
    replica = current.get().replica
    database = replica.database
    await gate()
    if database.down:
        raise OutageError("the database is down")
    try:
        result = call(*args)
    except StoreError as error:
        raise ViolationError("no commit breaks a constraint", str(error)) from None
    commits = bool(args) and isinstance(args[0], Edits)
    if commits:
        database.note(args[0])
        database.on_commit(replica)
    await gate()
    if commits and database.replies_to_lose:
        database.replies_to_lose -= 1
        raise OutageError("the connection closed after the commit")
    return result


@contextmanager
def store_behind_gates():
    with (
        patch("reconciler.engine.state.cache.in_store", _in_store),
        patch("reconciler.engine.state.lease.in_store", _in_store),
    ):
        yield


class Replica:
    def __init__(self, scheduler, database, policy, interval):
        self.database, self.interval = database, interval
        self.policy = replace(policy, unattended=bool(interval))
        self.lease = Lease(database, policy.owner)
        self.manifests = {}
        self.controllers = None
        self.activities = {}
        self.ended = False
        self._scheduler = scheduler
        self._loops = {}
        self._bug = None
        self._turn = self._passes = 0

    @property
    def cache(self):
        return self.controllers.runtime.cache

    def lead(self, revision):
        """Whether it won the lease."""

        async def start():
            granted = await self.lease.acquire(Role.COMMAND, Loaded(revision.digest, 0))
            if isinstance(granted, Granted):
                cache, clock = await self.lease.open_cache(), SteadyClock(self.database.clock)
                mode = Mode.RUN if self.interval else Mode.APPLY
                runtime = Runtime(revision, cache, self.policy, mode, clock, interval=self.interval)
                runtime.check_lease, runtime.valid_since = self.lease.check, clock.monotonic()
                self.controllers = ControllerSet(runtime)

        self.do(start)
        return self.controllers is not None

    def use(self, revision, manifests):
        self._finish("use")
        gone = self._loops.keys() - revision.backends.keys()
        self._scheduler.cancel([self._loops.pop(name) for name in gone])
        self.manifests = manifests
        self._begin(("use", ""), partial(self.controllers.use, revision))

    def hear_commands(self):
        self._finish("hear")
        self._begin(("hear", ""), partial(self.lease.hear_commands, self.cache))

    def follow_clock(self):
        """Whether it has moved its deadlines by the clock's step."""
        clock = self.controllers.runtime.clock
        for _ in range(2):
            if step := clock.step():
                self.do(partial(self.cache.follow_step, clock, step))
        return not clock.step()

    def sweep(self):
        self._finish("sweep")
        for controller in self.controllers:
            self._begin(("sweep", controller.name), DriftDetector(controller).resync)

    def work(self, gates=math.inf, stride=math.inf, stalled=None):
        """Until nothing is due. Turns are taken every `stride` gates. Gives the gates left.

        The pass of the backend that is `stalled` stays where it is, unless it is in a commit.
        """
        self._passes = 0
        while gates > 0 and not self.ended:
            self._start_loops()
            assert self._passes < _MOST_PASSES, "the engine spins without waiting for anything"
            locked = self.cache._lock.locked() or self.controllers.runtime.scope_lock.locked()
            names = [name for name in self.activities if locked or name != ("pass", stalled)]
            if not names:
                break
            self._turn += 1
            name = names[self._turn % len(names)]
            allowed = min(gates, stride)
            left = self._advance(name, allowed)
            if allowed < math.inf:
                gates -= allowed - left
        return gates

    def do(self, call):
        self._begin(("do", ""), call)
        self._finish("do")

    def kill(self):
        tasks = [activity.task for activity in self.activities.values()]
        if self.controllers:
            tasks += (each.task for each in self.controllers.runtime.running._writes.values())
        self._scheduler.cancel({*tasks, *self._loops.values()})
        self.activities, self._loops, self.ended = {}, {}, True

    def finish_passes(self):
        for activity in [each for name, each in self.activities.items() if name[0] == "pass"]:
            self._finish_one(activity)

    def _start_loops(self):
        """Each controller runs its own loop, in which every pass is an activity."""
        for controller in self.controllers:
            if controller.name not in self._loops:
                controller.step = partial(self._step, controller, controller.step)
                controller.sender.backoff._latency = lambda: self.interval
                self._loops[controller.name] = self._scheduler.create_task(controller.run())
        self._scheduler.settle()

    async def _step(self, controller, step):
        name, activity = ("pass", controller.name), Activity(self)
        activity.task, self.activities[name] = asyncio.current_task(), activity
        current.set(activity)
        try:
            await gate()
            activity.manifests, activity.saw_repointing = self.manifests, False
            self._passes += 1
            return await step()
        except (OutageError, LeaseLostError):
            raise
        except Exception as error:
            self._bug = error  # The loop would only log it.
            raise
        finally:
            self.activities.pop(name, None)

    def _finish(self, kind):
        while mine := [each for name, each in self.activities.items() if name[0] == kind]:
            self._finish_one(mine[0])

    def _finish_one(self, activity):
        while names := [name for name, each in self.activities.items() if each is activity]:
            self._advance(names[0], math.inf)
            # Still there, it waits for a lock.
            for name in list(self.activities) if activity in self.activities.values() else ():
                self._advance(name, 1)

    def _begin(self, name, call):
        if not self.ended:
            self.activities[name] = self._scheduler.begin(self, call)
            self._advance(name, 0)

    def _advance(self, name, gates):
        if name not in self.activities:
            return gates
        left = self._scheduler.advance(self.activities[name], gates)
        if self._bug:
            raise self._bug
        for each, activity in list(self.activities.items()):
            if activity.task.done() and self.activities.pop(each, None):
                self._note_end(each[0], activity.task.exception())
        for task in [task for task in self._loops.values() if task.done()][:1]:
            self._note_end("loop", task.exception())
        return left

    def _note_end(self, kind, error):
        fatal = kind in ("use", "loop") and isinstance(error, OutageError)
        if isinstance(error, LeaseLostError) or fatal:
            self.kill()
        elif error and not isinstance(error, OutageError | OutdatedStateError):
            raise error

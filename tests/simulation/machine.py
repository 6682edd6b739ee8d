"""The moves of users, operators, strangers and bad luck. After each, the engine works a while."""

import functools
import math
import random
import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from reconciler.engine.commands import operator
from reconciler.model.loss import MASS_COUNT
from reconciler.planning.ownership import SETTLE_SECONDS
from reconciler.providers import Mark
from tests.simulation import manifests as m
from tests.simulation.author import Author, nth
from tests.simulation.recovery import Operator
from tests.simulation.referee import HERD, Referee, marked
from tests.simulation.replica import INTERVAL
from tests.simulation.violation import require

_SPARES = {"east": "north", "west": "south"}

one_of = st.sampled_from
picks = st.integers(0, 11)
backends = one_of(["east", "west"])
labels = one_of("abcd")
# How many gates the engine passes after a move, after how many its activities take turns, and
# which backend is slow.
paces = one_of(
    [(math.inf, math.inf)] * 6
    + [(math.inf, 1), (math.inf, 3), (0, 1), (0, 1)]
    + [(math.inf, math.inf, stalled) for stalled in ("east", "west", "east", "west")]
    + [(gates, stride) for gates in (2, 5, 7, 9, 12, 16) for stride in (2, math.inf)]
)
mishaps = one_of(
    [("reply lost", 0), ("request lost", 0), ("refused", 0), ("task", 0), ("lingers", 0)]
    + [("late", delay) for delay in (3, 90, SETTLE_SECONDS - 1)]
)
perhaps_mishaps = st.none() | mishaps
edits = one_of(
    [{"value": value} for value in ("1", "2", "invalid")]
    + [{"image": "old"}, {"image": "new"}, {"size": "small"}, {"size": "large"}]
    + [{"backend": "east"}, {"backend": "west"}, {"name": "x"}, {"name": "y"}]
    + [{"lifecycle": each} for each in ({}, {"onRemove": "keep"}, {"onRemove": "delete"})]
)
shapes = one_of(
    [{"type": "A"}, {"type": "CNAME"}, {"type": "TXT"}]
    + [{"parts": parts} for parts in ([], ["p"], ["p", "q"])]
)


def move(**strategies):
    def decorate(method):
        @functools.wraps(method)
        def play(self, pace, **arguments):
            type(self).steps += 1
            self.it.pass_time(0.1)
            method(self, **arguments)
            self.it.work(*pace)
            self.referee.check()

        del play.__wrapped__
        return rule(pace=paces, **strategies)(play)

    return decorate


class Simulation(RuleBasedStateMachine):
    installation = None
    steps = 0

    def __init__(self):
        super().__init__()
        random.seed(0)
        self.it = self.installation
        self.it.reset()
        self.referee = Referee(self.it)
        self.backup = None
        self.author = Author(self.it, self.referee)
        self.operator = Operator(self.it, self.referee, self.author)

    @initialize(grace=one_of([0, 60]), backend=backends)
    def begin(self, grace, backend):
        self.it.grace(grace)
        self.it.given(m.record("a", name="x", backend=backend), m.machine("a", backend=backend))

    # Users.

    @move(label=labels, backend=backends, name=one_of(["x", "y", "vault"]), mishap=perhaps_mishaps)
    def add_record(self, label, backend, name, mishap):
        self.author.put(m.record(label, name=name, backend=backend), mishap)

    @move(label=labels, backend=backends, name=one_of(["", "", "x", "y"]), mishap=perhaps_mishaps)
    def add_machine(self, label, backend, name, mishap):
        self.author.put(m.machine(label, name=name, backend=backend), mishap)

    @move(
        label=one_of("ab"),
        members=one_of(["k", "kl", "klx", "lk", "n", "nl"]),
        broken=one_of([False, False, True]),
    )
    def add_bundle(self, label, members, broken):
        self.author.put(m.bundle(label, *members, value="unrenderable" if broken else "1"))

    @move(pick=picks, fields=edits, mishap=perhaps_mishaps)
    def edit(self, pick, fields, mishap):
        if document := self.author.document(pick):
            self.author.put(m.edited(document, **fields), mishap)

    @move(pick=picks, fields=shapes, mishap=perhaps_mishaps)
    def reshape(self, pick, fields, mishap):
        if document := self.author.document(pick, "Record"):
            self.author.put(m.edited(document, **fields), mishap)

    @move(pick=picks, other=picks, by_output=st.booleans())
    def depend(self, pick, other, by_output):
        if document := self.author.document(pick):
            source = m.address_of(self.author.document(other))
            by_output &= "Bundle" not in source and "Bundle" not in document["kind"]
            fields = {"value": m.output(source)} if by_output else {"dependsOn": [source]}
            self.author.put(m.edited(document, **fields))

    @move(pick=picks, label=labels, alias=st.booleans(), mishap=perhaps_mishaps)
    def rename(self, pick, label, alias, mishap):
        if old := self.author.document(pick):
            new = old | {"name": label, "aliases": [old["name"]] * alias}
            self.author.befall(new, mishap)
            self.author.declare(
                self.author.without(old, heir=m.address_of(new)) | {m.address_of(new): new}
            )

    @move(pick=picks, aliases=st.lists(labels, max_size=2, unique=True))
    def alias(self, pick, aliases):
        if document := self.author.document(pick, "Machine"):
            self.author.put(m.edited(document, aliases=aliases))

    @move(pick=picks, label=labels)
    def rename_and_alias_late(self, pick, label):
        old = self.author.document(pick, "Machine")
        if old and f"Machine/{label}" not in self.it.manifests:
            new = old | {"name": label, "aliases": []}
            self.author.declare(self.author.without(old) | {m.address_of(new): new})
            self.it.work()
            self.referee.check()
            self.author.put(m.edited(new, aliases=[old["name"]]))

    @move(pick=picks, mishap=perhaps_mishaps)
    def remove(self, pick, mishap):
        if document := self.author.document(pick):
            self.author.befall(document, mishap)
            self.author.declare(self.author.without(document))

    @move(backend=backends)
    def add_or_remove_many(self, backend):
        herd = [m.record(f"{HERD}{n}", backend=backend) for n in range(MASS_COUNT + 2)]
        rest = {a: each for a, each in self.it.manifests.items() if HERD not in a}
        had = len(rest) < len(self.it.manifests)
        self.author.declare(rest if had else rest | {m.address_of(each): each for each in herd})

    @move(backend=backends, piece=one_of([4, 6]))
    def remove_many_piecemeal(self, backend, piece):
        herd = [m.record(f"{HERD}{n}", backend=backend) for n in range(MASS_COUNT + 2)]
        rest = {a: each for a, each in self.it.manifests.items() if HERD not in a}
        for start in range(0, len(herd) + 1, piece):
            self.author.declare(rest | {m.address_of(each): each for each in herd[start:]})
            self.it.work()
            self.it.pass_time(3)
            self.referee.check()

    # Operators.

    @move(pick=picks)
    def release_and_restore(self, pick):
        if document := self.author.document(pick):
            self.backup = None
            self._back_up_or_restore()
            kept = m.edited(document, lifecycle={"onRemove": "keep"})
            for edit in (
                self.author.put,
                lambda each: self.author.declare(self.author.without(each)),
            ):
                edit(kept)
                self.it.work()
                self.referee.check()
            self._back_up_or_restore()

    @move()
    def back_up_or_restore(self):
        self._back_up_or_restore()

    def _back_up_or_restore(self):
        it, backup = self.it, self.backup
        # As in `repoint`: a place that the backup lacks would pass for a copy of one that it has.
        known = backup and {scope.identity for scope in backup[0].scopes.values()}
        lacking = known and any(place.identity not in known for place in it.world.routes.values())
        if backup is None or backup[1] != it.world.routes or lacking or it.database.down:
            self.backup = (it.backup(), dict(it.world.routes))
            return
        it.restore(backup[0])
        self.backup = None
        for place in it.world.places.values():
            self.referee.excuse(place)
            for key, thing in place.things.items():
                # The engine is made to believe that it never let go of these.
                thing.was_ours |= self.referee.still_claims(place, key)

    @move(pick=picks, everything=st.booleans())
    def approve(self, pick, everything):
        held = operator.held(self.referee.state, ())
        self.operator.approve(held if everything else held[pick % 3 :: 3])

    @move(seconds=one_of([0, 45]))
    def pause_or_resume(self, seconds):
        if seconds:
            self.it.command(operator.pause, (), seconds)
        else:
            self.it.command(operator.resume, ())

    @move()
    def accept(self):
        self.operator.accept()

    # Strangers.

    @move(backend=backends, pick=picks, how=one_of(["value", "image", "mark", "delete", "theft"]))
    def drift(self, backend, pick, how):
        place = self.it.world.routes[backend]
        if key := nth(place.things, pick):
            thing = place.things[key]
            self.referee.anchors.clear()
            if how == "delete":
                del place.things[key]
            elif how in ("mark", "theft"):
                thief = Mark("them") if how == "theft" else None
                # A theft that was never recorded, once its mark is erased, leaves no trace.
                was_ours = thing.was_ours or self.referee.still_claims(place, key)
                thing.change(mark=thief, was_ours=was_ours and not thief)
            elif not thing.family.startswith(HERD):
                thing.change(fields=thing.fields | {how: "drifted"})
            self._sweep()

    @move(backend=backends)
    def wipe(self, backend):
        self.it.world.routes[backend].things.clear()
        self._sweep()

    @move(pick=picks, owner=one_of([None, "them"]), identical=st.booleans())
    def create_on_our_key(self, pick, owner, identical):
        if document := self.author.document(pick):
            place, target = self.it.world.routes[document["backend"]], m.targets(document)[0]
            key = target.key or f"m-stranger-{pick}"
            for other in [key, *place.obstacles(key, target.family)]:
                place.things.pop(other, None)
            fields = target.fields if identical else target.fields | {"value": "theirs"}
            place.plant(key, fields, owner and Mark(owner), target.family)

    # Bad luck.

    @move(seconds=one_of([1, 5, INTERVAL, 70, SETTLE_SECONDS + 1]), sweep=st.booleans())
    def wait(self, seconds, sweep):
        self.it.pass_time(seconds)
        if sweep:
            self._sweep()

    @move(seconds=one_of([-3600, -30, 30, 3600]))
    def step_clock(self, seconds):
        it = self.it
        if seconds < 0 or (it.running and not (it.database.down or it.database.replies_to_lose)):
            in_step = it.running and not it.leader.controllers.runtime.clock.step()
            left = self._pauses_left()
            if it.step_clock(seconds) and in_step:
                require(self._pauses_left() == left, "a pause keeps its length", left)
            self.backup = self.backup if seconds < 0 else None

    @move(backend=backends, mishap=mishaps)
    def spoil_next_write(self, backend, mishap):
        self.it.world.routes[backend].mishaps.append(mishap)

    @move(backend=backends, reachable=one_of([False, True, True]))
    def partition(self, backend, reachable):
        self.it.world.routes[backend].reachable = reachable
        self._sweep()

    @move(backend=backends, pick=picks)
    def hide(self, backend, pick):
        place = self.it.world.routes[backend]
        place.hidden = set(list(place.things)[pick % 3 :: 2])

    @move(backend=backends)
    def repoint(self, backend):
        it, world = self.it, self.it.world
        # Two changes between the same two looks are beyond any client.
        if it.running and any(each.saw_repointing for each in it.leader.activities.values()):
            it.leader.finish_passes()
        for activity in it.leader.activities.values() if it.running else ():
            activity.saw_repointing = True
        home = world.routes[backend].identity == backend
        world.routes[backend] = world.places[_SPARES[backend] if home else backend]
        self.referee.drop_anchors()
        # With objects of ours in it, a place that is not on record would pass for a restored copy.
        if (place := world.routes[backend]) not in map(
            self.referee.place_of, self.referee.state.scopes
        ):
            place.things, place.in_flight, place.tasks = {}, [], {}
        self._sweep()

    @move(how=one_of(["down", "up", "up", "reply lost"]))
    def fail_database(self, how):
        self.it.database.down = how == "down"
        self.it.database.replies_to_lose = int(how == "reply lost")

    @move()
    def lose_database(self):
        self._lose_database()

    @move()
    def crash(self):
        self.it.crash()

    @move(pick=picks, gates=st.integers(0, 16), briefly=st.booleans())
    def freeze(self, pick, gates, briefly):
        if document := self.author.document(pick):
            self.author.put(m.edited(document, value=str(gates)))
        self.it.work(gates)
        self.it.freeze()
        if briefly:
            self.it.start()
            self._thaw(math.inf)

    @move(gates=one_of([3, math.inf]))
    def thaw(self, gates):
        self._thaw(gates)

    def _thaw(self, gates):
        for stale in self.it.frozen:
            if not stale.activities:
                stale.sweep()
            stale.work(gates)

    # Peace.

    @move(then=one_of(["go on", "go on", "lose the database", "destroy"]))
    def stop_faults(self, then):
        self.operator.settle()
        if then == "destroy":
            self.operator.destroy()
        elif then == "lose the database" and not self._strays():
            sent = len(self.it.world.sent)
            self._lose_database()
            self.it.crash()
            self.it.work()
            self.referee.converged()
            require(len(self.it.world.sent) == sent, "marks rebuild state", self.it.world.sent)

    def teardown(self):
        if sys.exception() is None:
            self.operator.settle()

    # What moves share.

    def _pauses_left(self):
        now = self.it.clock.now()
        return [round(each.until - now, 2) for each in self.it.state.pauses if each.until > now + 1]

    def _sweep(self):
        if self.it.running:
            self.it.leader.sweep()

    def _lose_database(self):
        self.it.lose_database()
        self.referee.unfenced.add(self.it.leader)
        for place in self.it.world.places.values():
            self.referee.excuse(place)

    def _strays(self):
        things = (t for place in self.it.world.places.values() for t in place.things.values())
        return any(marked(thing) and thing.excused for thing in things)

"""The moves of users, operators, strangers and bad luck. After each, the engine works a while."""

import functools
import math
import random
import sys

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from reconciler.engine import operations
from reconciler.model.errors import ManifestError
from reconciler.model.status import Status
from reconciler.planning.guards import MASS_COUNT
from reconciler.planning.report import REPLACED, UNDECLARED, entries_of
from reconciler.planning.verdict import SETTLE_SECONDS
from reconciler.providers import Mark
from tests.simulation import manifests as m
from tests.simulation.referee import HERD, Referee, marked, require
from tests.simulation.replica import INTERVAL

_SPARES = {"east": "north", "west": "south"}
_MOST_ROUNDS = 150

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


def _pick(items, index):
    items = list(items)
    return items[index % len(items)] if items else None


class Simulation(RuleBasedStateMachine):
    installation = None
    steps = 0

    def __init__(self):
        super().__init__()
        random.seed(0)
        self.it = self.installation
        self.it.reset()
        self.referee = Referee(self.it)

    @property
    def state(self):
        return self.it.database.committed

    @initialize(grace=one_of([0, 60]), backend=backends)
    def begin(self, grace, backend):
        self.it.grace(grace)
        self.it.given(m.record("a", name="x", backend=backend), m.machine("a", backend=backend))

    # Users.

    @move(label=labels, backend=backends, name=one_of(["x", "y", "vault"]), mishap=perhaps_mishaps)
    def add_record(self, label, backend, name, mishap):
        self._put(m.record(label, name=name, backend=backend), mishap)

    @move(label=labels, backend=backends, name=one_of(["", "", "x", "y"]), mishap=perhaps_mishaps)
    def add_machine(self, label, backend, name, mishap):
        self._put(m.machine(label, name=name, backend=backend), mishap)

    @move(
        label=one_of("ab"),
        members=one_of(["k", "kl", "klx", "lk", "n", "nl"]),
        broken=one_of([False, False, True]),
    )
    def add_bundle(self, label, members, broken):
        self._put(m.bundle(label, *members, value="unrenderable" if broken else "1"))

    @move(pick=picks, fields=edits, mishap=perhaps_mishaps)
    def edit(self, pick, fields, mishap):
        if document := self._document(pick):
            self._put(m.edited(document, **fields), mishap)

    @move(pick=picks, fields=shapes, mishap=perhaps_mishaps)
    def reshape(self, pick, fields, mishap):
        if document := self._document(pick, "Record"):
            self._put(m.edited(document, **fields), mishap)

    @move(pick=picks, other=picks, by_output=st.booleans())
    def depend(self, pick, other, by_output):
        if document := self._document(pick):
            source = m.address_of(self._document(other))
            by_output &= "Bundle" not in source and "Bundle" not in document["kind"]
            fields = {"value": m.output(source)} if by_output else {"dependsOn": [source]}
            self._put(m.edited(document, **fields))

    @move(pick=picks, label=labels, alias=st.booleans(), mishap=perhaps_mishaps)
    def rename(self, pick, label, alias, mishap):
        if old := self._document(pick):
            new = old | {"name": label, "aliases": [old["name"]] * alias}
            self._befall(new, mishap)
            self._declare(self._without(old, heir=m.address_of(new)) | {m.address_of(new): new})

    @move(pick=picks, aliases=st.lists(labels, max_size=2, unique=True))
    def alias(self, pick, aliases):
        if document := self._document(pick, "Machine"):
            self._put(m.edited(document, aliases=aliases))

    @move(pick=picks, label=labels)
    def rename_and_alias_late(self, pick, label):
        old = self._document(pick, "Machine")
        if old and f"Machine/{label}" not in self.it.manifests:
            new = old | {"name": label, "aliases": []}
            self._declare(self._without(old) | {m.address_of(new): new})
            self.it.work()
            self.referee.check()
            self._put(m.edited(new, aliases=[old["name"]]))

    @move(pick=picks, mishap=perhaps_mishaps)
    def remove(self, pick, mishap):
        if document := self._document(pick):
            self._befall(document, mishap)
            self._declare(self._without(document))

    @move(backend=backends)
    def add_or_remove_many(self, backend):
        herd = [m.record(f"{HERD}{n}", backend=backend) for n in range(MASS_COUNT + 2)]
        rest = {a: each for a, each in self.it.manifests.items() if HERD not in a}
        had = len(rest) < len(self.it.manifests)
        self._declare(rest if had else rest | {m.address_of(each): each for each in herd})

    # Operators.

    @move(pick=picks, everything=st.booleans())
    def approve(self, pick, everything):
        held = operations.held(self.state, ())
        self._approve(held if everything else held[pick % 3 :: 3])

    @move(seconds=one_of([0, 45]))
    def pause_or_resume(self, seconds):
        if seconds:
            self.it.command(operations.pause, (), seconds)
        else:
            self.it.command(operations.resume, ())

    @move()
    def accept(self):
        self._accept()

    # Strangers.

    @move(backend=backends, pick=picks, how=one_of(["value", "image", "mark", "delete", "theft"]))
    def drift(self, backend, pick, how):
        place = self.it.world.routes[backend]
        if key := _pick(place.things, pick):
            thing = place.things[key]
            self.referee.anchors.clear()
            if how == "delete":
                del place.things[key]
            elif how in ("mark", "theft"):
                thief = Mark("them") if how == "theft" else None
                thing.change(mark=thief, was_ours=thing.was_ours and not thief)
            elif not thing.family.startswith(HERD):
                thing.change(fields=thing.fields | {how: "drifted"})
            self._sweep()

    @move(backend=backends)
    def wipe(self, backend):
        self.it.world.routes[backend].things.clear()
        self._sweep()

    @move(pick=picks, owner=one_of([None, "them"]), identical=st.booleans())
    def create_on_our_key(self, pick, owner, identical):
        if document := self._document(pick):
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
        if (place := world.routes[backend]) not in map(self.referee.place_of, self.state.scopes):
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
        if document := self._document(pick):
            self._put(m.edited(document, value=str(gates)))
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
        self.settle()
        if then == "destroy":
            self._destroy()
        elif then == "lose the database" and not self._strays():
            sent = len(self.it.world.sent)
            self._lose_database()
            self.it.crash()
            self.it.work()
            self.referee.converged()
            require(len(self.it.world.sent) == sent, "marks rebuild state", self.it.world.sent)

    def _destroy(self):
        it = self.it
        self.referee.anchors.clear()
        it.command(operations.resume, ())
        it.destroy()
        while self._approve(operations.held(self.state, ())):
            it.work()
        places = [it.world.routes[backend["name"]] for backend in it.backends]
        left = [thing for place in places for thing in place.things.values() if marked(thing)]
        require(not (left or self.state.rows), "destroy leaves nothing", (left, self.state.entries))
        it.crash()

    def teardown(self):
        if sys.exception() is None:
            self.settle()

    def settle(self):
        """One sweep shows what the faults did. From there on, wake-ups must be enough."""
        it = self.it
        self._heal()
        it.sweep()
        for _ in range(_MOST_ROUNDS):
            self.referee.check()
            if not self._intervene():
                if (timer := it.next_timer()) == math.inf:
                    break
                it.pass_time(max(timer - it.clock.now(), 4))
            it.work()
        self.referee.converged()
        sent, before = len(it.world.sent), self.state.copy()
        for site in it.leader.fleet.sites.values():
            site.agenda.add(everything=True, survey=True)
        it.work()
        rewritten = [
            (record, now.get(key))
            for was, now in ((before.rows, self.state.rows), (before.entries, self.state.entries))
            for key, record in was.items()
            if now.get(key) != record
        ]
        require(not (rewritten or it.world.sent[sent:]), "a further pass writes nothing", rewritten)

    def _heal(self):
        it = self.it
        it.database.down, it.database.replies_to_lose = False, 0
        if it.leader in self.referee.unfenced:
            it.crash()
        for place in it.world.places.values():
            place.reachable, place.hidden = True, set()
            place.mishaps.clear()
        for document in list(it.manifests.values()):
            if document["spec"].get("value") in ("invalid", "unrenderable"):
                self._put(m.edited(document, value="1"))
        if it.running:
            it.leader.finish_passes()
        for place in it.world.places.values():
            for write in place.in_flight:
                write.due = 0
        it.world.tick()
        if it.running:
            it.leader.hear_commands()

    def _intervene(self):
        """Does what the entries ask a person to do. Whether there was anything."""
        it = self.it
        entries = entries_of(self.state)
        if held := operations.held(self.state, ()):
            return self._approve(held)
        if self._accept():
            return True
        if orphans := [entry for entry in entries if entry.reason in (REPLACED, UNDECLARED)]:
            for entry in orphans:
                self.referee.excuse(self.referee.place_of(entry.scope), [entry.key])
            it.forget(orphans=True)
            return True
        stuck = (e for e in entries if e.status is Status.CONFLICT or e.reason == "NameTaken")
        return any(map(self._make_room, stuck))

    def _make_room(self, entry):
        it = self.it
        document = it.manifests[entry.parent or entry.address]
        place = it.world.routes[entry.backend]
        if entry.reason == "DuplicateKey":
            self._declare(self._without(document))
            return True
        family = m.targets(document)[0].family if "/" not in entry.key else entry.key.split("/")[0]
        keys = [
            key for key in [entry.key, *place.obstacles(entry.key, family)] if key in place.things
        ]
        foreign = [k for k in keys if not marked(place.things[k]) or place.things[k].excused]
        for key in foreign:
            del place.things[key]
        if foreign:
            it.sweep()
        elif document["kind"] == "Machine" and set(keys) - {entry.key}:
            # Two machines that each want the other's name.
            self._put(m.edited(document, name=""))
            return True
        elif any(self.referee.rows_in(place)[key].doomed_since is None for key in keys):
            # It clashes with a member of a bundle, which the loader cannot know.
            self._declare(self._without(document))
            return True
        return bool(foreign)

    # What moves share.

    def _document(self, pick, kind=""):
        declared = self.it.manifests.items()
        return _pick((d for a, d in declared if a.startswith(kind) and HERD not in a), pick)

    def _put(self, document, mishap=None):
        self._befall(document, mishap)
        self._declare(self.it.manifests | {m.address_of(document): document})

    def _befall(self, document, mishap):
        if mishap:
            self.it.world.routes[document["backend"]].mishaps.append(mishap)

    def _declare(self, manifests):
        """An edit that the loader refuses is taken back."""
        before = self.it.manifests
        try:
            self.it.declare(*manifests.values())
        except ManifestError:
            self.it.declare(*before.values())
        self.referee.drop_anchors()

    def _without(self, gone, heir=None):
        address, rest = m.address_of(gone), {}
        for other, document in self.it.manifests.items():
            if address in document.get("dependsOn", ()):
                document = m.edited(document, dependsOn=[heir] if heir else [])
            if m.source_of(document) == address:
                document = m.edited(document, value=m.output(heir) if heir else "1")
            if other != address:
                rest[other] = document
        return rest

    def _sweep(self):
        if self.it.running:
            self.it.leader.sweep()

    def _approve(self, held):
        rows = self.state.rows
        approved = self.it.command(operations.approve, held) if held else []
        for entry in approved:
            self.referee.approved.update(rows[entry.scope, entry.key].ids)
        return bool(approved)

    def _accept(self):
        state = self.state
        suspects = {s.backend for s in state.scopes.values() if s.suspect not in ("", s.accepted)}
        for name in sorted(suspects & state.backends.keys()):
            self.it.command(operations.accept, name)
        return bool(suspects & state.backends.keys())

    def _lose_database(self):
        self.it.lose_database()
        self.referee.unfenced.add(self.it.leader)
        for place in self.it.world.places.values():
            self.referee.excuse(place)

    def _strays(self):
        things = (t for place in self.it.world.places.values() for t in place.things.values())
        return any(marked(thing) and thing.excused for thing in things)

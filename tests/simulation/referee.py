"""What must always hold, and what must hold once faults stop. It judges by the world."""

from collections import Counter

from reconciler.model.loss import MASS_COUNT, MASS_SHARE
from reconciler.model.mark import tag_of
from reconciler.model.status import Status
from reconciler.planning.mass_delete import RECENT_SECONDS
from reconciler.providers import Delete, Put
from reconciler.reporting.report import entries_of
from tests.simulation.backend import holds_data
from tests.simulation.installation import OWNER
from tests.simulation.manifests import source_of, targets
from tests.simulation.scheduler import current
from tests.simulation.violation import ViolationError, require

HERD = "herd"


def marked(thing):
    return thing.mark is not None and thing.mark.owner == OWNER


class Referee:
    def __init__(self, installation):
        self.it = installation
        self.approved = set()
        """Physical ids."""
        self.anchors = {}
        """The object that each Machine was last Synced with, and what it was declared as."""
        self.unfenced = set()
        """Replicas that were running when the database was lost, and cannot know at once."""
        self.lately_deleted = {}
        """When each of the herd was deleted unasked, by its place and key."""
        self._violation = None
        installation.world.on_write = self._on_write
        installation.database.on_commit = self._on_commit

    @property
    def state(self):
        return self.it.database.committed

    def place_of(self, scope_id):
        scope = self.state.scopes.get(scope_id)
        return scope and self.it.world.places[scope.identity]

    def rows_in(self, place):
        rows = self.state.rows.values()
        return {row.key: row for row in rows if self.place_of(row.scope) is place}

    def still_claims(self, place, key):
        """Whether the stored state has this very object as ours, and knows of no conflict."""
        row = self.rows_in(place).get(key)
        entry = row and self.state.entries.get(row.address)
        conflict = entry and entry.status is Status.CONFLICT
        return bool(row) and row.ids == (place.things[key].id,) and not conflict

    def excuse(self, place, keys=None):
        """The engine was made to forget these."""
        self.anchors.clear()
        self.lately_deleted.clear()
        for key, thing in place.things.items():
            thing.excused |= keys is None or key in keys
        for write in place.in_flight:
            write.excused |= keys is None or any(step.key in keys for step in write.change)

    # At each write.

    def _on_commit(self, replica):
        succeeded = self.it.running and replica is not self.it.leader
        require(not succeeded, "only the lease holder commits", replica.lease.store.holder)

    def _on_write(self, place, write):
        """The engine would take an exception for a write in doubt, so it is kept for later."""
        activity = current.get()
        write.excused = activity.replica in self.unfenced
        try:
            leads = activity.replica is self.it.leader
            require(leads, "only the lease holder writes", write.change)
            for step in write.change:
                if step.live and place.is_as_read(step):
                    self._judge(place, step, place.things[step.key], activity.manifests)
        except ViolationError as violation:
            self._violation = self._violation or violation

    def _judge(self, place, step, thing, manifests):
        ours = marked(thing) or (thing.mark is None and thing.was_ours)
        adoptable = isinstance(step, Put) and not thing.mark and thing.fields == step.target.fields
        # A release that lands late may find its resource declared again.
        reclaimed = isinstance(step, Put) and not thing.mark and thing.half_released
        ours |= reclaimed and self.still_claims(place, step.key)
        require(ours or adoptable, "no foreign object is touched", (step, thing))
        resized = isinstance(step, Put) and step.target.fields["size"] != thing.fields["size"]
        if thing.id not in self.approved and (resized or isinstance(step, Delete)):
            require(not holds_data(thing.family), "protection holds until approved", step)
            if thing.family.startswith(HERD):
                self._judge_mass(place, step)
        if isinstance(step, Delete):
            anchored = any(id == thing.id for id, _ in self.anchors.values())
            wanted = anchored or self._declares(manifests, place, step.key, thing)
            replaced = any(
                step.key == t.key or not t.key for d in manifests.values() for t in targets(d)
            )
            asked = thing.mark or replaced or thing.id in self.approved
            require(asked, "what has lost our mark is not pruned unasked", step)
            require(not wanted, "what is declared is not deleted", step)

    def _judge_mass(self, place, step):
        rows = [row for row in self.rows_in(place).values() if row.seen]
        herd = [
            row
            for row in rows
            if (thing := place.things.get(row.key))
            and row.family.startswith(HERD)
            and (marked(thing) and not thing.mark.adopted and not thing.gone_at)
            and (row.doomed_since is not None and row.ids == (thing.id,))
        ]
        now, keys = self.it.clock.time, {row.key for row in rows}
        # Well within the engine's own memory, which starts when it plans the delete.
        lately = self.lately_deleted.items()
        gone = {key for (p, key), at in lately if p is place and now - at < RECENT_SECONDS / 10}
        mass = len({row.key for row in herd} | gone) > max(
            MASS_COUNT, MASS_SHARE * len(keys | gone)
        )
        require(not mass, "a mass delete waits for approval", step)
        self.lately_deleted[place, step.key] = now

    def _declares(self, manifests, place, key, thing):
        return any(
            target.key == key and target.fields["image"] == thing.fields["image"]
            for document in manifests.values()
            if self.it.world.routes[document["backend"]] is place
            # Keys that the engine cannot know for now.
            and document["spec"].get("value") != "unrenderable"
            and not (source_of(document) and document["spec"].get("parts"))
            for target in targets(document)
        )

    # After each move.

    def check(self):
        if self._violation:
            raise self._violation
        self._no_row_twice()
        for place in self.it.world.places.values():
            self._nothing_forgotten(place)
            for key, thing in place.things.items():
                thing.half_released = thing.half_released and self.still_claims(place, key)
        self._database_is_ledger()
        self._anchor()

    def _no_row_twice(self):
        rows = self.state.rows.values()
        claims = Counter((self.place_of(row.scope).identity, row.key) for row in rows)
        claims.update(row.address for row in rows if row.current)
        require(max(claims.values(), default=1) == 1, "no row is duplicated", claims)

    def _nothing_forgotten(self, place):
        rows, rule = self.rows_in(place), "nothing is forgotten while it may exist"
        for key, thing in place.things.items():
            if key in rows and rows[key].ids == (thing.id,):
                thing.excused = False
            require(key in rows or thing.excused or not marked(thing), rule, (key, thing))
        for write in place.in_flight:
            creates = (s for s in write.change if isinstance(s, Put) and not s.live)
            if not write.excused and all(place.is_as_read(s) for s in write.change if s.live):
                require(all(step.key in rows for step in creates), rule, write)

    def _database_is_ledger(self):
        it = self.it
        if it.running and not it.leader.activities and it.leader not in self.unfenced:
            cache = it.leader.cache
            if cache._changes == it.database.changes and not cache._staged:
                require(cache.state == self.state, "the database equals the cache", cache.state)

    def drop_anchors(self):
        self.anchors = {
            address: anchor
            for address, anchor in self.anchors.items()
            if anchor[1] == self._essence(address)
        }

    def _anchor(self):
        it = self.it
        if not it.running or it.leader.activities or it.leader in self.unfenced:
            return
        for address, document in it.manifests.items():
            entry = self.state.entries.get(address)
            resources = it.leader.controllers.by_name[document["backend"]].desired.resources
            judged = resources.revision is it.revision and address not in resources.unchecked
            if document["kind"] == "Machine" and judged and entry and entry.status is Status.SYNCED:
                place = it.world.routes[document["backend"]]
                thing = place.things.get(entry.key)
                if thing and thing.fields["image"] == targets(document)[0].fields["image"]:
                    self.anchors[address] = (thing.id, self._essence(address))

    def _essence(self, address):
        document = self.it.manifests.get(address)
        if document is None:
            return None
        return self.it.world.routes[document["backend"]], document["spec"].get("image")

    # Once faults stop.

    def converged(self):
        it = self.it
        self.check()
        require(it.state == it.leader.cache.state, "the database equals the cache", it.state)
        behind = [entry for entry in entries_of(self.state) if entry.status is not Status.SYNCED]
        require(not behind, "everything becomes Synced", behind)
        objects = {address: self._objects_of(address) for address in it.manifests}
        for address, pairs in objects.items():
            source = source_of(it.manifests[address])
            for target, thing in pairs:
                wanted = target.fields | ({"value": objects[source][-1][1].id} if source else {})
                require(thing.fields == wanted, "each object equals its spec", (address, thing))
        claimed = {thing.id for pairs in objects.values() for _, thing in pairs}
        for place in (it.world.routes[each["name"]] for each in it.backends):
            for key, thing in place.things.items():
                spare = marked(thing) and thing.id not in claimed
                require(not spare or thing.excused, "no object is leaked", (key, thing))
        rows = self.state.rows
        require(len(rows) == len(claimed), "one row per object", rows)

    def _objects_of(self, address):
        document = self.it.manifests[address]
        place, pairs = self.it.world.routes[document["backend"]], []
        for target in targets(document):
            things = [
                thing
                for key, thing in place.things.items()
                if marked(thing)
                and (key == target.key if target.key else thing.mark.tag == tag_of(address))
                and not thing.excused
            ]
            require(len(things) == 1, "exactly one object per resource", (address, things))
            pairs.append((target, things[0]))
        return pairs

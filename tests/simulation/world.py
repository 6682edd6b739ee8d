"""What really exists, whatever the engine believes."""

from collections import deque
from dataclasses import dataclass, field, replace
from itertools import count

from reconciler.providers import Delete, Done, Mark, Outdated, Put, Refused, Release

LINGER_SECONDS = 20
_serials = count()


def clash(one, other):
    """Keys are `name/type`, or `name/type/part`."""
    one, other = one.split("/"), other.split("/")
    if one[1] != other[1]:
        return "a CNAME stands alone" if "CNAME" in (one[1], other[1]) else None
    return "it is held either whole or in parts" if len(one) != len(other) else None


@dataclass
class Thing:
    id: str
    fields: dict
    mark: Mark | None
    family: str = ""
    version: int = field(default_factory=lambda: next(_serials))
    gone_at: float | None = None
    was_ours: bool = False
    """It has carried our mark, and was not released."""
    half_released: bool = False
    """A release has landed, and the engine has had the object on record ever since."""
    excused: bool = False
    """Its row was taken from the engine, by `forget` or with the database."""

    def change(self, **values):
        vars(self).update(values, version=next(_serials))


@dataclass
class Write:
    """A change on its way. `outcome` is set once it has arrived."""

    change: tuple
    due: float
    excused: bool = False
    lingers: bool = False
    outcome: object = None


class Place:
    def __init__(self, identity, clock):
        self.identity, self.clock = identity, clock
        self.things = {}
        self.reachable = True
        self.hidden = set()
        """Keys of which no trusted answer is given."""
        self.mishaps = deque()
        """What befalls the next writes."""
        self.in_flight = []
        self.tasks = {}
        self._ids = count(1)

    def plant(self, key, fields, mark=None, family=None):
        family = key.partition("/")[0] if family is None else family
        thing = Thing(f"{self.identity}-{next(self._ids)}", dict(fields), mark, family)
        self.things[key] = thing
        return thing

    def ids(self):
        return {thing.id for thing in self.things.values()}

    def obstacles(self, key, family):
        """The keys of what cannot exist beside such an object."""
        kin = (k for k, thing in self.things.items() if family and thing.family == family)
        return [other for other in kin if other != key and ("/" not in key or clash(key, other))]

    def tick(self):
        now = self.clock.monotonic()
        for write in sorted(self.in_flight, key=lambda write: write.due):
            if write.due <= now:
                self.in_flight.remove(write)
                self.land(write)
        self.things = {k: t for k, t in self.things.items() if not t.gone_at or t.gone_at > now}

    def land(self, write):
        """Whole or not at all."""
        before = {key: replace(thing) for key, thing in self.things.items()}
        write.outcome = Done()
        for step in write.change:
            if refusal := self._refusal(step):
                self.things, write.outcome = before, refusal
                break
            self._do(step, write)
        return write.outcome

    def is_as_read(self, step):
        thing = self.things.get(step.key)
        return (thing and str(thing.version)) == (step.live and step.live.version)

    def _refusal(self, step):
        if not self.is_as_read(step):
            return Outdated()
        if isinstance(step, Put) and self.obstacles(step.key, step.target.family):
            return Refused("NameTaken", "another object has that name")
        return None

    def _do(self, step, write):
        thing = self.things.get(step.key)
        match step:
            case Delete() if write.lingers and len(write.change) == 1:
                thing.change(gone_at=self.clock.monotonic() + LINGER_SECONDS)
            case Delete():
                del self.things[step.key]
            case Release():
                thing.change(mark=None, was_ours=False, half_released=True)
            case Put():
                thing = thing or self.plant(step.key, step.target.fields)
                kept = {pointer[1:]: thing.fields[pointer[1:]] for pointer in step.ignore}
                thing.change(
                    fields={**step.target.fields, **kept},
                    family=step.target.family,
                    mark=step.mark,
                    was_ours=True,
                    half_released=False,
                    excused=write.excused,
                )


class World:
    def __init__(self, clock):
        self.clock = clock
        self.places = {name: Place(name, clock) for name in ("east", "west", "north", "south")}
        self.routes = dict(self.places)
        """Where each URL leads."""
        self.sent = []
        """Every step that the engine has sent, as `(verb, key)`."""
        self.on_write = lambda place, write: None

    def tick(self):
        for place in self.places.values():
            place.tick()

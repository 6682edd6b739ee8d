"""Writes the manifests, edits them at random, and remembers what they have asked for."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from ipaddress import IPv4Address
from itertools import count
from random import Random

from chaos.backends import skydns, zone
from chaos.backends.access import ROLE_TYPES, ROOT, Found
from chaos.journal import Journal, Missed
from chaos.lab import Lab
from chaos.resource import (
    LIVE_SET,
    LIVE_SOURCE,
    ROOT_FILE,
    ZONE_BACKEND,
    ZONE_FILE,
    ZONE_NAME,
    Resource,
)
from testbed.command import document

# Hubs are what other resources depend on. They change, move and are renamed, but never go.
HUBS = "hubs.yaml"
FILES = tuple(f"part-{number}.yaml" for number in range(4))
_ZONES = {
    "coredns": skydns.ZONE,
    "bind": zone.ZONE,
    ZONE_BACKEND: zone.EXCLUSIVE_ZONE,
    "bridge": zone.BRIDGED_ZONE,
}
_LIVE = {"coredns": LIVE_SET, "bind": LIVE_SOURCE}
_TYPES = {"cluster": "ConfigMap", "helm": "HelmRelease", "roles": "Role", ROOT: "Instance"}
# A release costs a process to write, and a role several queries to read, so there are fewer.
_SHARES = {"helm": 0.2, "roles": 0.3, ROOT: 0.2, "bridge": 0.4}
_HUBS_EACH = 4


class Author:
    """Fixed names come from a small pool, so a key is often reused while its old object goes."""

    def __init__(self, lab: Lab, journal: Journal, size: int) -> None:
        """`size` is the number of resources to a backend, around which the edits keep it."""
        self.resources: dict[int, Resource] = {}
        self.dropped: set[str] = set()
        """Subjects that some revision since `new_round` has lacked."""
        self.squatted: set[str] = set()
        """Names that someone else holds. A resource there keeps its type."""
        self.shared: set[str] = set()
        """Names where someone else has a record of another type. Only their hubs use them."""
        self._rekeyed: set[int] = set()
        self._arriving: set[str] = set()
        """Names of what may not be adopted yet, and so must stay equal to its object."""
        self._gone: dict[str, Resource] = {}
        """For each backend, the last resource to leave its key."""
        self._lab, self._journal = lab, journal
        self._sizes = {name: round(size * _SHARES.get(name, 1)) for name in lab.backends}
        self._numbers = count(1)
        self._written: dict[str, str] = {}
        self._spoilt: dict[str, str] = {}
        self._lock = threading.RLock()

    def names(self, backend: str, *, live: bool = False) -> list[str]:
        """A live input has a pool of its own, since it may take no name from a manifest."""
        prefix, size = ("live", self._sizes[backend]) if live else ("n", self._sizes[backend] * 3)
        return [_name(backend, f"{prefix}{number}") for number in range(size // 2)]

    def unused_name(self, backend: str) -> str:
        """One that is outside the pool, and is never given again."""
        return _name(backend, f"n-{next(self._numbers)}")

    def begin(self, random: Random) -> None:
        specs = (
            document("Backend", name, backend.spec, lifecycle=backend.lifecycle)
            for name, backend in self._lab.backends.items()
            if backend.spec
        )
        whole = {
            "zone": zone.EXCLUSIVE_ZONE,
            "file": ZONE_FILE,
            "exclusive": True,
            "ignore": ["x*"],
        }
        estate = document("DnsZone", ZONE_NAME, whole, backend=ZONE_BACKEND)
        live = self._lab.inputs.manifests({file: name for name, file in _LIVE.items()}, zone.ZONE)
        module = {"dir": "infra", "state": str(self._lab.root.state)}
        root = document("TerraformRoot", ROOT, module, lifecycle={"protect": False})
        self._lab.workspace.write(*specs, estate, root, *live, file="backends.yaml")
        for backend in (each for each in self._sizes if each != ROOT):
            for index in range(_HUBS_EACH // 2 if backend in _SHARES else _HUBS_EACH):
                hub = self._new(random, backend, _TYPES.get(backend, "A"), generated=index % 2 == 1)
                self.resources[hub.number] = replace(hub, file=HUBS)
        for backend, size in self._sizes.items():
            for _ in range(size - self._population(backend)):
                leaf = self._leaf(random, backend)
                self.resources[leaf.number] = leaf
                if leaf.live:
                    self._lab.inputs.swap(None, leaf)
        self._write()

    def module(self) -> str:
        """The HCL of the root."""
        with self._lock:
            return self._text(ROOT_FILE)

    def new_round(self) -> None:
        self.dropped, self._rekeyed, self._arriving = set(), set(), set()

    def add(self, random: Random, backend: str) -> None:
        with self._lock:
            if self._population(backend) >= self._sizes[backend] * 1.2:
                raise Missed
            self._swap(None, self._leaf(random, backend))

    def remove(self, random: Random, backend: str) -> None:
        with self._lock:
            if self._population(backend) <= self._sizes[backend] * 0.8:
                raise Missed
            self._swap(self._pick(random, backend, lambda each: each.file != HUBS), None)

    def adopt(self, random: Random, found: Found) -> None:
        """Declare an object that exists, as it is."""
        with self._lock:
            number = next(self._numbers)
            what = (found.backend, found.name, found.type, found.values)
            self._arriving.add(found.name)
            self._swap(
                None, Resource(number, f"r{number}", self._file(random), *what, adopted=True)
            )

    def release(self, random: Random, backend: str) -> None:
        """Remove a resource that was adopted, in whichever backend."""
        with self._lock:
            backends = [each.backend for each in self.resources.values() if each.adopted]
            chosen = random.choice(backends or [backend])
            self._swap(self._pick(random, chosen, lambda each: each.adopted), None)

    def refile(self, random: Random, backend: str) -> None:
        """From a `DnsRecord` into the zone file, or out of it."""
        with self._lock:
            old = self._pick(random, ZONE_BACKEND, lambda e: e.file != HUBS and e.needs is None)
            file = self._file(random) if old.file == ZONE_FILE else ZONE_FILE
            if file in self._spoilt:
                raise Missed
            self._swap(old, replace(old, file=file))

    def restore(self, random: Random, backend: str) -> None:
        """Takes back the last removal, move or change of type, perhaps as its delete is sent."""
        with self._lock:
            old = self._gone.pop(backend, None)
            if old is None or old.file in self._spoilt:
                raise Missed
            now = self.resources.get(old.number)
            if old.name in self._taken(but=now) or (now and (now.ailing or not self._free(now))):
                raise Missed
            self._rekeyed.add(old.number)
            self._swap(now, replace(old, label=now.label, aliases=now.aliases) if now else old)

    def change(self, random: Random, backend: str) -> None:
        with self._lock:
            old = self._pick(random, backend, self._may_change)
            self._swap(old, replace(old, values=self._values(random, old.type)))

    def rename(self, random: Random, backend: str, *, alias: bool) -> None:
        with self._lock:
            unnamed = (ZONE_FILE, ROOT_FILE, LIVE_SOURCE, *([LIVE_SET] if alias else []))
            old = self._pick(random, backend, lambda each: each.file not in unnamed)
            label = f"r{next(self._numbers)}"
            if alias:
                self._swap(old, replace(old, label=label, aliases=(old.label, *old.aliases[:9])))
            else:
                self._swap(
                    old, replace(old, label=label, aliases=(), lineage=old.lineage and label)
                )

    def move(self, random: Random, backend: str) -> None:
        """To another name or prefix, and a record perhaps to the other name server."""
        with self._lock:
            old = self._pick(random, backend, self._free)
            if backend in _ZONES and not old.live and random.random() < 0.5:
                backend = min(_ZONES, key=lambda each: self._population(each) / self._sizes[each])
            new = self._new(random, backend, old.type, generated=bool(old.lineage), live=old.live)
            self._rekeyed.add(old.number)
            file = new.file if old.file == ZONE_FILE and backend != ZONE_BACKEND else old.file
            where = replace(old, backend=backend, file=file)
            self._swap(old, replace(where, name=new.name, lineage=new.lineage))

    def retype(self, random: Random, backend: str) -> None:
        """A to CNAME, or back."""
        with self._lock:
            old = self._pick(
                random,
                backend if backend in _ZONES else random.choice(list(_ZONES)),
                lambda each: each.type != "TXT" and each.file != HUBS and self._free(each),
            )
            type = "CNAME" if old.type == "A" else "A"
            self._rekeyed.add(old.number)
            self._swap(old, replace(old, type=type, values=self._values(random, type)))

    def cede(self, random: Random, backend: str) -> Resource:
        """A resource whose key someone else may now take without stalling any other."""

        def fits(each: Resource) -> bool:
            alone = each.file != HUBS and each.number not in self._rekeyed
            return alone and not each.lineage and each.type != "CNAME" and self._free(each)

        with self._lock:
            resource = self._pick(random, backend, fits)
            self.squatted.add(resource.name)
            return resource

    @contextmanager
    def ailing(self, random: Random) -> Iterator[Resource]:
        """A release gets an upgrade that never becomes healthy, and afterwards a sound one."""

        def upgrade(old: Resource, ailing: bool) -> Resource:
            self._swap(old, new := replace(old, values=self._values(random, ""), ailing=ailing))
            return new

        with self._lock:
            sound = self._pick(random, "helm", lambda e: e.file != HUBS and self._may_change(e))
            ailing = upgrade(sound, True)
        try:
            yield ailing
        finally:
            with self._lock:
                upgrade(ailing, False)

    @contextmanager
    def spoiling(self, file: str, text: str) -> Iterator[None]:
        with self._lock:
            if file in self._spoilt:
                raise Missed
            self._spoilt[file] = text
            self._write()
        try:
            yield
        finally:
            with self._lock:
                del self._spoilt[file]
                self._write()

    def _free(self, resource: Resource) -> bool:
        """Whether it may get another key."""
        return resource.name not in self.squatted and not resource.adopted

    def _may_change(self, resource: Resource) -> bool:
        return not resource.output and resource.name not in self.squatted | self._arriving

    def _file(self, random: Random) -> str:
        return random.choice([file for file in FILES if file not in self._spoilt] or FILES)

    def _taken(self, but: Resource | None = None) -> set[str]:
        declared = (each.name for each in self.resources.values() if each is not but)
        return {*self.squatted, *self.shared, *declared}

    def _population(self, backend: str) -> int:
        return sum(each.backend == backend for each in self.resources.values())

    def _pick(self, random: Random, backend: str, fits: Callable[[Resource], bool]) -> Resource:
        able = [
            each
            for each in self.resources.values()
            if each.backend == backend and each.file not in self._spoilt
            if not each.ailing and fits(each)
        ]
        if not able:
            raise Missed
        # Half of all edits go to what was edited last, whose write may still be under way.
        return random.choice(able[-1:] if random.random() < 0.5 else able)

    def _leaf(self, random: Random, backend: str) -> Resource:
        type = random.choice(("A", "A", "CNAME", "TXT")) if backend in _ZONES else _TYPES[backend]
        if backend in _LIVE and type != "TXT" and random.random() < 0.35:
            return self._new(random, backend, type, generated=False, live=True)
        leaf = self._new(random, backend, type, generated=random.random() < 0.5)
        if backend == ZONE_BACKEND and ZONE_FILE not in self._spoilt and random.random() < 0.75:
            return replace(leaf, file=ZONE_FILE)
        if backend == ROOT:
            return replace(leaf, file=ROOT_FILE)
        if random.random() < 0.6:
            return leaf
        hub = random.choice([each for each in self.resources.values() if each.file == HUBS])
        outputs = ("name", "uid") if hub.type == "ConfigMap" else ("name",)
        output = random.choice(outputs) if type in ("TXT", "ConfigMap", "HelmRelease") else ""
        return replace(leaf, needs=hub.number, output=output)

    def _new(
        self, random: Random, backend: str, type: str, *, generated: bool, live: bool = False
    ) -> Resource:
        number = next(self._numbers)
        label = f"r{number}"
        if generated and type == "ConfigMap":
            name, lineage = f"g{number}-", label
        else:
            taken = self._taken()
            vacant = [name for name in self.names(backend, live=live) if name not in taken]
            if not vacant:
                raise Missed
            name, lineage = random.choice(vacant), ""
        file, values = _LIVE[backend] if live else self._file(random), self._values(random, type)
        return Resource(number, label, file, backend, name, type, values, lineage)

    def _values(self, random: Random, type: str) -> tuple[str, ...]:
        """Never one that was used before."""
        if type == "A":
            numbers = [next(self._numbers) for _ in range(random.randint(1, 3))]
            return tuple(str(IPv4Address("10.0.0.0") + number) for number in numbers)
        if type in ROLE_TYPES:
            return (str(next(self._numbers)),)
        # In a zone that is served here, so that CoreDNS follows a CNAME nowhere else.
        return (f"v{next(self._numbers)}.{skydns.ZONE}",)

    def _swap(self, old: Resource | None, new: Resource | None) -> None:
        self._journal.note(f"manifest {old} -> {new}")
        if old:
            if not new or new.subject != old.subject:
                self.dropped.add(old.subject)
                # A return to an earlier prefix may rightly make a second object for it.
                if not (new and old.lineage) and not old.adopted:
                    self._gone[old.backend] = old
            del self.resources[old.number]
        if new:
            self.resources[new.number] = new
        if any(each and each.live for each in (old, new)):
            self._lab.inputs.swap(old, new)
        else:
            self._write()

    def _write(self) -> None:
        for file in (HUBS, *FILES, ZONE_FILE, ROOT_FILE):
            text = self._spoilt[file] if file in self._spoilt else self._text(file)
            if text != self._written.get(file):
                self._lab.workspace.write(text, file=file)
                self._written[file] = text
        if self._lab.repository:
            self._lab.repository.commit()

    def _text(self, file: str) -> str:
        ours = [each for each in self.resources.values() if each.file == file]
        if file == ZONE_FILE:
            return "".join(f"{line}\n" for each in ours for line in each.zone_lines())
        if file == ROOT_FILE:
            return "".join(each.hcl() for each in ours)
        manifests = (json.dumps(each.manifest(self.resources)) for each in ours)
        return "\n---\n".join(["# chaos", *manifests])


def _name(backend: str, label: str) -> str:
    return f"{label}.{_ZONES[backend]}" if backend in _ZONES else f"{label}-{backend}"

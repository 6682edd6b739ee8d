"""What other people do to the backends."""

import threading
from collections.abc import Callable

from chaos.author import HUBS
from chaos.backends.access import EDITED_VALUE, OTHER_OWNER, OWNER, ROOT, Found
from chaos.faults.scene import Scene
from chaos.journal import Missed
from chaos.resource import ZONE_BACKEND, ZONE_FILE
from testbed.bind import Bind

# So that no hand falls on what another has just planted.
_one_at_a_time = threading.Lock()


def delete(scene: Scene) -> None:
    with _one_at_a_time:
        access = scene.backend.access
        found = _pick(scene, lambda each: each.subject not in scene.checker.heirlooms)
        scene.checker.handled.add(found.subject)
        whole = found.type == "HelmRelease" and scene.random.random() < 0.5
        if not (access.clear if whole else access.delete)(found):
            raise Missed


def edit(scene: Scene) -> None:

    def fits(each: Found) -> bool:
        # A role has no mark to tell that it has been adopted.
        ours = each.markable or each.subject not in scene.checker.heirlooms
        return ours and each.type != "CNAME" and EDITED_VALUE not in each.values

    with _one_at_a_time:
        found = _pick(scene, fits)
        if not scene.backend.access.edit(found):
            raise Missed


def usurp(scene: Scene) -> None:
    """Someone else's object takes a declared key, until `withdraw`."""
    if not scene.backend.conditional:
        raise Missed
    squat(scene)


def squat(scene: Scene) -> None:
    with _one_at_a_time:
        resource = scene.author.cede(scene.random, scene.backend.access.name)
        scene.checker.handled.add(resource.subject)
        _plant(scene, resource.name, resource.type, scene.random.choice(_strangers(scene)))


def intrude(scene: Scene) -> None:
    """A record that nothing declares appears in the exclusive zone, and has to go."""
    name = scene.author.unused_name(ZONE_BACKEND)
    scene.lab.backends[ZONE_BACKEND].access.plant(name, scene.random.choice(("A", "TXT")), "")


def bequeath(scene: Scene) -> None:
    """An object is made by hand and then declared, where that is enough to adopt it."""
    access = scene.backend.access
    if access.name in (ZONE_BACKEND, ROOT):
        access = scene.lab.backends["bind"].access
    hub = next(
        h
        for h in scene.author.resources.copy().values()
        if (h.file, h.backend) == (HUBS, access.name)
    )
    with _one_at_a_time:
        found = access.plant(scene.author.unused_name(access.name), hub.type, "")
        if found is None:
            raise Missed
        scene.checker.heirlooms[found.subject] = found
    scene.author.adopt(scene.random, found)


def fill_zone(scene: Scene) -> None:
    """Half of the zone file is there before the replicas start."""
    bind = scene.backend.server
    assert isinstance(bind, Bind)
    for each in [r for r in scene.author.resources.values() if r.file == ZONE_FILE][::2]:
        values = (line.split(" ", 4)[4] for line in each.zone_lines())
        bind.add(each.name, each.type, *values, ttl=60)


def withdraw(scene: Scene) -> None:
    """The usurpers of this backend leave, and the declared objects are due again."""
    with scene.checker.lock:
        for found in scene.checker.foreign.copy():
            if found.backend == scene.backend.access.name and found.name in scene.author.squatted:
                scene.checker.foreign.remove(found)
                access = scene.backend.access
                (access.clear if found.type == "HelmRelease" else access.delete)(found)
                scene.author.squatted.remove(found.name)


def move_in(scene: Scene) -> None:
    """Neighbours for the whole run: in our zone or namespace, at our names, with our prefixes."""
    backend = scene.backend.access.name
    hubs = [h for h in scene.author.resources.values() if (h.file, h.backend) == (HUBS, backend)]
    if backend == ROOT:
        _plant(scene, f"x-{ROOT}", "Instance", "")
    for owner, hub in zip(("", OTHER_OWNER) * len(hubs), hubs, strict=False):
        _plant(scene, f"{hub.name}abcd2345" if hub.lineage else f"x{hub.name}", hub.type, owner)
        if hub.type == "A":
            scene.author.shared.add(hub.name)
            _plant(scene, hub.name, "TXT", owner or _strangers(scene)[0])


def _strangers(scene: Scene) -> tuple[str, ...]:
    """The owners whose objects must be left alone. In an exclusive zone, nobody's are not."""
    return (OTHER_OWNER,) if scene.backend.access.name == ZONE_BACKEND else ("", OTHER_OWNER)


def _plant(scene: Scene, name: str, type: str, owner: str) -> None:
    planted = scene.backend.access.plant(name, type, owner)
    scene.journal.note(f"planted {planted}")
    if planted is None:
        scene.author.squatted.discard(name)
        raise Missed
    scene.checker.foreign.add(planted)


def _pick(scene: Scene, fits: Callable[[Found], bool]) -> Found:
    there = scene.backend.access.read()
    ours = [each for each in there if each.owner == OWNER and each.values and fits(each)]
    if not ours:
        raise Missed
    # Half of the time on what was written last, where the backend tells.
    ours.sort(key=lambda each: (int(each.version or 0), each.key))
    latest = ours[-1].version and scene.random.random() < 0.5
    found = ours[-1] if latest else scene.random.choice(ours)
    scene.journal.note(f"a hand falls on {found}")
    return found

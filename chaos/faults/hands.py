"""What other people do to the backends."""

import threading
from collections.abc import Callable

from chaos.author import HUBS
from chaos.backends.access import EDITED_VALUE, OTHER_OWNER, OWNER, Found
from chaos.faults.scene import Scene
from chaos.journal import Missed

# So that no hand falls on what another has just planted.
_one_at_a_time = threading.Lock()


def delete(scene: Scene) -> None:
    with _one_at_a_time:
        found = _pick(scene, lambda _: True)
        scene.checker.handled.add(found.subject)
        if not scene.backend.access.delete(found):
            raise Missed


def edit(scene: Scene) -> None:
    with _one_at_a_time:
        found = _pick(scene, lambda each: each.type != "CNAME" and EDITED_VALUE not in each.values)
        if not scene.backend.access.edit(found):
            raise Missed


def usurp(scene: Scene) -> None:
    """Someone else's object takes a declared key, until `withdraw`."""
    with _one_at_a_time:
        resource = scene.author.cede(scene.random, scene.backend.access.name)
        scene.checker.handled.add(resource.subject)
        _plant(scene, resource.name, resource.type, scene.random.choice(("", OTHER_OWNER)))


def withdraw(scene: Scene) -> None:
    """The usurpers of this backend leave, and the declared objects are due again."""
    with scene.checker.lock:
        for found in scene.checker.foreign.copy():
            if found.backend == scene.backend.access.name and found.name in scene.author.squatted:
                scene.checker.foreign.remove(found)
                scene.backend.access.delete(found)
                scene.author.squatted.remove(found.name)


def move_in(scene: Scene) -> None:
    """Neighbours for the whole run: in our zone or namespace, at our names, with our prefixes."""
    backend = scene.backend.access.name
    hubs = [h for h in scene.author.resources.values() if (h.file, h.backend) == (HUBS, backend)]
    for owner, hub in zip(("", OTHER_OWNER) * len(hubs), hubs, strict=False):
        _plant(scene, f"{hub.name}abcd2345" if hub.lineage else f"x{hub.name}", hub.type, owner)
        if hub.type == "A":
            scene.author.shared.add(hub.name)
            _plant(scene, hub.name, "TXT", owner)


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

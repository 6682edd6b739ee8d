"""Edits the manifests as a user would, leaving them valid."""

from reconciler.model.errors import ManifestError
from tests.simulation import manifests as m
from tests.simulation.referee import HERD


def nth(items, index):
    items = list(items)
    return items[index % len(items)] if items else None


class Author:
    def __init__(self, installation, referee):
        self.it, self.referee = installation, referee

    def document(self, pick, kind=""):
        declared = self.it.manifests.items()
        return nth((d for a, d in declared if a.startswith(kind) and HERD not in a), pick)

    def put(self, document, mishap=None):
        self.befall(document, mishap)
        self.declare(self.it.manifests | {m.address_of(document): document})

    def befall(self, document, mishap):
        if mishap:
            self.it.world.routes[document["backend"]].mishaps.append(mishap)

    def declare(self, manifests):
        """An edit that the loader refuses is taken back."""
        before = self.it.manifests
        try:
            self.it.declare(*manifests.values())
        except ManifestError:
            self.it.declare(*before.values())
        self.referee.drop_anchors()

    def without(self, gone, heir=None):
        address, rest = m.address_of(gone), {}
        for other, document in self.it.manifests.items():
            if address in document.get("dependsOn", ()):
                document = m.edited(document, dependsOn=[heir] if heir else [])
            if m.source_of(document) == address:
                document = m.edited(document, value=m.output(heir) if heir else "1")
            if other != address:
                rest[other] = document
        return rest

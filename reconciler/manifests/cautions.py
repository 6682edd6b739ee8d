"""Warnings: what is valid, and probably not what was meant."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from reconciler.manifests.revision import Manifest, Revision
from reconciler.model import pointer
from reconciler.model.address import Address
from reconciler.model.errors import Problem, SpecError
from reconciler.model.value import replace
from reconciler.providers.contract.zones import ServesZones


def with_cautions(manifests: Iterable[Manifest], problems: list[Problem]) -> Iterable[Manifest]:
    """Those manifests that `cautions` warns of, with the warnings in their targets.

    What it finds to be an error is added to `problems`.
    """
    scopes: dict[tuple[str, str], list[tuple[Manifest, int]]] = defaultdict(list)
    for manifest in manifests:
        for index, target in enumerate(manifest.targets):
            scopes[manifest.backend.name, target.scope].append((manifest, index))
    warned: dict[Address, Manifest] = {}
    for found in scopes.values():
        provider = found[0][0].backend.provider
        if not issubclass(provider, ServesZones):
            continue
        for at, warning in provider.cautions([each.targets[index] for each, index in found]):
            manifest, index = found[at]
            if isinstance(warning, SpecError):
                path = ("spec", *pointer.split(warning.pointer))
                problems.append(manifest.document.problem(path, str(warning)))
                continue
            targets = list(warned.get(manifest.address, manifest).targets)
            targets[index] = replace(targets[index], warnings=(*targets[index].warnings, warning))
            warned[manifest.address] = replace(manifest, targets=tuple(targets))
    return warned.values()


def resource_warnings(revision: Revision) -> Iterator[Problem]:
    """The warnings in targets, with file and line. One may recur for each part or backend."""
    for manifest in revision.resources.values():
        for target in manifest.targets:
            for warning in target.warnings:
                path = ("spec", *pointer.split(warning.pointer))
                yield manifest.document.problem(path, warning.message)

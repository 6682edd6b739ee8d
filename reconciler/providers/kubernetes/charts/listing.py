"""Which files a bundle's `files` and `kustomize` stand for."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconciler.documents import Document, read_documents
from reconciler.model import pointer
from reconciler.model.errors import ManifestError, Problem
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.support.inputs import walk

SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PLUGIN_FIELDS = frozenset({"generators", "transformers", "validators"})
# The fields of a kustomization, or of a plugin's settings, whose values can be paths.
_PATH_FIELDS = _PLUGIN_FIELDS | {
    "additionalValuesFiles",
    "bases",
    "components",
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "patches",
    "patchesStrategicMerge",
    "path",
    "paths",
    "resources",
    "targetFilePath",
    "valuesFile",
}
# Where a kustomization has nothing but paths, URLs and inline documents.
_CERTAIN_PATH = re.compile(
    r"(resources|bases|components|crds|configurations|patchesStrategicMerge)/\d+"
    r"|(generators|transformers|validators)/\d+|(patches|patchesJson6902|replacements)/\d+/path"
    r"|(configMap|secret)Generator/\d+/(files|envs)/\d+"
)
_NO_LOCAL_PATH = re.compile(r"[\n{:?]|//|^github\.com/")
_INLINE = re.compile(r"[\s{]")
_COMMIT = re.compile(r"\b[0-9a-f]{40}\b")


def visible_files(directory: Path) -> Iterator[Path]:
    return walk(directory, lambda name: not name.startswith("."))


def matches(pattern: Path) -> list[Path]:
    # The manifest's own directory may have a name that looks like a pattern.
    root = next(path for path in (pattern, *pattern.parents) if path.exists())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    found: list[Path] = []
    for path in [root] if root == pattern else sorted(root / name for name in names):
        if path.is_dir():
            found += (file for file in visible_files(path) if file.suffix in SUFFIXES)
        else:
            found.append(path)
    return found


def kustomization_in(directory: Path) -> Path | None:
    return next(filter(Path.is_file, (directory / name for name in _KUSTOMIZATIONS)), None)


def kustomized(directory: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Every local file that `kustomize build` reads. Raises `ManifestError` for a kustomization."""
    seen = set() if seen is None else seen
    if (file := kustomization_in(directory)) is None or file.resolve() in seen:
        return
    seen.add(file.resolve())
    above = frozenset(seen)
    yield file
    for document in read_documents(file.read_bytes(), str(file)):
        for text in _paths_in(document.tree, _PATH_FIELDS):
            yield from _named(directory, text, seen)
        for text in _paths_in(document.tree, _PLUGIN_FIELDS):
            # A plugin's settings stand in files or inline. Their paths are relative to its user.
            files = _named(directory, text, set(above))
            for settings in [text.encode()] if "\n" in text else map(Path.read_bytes, files):
                with suppress(ManifestError):  # kustomize says what is wrong with it
                    trees = [each.tree for each in read_documents(settings, "")]
                    for path in _paths_in(trees, _PATH_FIELDS):
                        yield from _named(directory, path, seen)


def kustomize_inputs(directory: Path) -> Iterator[Path]:
    """As `kustomized`, but it ends at a broken kustomization, which fails only its own render."""
    with suppress(ManifestError):
        yield from kustomized(directory)


def missing_files(directory: Path) -> Iterator[Problem]:
    """Yield a problem for each local path that a kustomization names, and that leads nowhere."""
    for document, path, text in _not_on_disk(directory):
        if not _NO_LOCAL_PATH.search(text):
            yield document.problem(path, f"{text} is no file and no kustomization")


def has_moving_base(directory: Path) -> bool:
    """Whether a kustomization names something remote, other than by a commit's id."""
    named = (text for _, _, text in _not_on_disk(directory))
    return any(not (_INLINE.search(text) or _COMMIT.search(text)) for text in named)


def _not_on_disk(directory: Path) -> Iterator[tuple[Document, Sequence[str], str]]:
    for file in (each for each in kustomize_inputs(directory) if each.name in _KUSTOMIZATIONS):
        with suppress(ManifestError):  # Its render says what is wrong with it.
            for document in read_documents(file.read_bytes(), os.path.relpath(file, directory)):
                for path, text in trees.nodes(document.tree):
                    named = isinstance(text, str) and _CERTAIN_PATH.fullmatch("/".join(path))
                    if named and not any(_named(file.parent, text, set())):
                        yield document, path, text


def config_map_sources(files: Iterable[Path]) -> set[Path]:
    """The files that a `configMapGenerator` in any of these reads."""
    return {
        path
        for file in files
        if file.name in _KUSTOMIZATIONS
        for document in read_documents(file.read_bytes(), str(file))
        for text in _paths_in(pointer.lookup(document.tree, "/configMapGenerator"), _PATH_FIELDS)
        for path in _named(file.parent, text, set())
    }


def _named(directory: Path, text: str, seen: set[Path]) -> Iterator[Path]:
    # A generator's file may be written `key=path`.
    for path in dict.fromkeys((directory / text, directory / text.rpartition("=")[2])):
        if os.path.isdir(path):  # noqa: PTH112 (inline patches are too long for `Path`)
            yield from kustomized(path, seen)
        elif os.path.isfile(path):  # noqa: PTH113
            yield path


def _paths_in(tree: Any, fields: Collection[str], field: str = "") -> Iterator[str]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from _paths_in(value, fields, name)
    elif isinstance(tree, list):
        for item in tree:
            yield from _paths_in(item, fields, field)
    elif isinstance(tree, str) and field in fields:
        yield tree

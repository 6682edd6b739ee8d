"""The local files that a bundle is rendered from."""

import glob
import os
import re
import tarfile
from collections.abc import Iterator
from hashlib import sha256
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

from reconciler.documents import read_documents
from reconciler.providers import SpecError
from reconciler.providers.kubernetes.specs import BundleSpec

_SUFFIXES = (".yaml", ".yml", ".json")
_MOST_FILES = 20_000
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# The fields of a kustomization whose values, at any depth, can be paths.
_PATH_FIELDS = frozenset(
    {
        "additionalValuesFiles",
        "bases",
        "components",
        "configurations",
        "crds",
        "env",
        "envs",
        "files",
        "generators",
        "patches",
        "patchesStrategicMerge",
        "path",
        "resources",
        "transformers",
        "validators",
        "valuesFile",
    }
)


def check_paths(spec: BundleSpec) -> None:
    for index, pattern in enumerate(spec.files or ()):
        if not _matches(pattern):
            raise SpecError(f"/files/{index}", f"no file matches {pattern}")
    if spec.kustomize and not _kustomization(spec.kustomize):
        raise SpecError("/kustomize", f"there is no kustomization.yaml in {spec.kustomize}")
    chart = spec.helm and spec.helm.chart
    if isinstance(chart, Path) and not (chart.is_file() or (chart / "Chart.yaml").is_file()):
        advice = "a remote chart needs `repo` and `version`"
        raise SpecError("/helm/chart", f"there is no chart at {chart}; {advice}")


def asks_for_kind_in(chart: Path, api_version: str) -> bool:
    """Whether the chart or a subchart spells out `group/version/Kind`."""
    question = re.compile(re.escape(api_version.encode()) + rb"/[A-Z]")
    files = [chart] if chart.is_file() else _walk(chart)
    return any(question.search(text) for f in files for text in _unpacked(f.name, f.read_bytes()))


def _unpacked(name: str, data: bytes) -> Iterator[bytes]:
    if not name.endswith((".tgz", ".tar.gz")):
        yield data
        return
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield from _unpacked(member.name, file.read())


def inputs_of(spec: BundleSpec) -> list[Path]:
    """Raises `SpecError` for a file that is missing, or was cut to nothing."""
    check_paths(spec)
    files = sources = [path for pattern in spec.files or () for path in _matches(pattern)]
    if spec.kustomize:
        files = list(_kustomized(spec.kustomize, set()))
        sources = [path for path in files if path.suffix in _SUFFIXES]
    if spec.helm and isinstance(chart := spec.helm.chart, Path):
        files = [chart] if chart.is_file() else list(_walk(chart))
        templates = (path for path in files if path.is_relative_to(chart / "templates"))
        # Helm makes no object of these, and charts often leave them empty.
        sources = [path for path in templates if path.name != "NOTES.txt" and path.name[0] != "_"]
    for path in sources:
        if not path.stat().st_size:
            raise SpecError("", f"{path} is empty; if that is meant, put a comment in it")
    return list(dict.fromkeys(files))


def fingerprint(files: list[Path]) -> bytes:
    digest = sha256()
    for path in files:
        digest.update(bytes(path) + sha256(path.read_bytes()).digest())
    return digest.digest()


def _matches(pattern: Path) -> list[Path]:
    # The manifest's own directory may have a name that looks like a pattern.
    root = next(path for path in (pattern, *pattern.parents) if path.exists())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    found: list[Path] = []
    for path in [root] if root == pattern else sorted(root / name for name in names):
        found += [f for f in _walk(path) if f.suffix in _SUFFIXES] if path.is_dir() else [path]
    return found


def _walk(directory: Path) -> Iterator[Path]:
    """Unlike `os.walk`, it fails on a directory that it cannot read."""
    visits = count(1)

    def below(parent: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = parent.resolve()
        for path in () if real in above else sorted(parent.iterdir()):
            if next(visits) > _MOST_FILES:
                raise SpecError(
                    "", f"{directory} holds more than the limit of {_MOST_FILES:,} files"
                )
            if not path.name.startswith("."):
                yield from below(path, (*above, real)) if path.is_dir() else [path]

    return below(directory, ())


def _kustomization(directory: Path) -> Path | None:
    return next(filter(Path.is_file, (directory / name for name in _KUSTOMIZATIONS)), None)


def _kustomized(directory: Path, seen: set[Path]) -> Iterator[Path]:
    if (file := _kustomization(directory)) is None or file.resolve() in seen:
        return
    seen.add(file.resolve())
    yield file
    for document in read_documents(file.read_bytes(), str(file)):
        for text in _paths_in(document.tree):
            # A generator's file may be written `key=path`.
            path = directory / text.rpartition("=")[2]
            if os.path.isdir(path):  # noqa: PTH112 (inline patches are too long for `Path`)
                yield from _kustomized(path, seen)
            elif os.path.isfile(path):  # noqa: PTH113
                yield path


def _paths_in(tree: Any, field: str = "") -> Iterator[str]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from _paths_in(value, name)
    elif isinstance(tree, list):
        for item in tree:
            yield from _paths_in(item, field)
    elif isinstance(tree, str) and field in _PATH_FIELDS:
        yield tree

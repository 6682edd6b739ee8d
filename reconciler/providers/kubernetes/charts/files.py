"""Reads a chart's files, from a directory or an archive, and writes a chart out of some of them."""

import re
import tarfile
from collections.abc import Iterator, Mapping
from io import BytesIO
from pathlib import Path

from reconciler.providers.support.inputs import files_at

_CHART = r"(charts/[^/]+/)*"
_ARCHIVE = re.compile(rf"{_CHART}charts/[^/]+\.tgz")
_CRD = re.compile(rf"{_CHART}crds/.+")
_SETTINGS = re.compile(rf"{_CHART}((Chart|requirements|values)\.yaml|\.helmignore)")


def files_of(chart: Path) -> dict[str, bytes]:
    if chart.is_dir():
        return {str(path.relative_to(chart)): path.read_bytes() for path in files_at(chart)}
    return dict(_unpacked(chart.read_bytes()))


def write_files(files: Mapping[str, bytes], directory: Path) -> None:
    for name, data in files.items():
        if (path := (directory / name).resolve()).is_relative_to(directory.resolve()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def flattened(chart: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the chart's files, with a directory in the place of each subchart's archive."""
    queue = list(files_of(chart).items())
    while queue:
        name, data = queue.pop()
        if _ARCHIVE.fullmatch(name):
            queue += ((f"{name}.d/{inner}", content) for inner, content in _unpacked(data))
        else:
            yield name, data


def only_crds(chart: Path) -> dict[str, bytes]:
    """The chart with no template, so that Helm can tell which subcharts' `crds/` are in use.

    It is empty if there is no `crds/` at all.
    """
    kept = {
        name: data
        for name, data in flattened(chart)
        if _CRD.fullmatch(name) or _SETTINGS.fullmatch(name)
    }
    return kept if any(map(_CRD.fullmatch, kept)) else {}


def _unpacked(data: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=BytesIO(data)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name.partition("/")[2], file.read()

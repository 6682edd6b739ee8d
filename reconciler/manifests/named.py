"""Files that a manifest names (a chart, a kubeconfig) are not manifests themselves."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path


class NamedPaths:
    def __init__(self, named: Iterable[Path]) -> None:
        self._paths: set[Path] = set()
        for path in named:
            if "\0" not in str(path):
                matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 - it is absolute
                self._paths.update(map(_normal, (str(path), *matches)))

    def cover(self, path: Path) -> bool:
        path = _normal(path)
        return path in self._paths or not self._paths.isdisjoint(path.parents)


def _normal(path: Path | str) -> Path:
    return Path(os.path.realpath(path))

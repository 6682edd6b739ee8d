"""The author's files, as text by path."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

# What reading a document raises if it was cut, as a key is then missing or holds an empty text.
CUT = (KeyError, TypeError, AttributeError)


class Save(NamedTuple):
    """A further save of one file, so many seconds after the first of its edit."""

    after: float
    path: str
    text: str


class Files(dict[str, str]):
    def matching(self, *patterns: str) -> list[str]:
        return sorted(path for path in self if any(fnmatch(path, each) for each in patterns))

    def put(self, path: str, *documents: Mapping[str, object]) -> None:
        text = yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False)
        self[path] = text or "# Nothing is left here.\n"

    @contextmanager
    def editing(self, path: str) -> Iterator[list[Any]]:
        """Give the documents of a file, which may be new, and write them back."""
        documents = list(yaml.load_all(self.get(path, ""), yaml.CSafeLoader))
        yield documents
        self.put(path, *documents)

    def write(self, directory: Path, before: Mapping[str, str]) -> None:
        """Change a directory that holds `before`. Each file changes in one step."""
        for name in before.keys() - self.keys():
            (directory / name).unlink()
            with suppress(OSError):  # it holds other files
                (directory / name).parent.rmdir()
        for name, text in self.items():
            if text != before.get(name):
                draft, path = directory.with_name(".draft"), directory / name
                draft.write_text(text)
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)


@lru_cache(maxsize=1024)
def documents_in(text: str) -> tuple[Any, ...]:
    """Return the mappings in a YAML text, with every scalar as text, or none if it is not YAML."""
    try:
        return tuple(d for d in yaml.load_all(text, yaml.CBaseLoader) if isinstance(d, dict))
    except yaml.YAMLError:
        return ()

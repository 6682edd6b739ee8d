"""Finds and reads a root module's files, so that tofu can run on a copy of them."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from reconciler.model.value import PartlyCompared
from reconciler.providers import SpecError
from reconciler.providers.support.inputs import walk

_CONFIGURATION = (".tf", ".tofu", ".tf.json", ".tofu.json")
_NEVER_SOURCE = (".git", ".reconciler", ".terraform")
_VARIABLES = (".tfvars", ".tfvars.json")
# A quoted path that leads upwards, as far as it is literal, and what makes it a module's own.
_UPWARDS = re.compile(
    r'(?:(source"?\s*[=:]\s*"(?:\./)?|"\$\{path\.module\}/)|"(?:\$\{path\.(?:root|cwd)\}/|\./)?)'
    r'(\.\.(?:/[^"$*/\\\n\0]+(?=["/]))*)["/]'
)
# A path that leads upwards from something computed, and what takes a missing file for no error.
_COMPUTED = re.compile(
    r"dirname\([^\n]*\b(?:path|local|var)\.|(?:%s|(?<!path\.module)(?<!path\.root)(?<!path\.cwd)\})/\.\."
)
_LENIENT = re.compile(r"\bfile(?:set|exists)\(|\b(?:try|can)\([^\n]*file\w*\(")
_ABOVE_ROOT = re.compile(
    r"dirname\((?:abspath\()?path\.(?:root|cwd)\)|abspath\(path\.(?:root|cwd)\)\}/\.\."
)
_ASSIGNED = re.compile(r"^([\w-]+)\s*=", re.MULTILINE)
_NOT_COPIED = 'tofu runs on a copy, which holds only the paths that the HCL spells out as "../…"'


def is_configuration(path: Path) -> bool:
    return path.name.endswith(_CONFIGURATION) and not path.name.startswith(".")


def module_files(directory: Path) -> Iterator[Path]:
    """Yield the directory's files, and those of the modules and files above it that they name."""
    return _files(directory, set())


def _files(directory: Path, seen: set[Path]) -> Iterator[Path]:
    """Each place that is taken whole is added to `seen`."""
    root = Path(os.path.normpath(directory))
    queue = [root]
    while queue:
        place = queue.pop()
        if place in seen:
            continue
        for path in walk(place, _is_source) if place.is_dir() else [place]:
            if path in seen or not path.is_file():
                continue
            seen.add(path)
            yield path
            if is_configuration(path) or (path.parent == root and path.name.endswith(_VARIABLES)):
                for own, name in dict.fromkeys(_UPWARDS.findall(path.read_text(errors="replace"))):
                    # A bare path is the root's, unless it is handed on to `path.module`.
                    bases = (path.parent,) if own else (path.parent, root)
                    queue += (Path(os.path.normpath(base / name)) for base in bases)
        seen.add(place)


def _is_source(name: str) -> bool:
    return not (name in _NEVER_SOURCE or ".tfstate" in name or name.startswith(".."))


class Sources(PartlyCompared):
    """All that tofu reads. Every copy of a revision is equal."""

    unshown = ("files", "var_files")
    uncompared = ("original", "places")

    root: Path
    files: Mapping[Path, bytes]
    executables: frozenset[Path]
    var_files: tuple[tuple[str, bytes], ...]
    original: Path
    """Where the root was read."""
    places: frozenset[Path]
    """What was taken whole from there."""

    def digest(self) -> str:
        named = [*((str(path), data) for path, data in self.files.items()), *self.var_files]
        hashes = sorted((name, sha256(data).hexdigest()) for name, data in named)
        return sha256(repr(hashes).encode()).hexdigest()

    def assigned(self) -> set[str]:
        """Return the names to which its files of variables give a value."""
        loaded = ("terraform.tfvars", ".auto.tfvars", "terraform.tfvars.json", ".auto.tfvars.json")
        own = (
            d for p, d in self.files.items() if p.parent == self.root and p.name.endswith(loaded)
        )
        return {name for data in (*own, *(d for _, d in self.var_files)) for name in _names(data)}

    def check_remote(self, name: str, directory: Path) -> None:
        """Refuse a downloaded module that looks above the root for what the copy lacks."""
        files = sorted(filter(is_configuration, directory.iterdir()))
        texts = {path: path.read_text(errors="replace") for path in files if path.is_file()}
        for path, text in texts.items() if any(map(_LENIENT.search, texts.values())) else ():
            above = (each for own, each in _UPWARDS.findall(text) if not own)
            # A bare path that the module has itself is one that it hands on to `path.module`.
            named = [e for e in above if f'"{e}' not in text or not (directory / e).exists()]
            for each in (*named, *[".."] * bool(_ABOVE_ROOT.search(text))):
                self.require(f"{path.name} of the module {name}", each)

    def require(self, origin: str, name: str) -> None:
        """Refuse a path that leads out of the copy, where `fileset` would find nothing."""
        path = Path(os.path.normpath(self.original / name))
        if self.places.isdisjoint((path, *path.parents)):
            advice = f'make it absolute, or add to the HCL: locals {{ copied = "{name}" }}'
            raise SpecError("/vars", f"{origin} names {name}, but {_NOT_COPIED}; {advice}")

    def write(self, directory: Path) -> None:
        for name, data in self.files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            if name in self.executables:
                path.chmod(0o700)


def read_sources(directory: Path, var_files: Sequence[Path], values: object = None) -> Sources:
    """`values` are those that variables get in other ways than by a file."""
    root, places = Path(os.path.normpath(directory.absolute())), set[Path]()
    paths = list(_files(root, places))
    if not any(path.parent == root and is_configuration(path) for path in paths):
        # tofu would plan to delete everything.
        raise SpecError("/dir", "`dir` holds no .tf files")
    top = os.path.commonpath([root, *paths])
    files = {path.relative_to(top): path.read_bytes() for path in paths}
    given = {file.name: file.read_text(errors="replace") for file in var_files}
    _check_computed(files)
    sources = Sources(
        root.relative_to(top),
        files,
        # A revision's copy keeps no modes.
        frozenset(name for name, data in files.items() if data.startswith(b"#!")),
        tuple((file.name, file.read_bytes()) for file in var_files),
        root,
        frozenset(places),
    )
    for origin, text in (given | {"vars": json.dumps(values)}).items():
        for _, name in _UPWARDS.findall(text):
            sources.require(origin, name)
    return sources


def _names(variables: bytes) -> list[str]:
    try:
        return list(dict(json.loads(variables)))
    except (ValueError, TypeError):  # it is HCL
        return _ASSIGNED.findall(variables.decode(errors="replace"))


def _check_computed(files: Mapping[Path, bytes]) -> None:
    texts = {p: data.decode(errors="replace") for p, data in files.items() if is_configuration(p)}
    for path, text in texts.items() if any(map(_LENIENT.search, texts.values())) else ():
        if found := _COMPUTED.search(text):
            place = f"{path}:{text.count(chr(10), 0, found.start()) + 1}"
            message = f"{place}: this path is computed and leads upwards, but {_NOT_COPIED}"
            raise SpecError("/dir", f'{message}; write it as "${{path.module}}/../NAME"')

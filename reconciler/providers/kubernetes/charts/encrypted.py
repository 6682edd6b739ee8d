"""A bundle's files and a chart's values, where they are encrypted with sops."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from reconciler.documents import read_documents, typed
from reconciler.documents.helm_values import as_helm_reads
from reconciler.model import pointer
from reconciler.model.errors import ManifestError
from reconciler.model.secrets import Secrets
from reconciler.providers.kubernetes.charts.listing import SUFFIXES, config_map_sources
from reconciler.providers.kubernetes.charts.secret_flow import shapeless, with_decoys
from reconciler.providers.kubernetes.client import trees
from reconciler.providers.support import sops
from reconciler.providers.support.private import private_directory

# What an object is called shows in its address, even if sops was told to encrypt all of it.
_NAMES = ("/apiVersion", "/kind", "/type", "/metadata/name", "/metadata/namespace")
# An operator in the cluster decrypts these.
_LEFT_ENCRYPTED = "SopsSecret"


def clear_objects(data: bytes, path: Path, secrets: Secrets) -> bytes | None:
    """The clear text of a file in a bundle, or None if it is to be used as it is."""
    if not sops.is_encrypted(data):
        return None
    if path.suffix not in SUFFIXES or sops.is_cut(data):
        clear = sops.decrypt(data, path)
        text = clear.decode(errors="replace")
        values = [line.partition("=")[2] for line in text.splitlines() if path.suffix == ".env"]
        for value in values or [text]:
            secrets.add(value)
        return clear
    if any(pointer.lookup(tree, "/kind") == _LEFT_ENCRYPTED for tree in _trees(data, path)):
        return None
    return _decrypt(data, path, secrets, _NAMES)


def clear_values(data: bytes, path: Path, secrets: Secrets) -> tuple[bytes, list[str]]:
    """The clear text of an encrypted values file, and JSON Pointers to what was encrypted."""
    clear = _decrypt(data, path, secrets, ())
    try:
        pairs = [map(as_helm_reads, pair) for pair in _pairs(data, clear, path)]
        return clear, [place for pair in pairs for place in _encrypted(*pair)]
    except ValueError as error:
        raise sops.SopsError(f"{path}: {error}") from None


def clear_kustomization(
    files: Sequence[Path], secrets: Secrets
) -> tuple[dict[Path, bytes], dict[Path, bytes]] | None:
    """Every file in clear, and every file with decoys. None if nothing is encrypted."""
    contents = {path: path.read_bytes() for path in files}
    # A ConfigMap is no place for clear text, so such a file is for the application to decrypt.
    public = {path for path in config_map_sources(files) if not sops.is_cut(path.read_bytes())}
    clear = {
        path: text
        for path, data in contents.items()
        if path not in public and (text := clear_objects(data, path, secrets)) is not None
    }
    if not clear:
        return None
    decoy = partial(shapeless, kept="".join(_delimiters(contents | clear)))
    decoys = {path: _with_decoys(contents[path], text, path, decoy) for path, text in clear.items()}
    return contents | clear, contents | decoys


def _delimiters(contents: Mapping[Path, bytes]) -> Iterator[str]:
    """Yield what the replacements cut texts at, which is all that kustomize parses in one."""
    for path, data in contents.items():
        with suppress(ManifestError):  # Then it holds no replacement.
            for steps, value in trees.nodes(_trees(data, path) if b"delimiter" in data else []):
                if tuple(steps[-2:]) == ("options", "delimiter"):
                    yield str(value)


@contextmanager
def laid_out(directory: Path, contents: Mapping[Path, bytes]) -> Iterator[Path]:
    """A copy of a kustomization for kustomize to build. It lasts for the block."""
    with private_directory(in_memory=True) as top:

        def copy_of(path: Path) -> Path:
            return Path(top, os.path.normpath(path.absolute()).lstrip("/"))

        for path, data in contents.items():
            copy_of(path).parent.mkdir(parents=True, exist_ok=True)
            copy_of(path).write_bytes(data)
        yield copy_of(directory)


def _with_decoys(data: bytes, clear: bytes, path: Path, decoy: Callable[[Any], Any]) -> bytes:
    text = clear.decode(errors="replace")
    if path.suffix == ".env":
        return re.sub(r"(?<==).*", lambda found: decoy(found[0]), text).encode()
    if path.suffix not in SUFFIXES:
        return str(decoy(text)).encode()
    documents = (
        with_decoys(typed(tree), [at for at in _encrypted(sealed, tree) if at not in _NAMES], decoy)
        for sealed, tree in _pairs(data, clear, path)
    )
    return "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in documents).encode()


def _decrypt(data: bytes, path: Path, secrets: Secrets, public: Sequence[str]) -> bytes:
    clear = sops.decrypt(data, path)
    for sealed, tree in _pairs(data, clear, path):
        names = [pointer.lookup(tree, place) for place in public]
        for value in (pointer.lookup(tree, place) for place in _encrypted(sealed, tree)):
            if value not in names and not isinstance(typed(value), bool):
                secrets.add(str(value))
    return clear


def _encrypted(sealed: Any, clear: Any) -> Iterator[str]:
    """Not by looking for `ENC[`: sops turns a list's comments into items, moving the rest."""
    for steps, value in trees.nodes(clear):
        place = pointer.join(steps)
        if isinstance(value, str | int | float) and pointer.lookup(sealed, place) != value:
            yield place


def _pairs(data: bytes, clear: bytes, path: Path) -> Iterator[tuple[Any, Any]]:
    return zip(_trees(data, path), _trees(clear, path), strict=False)


def _trees(data: bytes, path: Path) -> list[Any]:
    return [document.tree for document in read_documents(data, str(path))]

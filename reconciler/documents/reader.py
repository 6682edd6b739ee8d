"""Reads a YAML or JSON file into documents, within stated limits."""

import io
import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml

from reconciler.documents.composer import MAX_DEPTH, TOO_DEEP, Composer, Refusal
from reconciler.documents.lfs import IN_LFS, is_pointer
from reconciler.documents.scalars import Plain
from reconciler.documents.unchanged import without_known
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.item import Item, named_item
from reconciler.model.value import Value, replace

MAX_FILE_BYTES = 64 * 2**20
_FENCE = "this line is a Markdown code fence; remove it"
_NEWLINE = "\n"
_BLANK = re.compile(r"\s*")
_DOCUMENT_START = re.compile(r"^---(?!\S)", re.MULTILINE)
# Each costs a copy of the rest of the file.
_MOST_SYNTAX_ERRORS = 20


class Provenance(Value):
    """How a set has made a document from a template, whose file and text the document has."""

    root: tuple[str | int, ...] = ()
    """Where in that text it stands."""
    items: tuple[Item, ...] = ()
    """Outermost first."""
    label: str = ""
    """The same, for a person."""
    directory: Path | None = None
    """What its paths are relative to."""


class Document(Value, gc=False):
    file: str
    line: int
    tree: Any
    """None once it has been let go of, to save memory."""
    text: str
    """The document's own source. Lines of fields are looked up in it only to report an error."""
    provenance: Provenance | None = None

    @property
    def items(self) -> tuple[Item, ...]:
        return self.provenance.items if self.provenance else ()

    def problem(self, path: Sequence[str | int], message: str) -> Problem:
        root = self.provenance.root if self.provenance else ()
        return self.claim(Problem(self.file, self.line + self._offset((*root, *path)), message))

    def claim(self, problem: Problem) -> Problem:
        """Return the problem with the set and the item that it arose in, if any."""
        if problem.label or not (self.provenance and self.provenance.label):
            return problem
        file, line, label = problem.file, problem.line, self.provenance.label
        return Problem(file, line, f"{problem.message} (in {label})", label, named_item(self.items))

    def with_tree(self) -> "Document":
        if self.tree is not None:
            return self
        return replace(self, tree=read_documents(self.text.encode(), self.file)[0].tree)

    def _offset(self, path: Sequence[str | int]) -> int:
        try:
            node = _composed(self.text)
        except yaml.YAMLError:
            return 0
        line = 0
        for part in map(str, path):
            if isinstance(node, yaml.MappingNode):
                children = {str(key.value): (key, value) for key, value in node.value}
            elif isinstance(node, yaml.SequenceNode):
                children = {str(index): (item, item) for index, item in enumerate(node.value)}
            else:
                break
            if part not in children:
                break
            label, node = children[part]
            line = label.start_mark.line
        return line


@lru_cache(maxsize=1)  # A template can have the same error for each of thousands of items.
def _composed(text: str) -> Any:
    return yaml.compose(text, yaml.CBaseLoader)


class PartlyReadError(ManifestError):
    """With the documents that could be read, so that their own errors are told at once too."""

    def __init__(self, problems: Sequence[Problem], documents: list[Document]) -> None:
        super().__init__(problems)
        self.documents = documents


def read_documents(data: bytes, file: str, *, last_key_wins: bool = False) -> list[Document]:
    """The file's documents, without the empty ones. Raises `ManifestError`."""
    text = decode(data, file)
    if file.lower().endswith(".json"):
        return list(_read_json(text, file))
    return read_yaml(text, file, partial(Composer, last_key_wins=last_key_wins))


def reread_documents(data: bytes, file: str, known: Container[str]) -> list[Document]:
    """As `read_documents`, but a document whose text is known is not parsed, and has no tree."""
    if not known or file.lower().endswith(".json"):
        return read_documents(data, file)
    rest, found = without_known(decode(data, file), known)
    unchanged = [Document(file, line, None, text) for line, text in found]
    try:
        return sorted(read_yaml(rest, file) + unchanged, key=attrgetter("line"))
    except PartlyReadError:
        return read_documents(data, file)  # How far an error reaches depends on what follows it.


def decode(data: bytes, file: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        limit = f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it"
        raise ManifestError([Problem(file, 0, limit)])
    if is_pointer(data):
        raise ManifestError([Problem(file, 0, IN_LFS)])
    try:
        # JSON's rule for encodings is YAML's too: UTF-8, UTF-16 or UTF-32, with or without a BOM.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ManifestError([Problem(file, line, "not valid UTF-8; save it as UTF-8")]) from None


def read_yaml(
    text: str, file: str, composer: Callable[[str, list[tuple[int, str]]], Composer] = Composer
) -> list[Document]:
    # Files joined with `cat` keep their BOMs.
    text = text.replace("\n\ufeff", "\n")
    documents: list[Document] = []
    faults: list[tuple[int, str]] = []
    for _ in range(_MOST_SYNTAX_ERRORS):
        try:
            for tree, start, end in composer(text, faults).documents():
                if tree is not None:
                    source = " " * start.column + text[start.index : end.index]
                    documents.append(Document(file, start.line + 1, tree, source))
        except Refusal as refusal:
            faults.append((refusal.line, str(refusal)))
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            faults.append((line, f"invalid YAML: {error.reason}"))
        except yaml.MarkedYAMLError as error:
            faults.append(_syntax_fault(text, error))
            if text := _past(text, error):
                continue
        break
    if faults:
        raise PartlyReadError([Problem(file, *fault) for fault in faults], documents)
    return documents


def _past(text: str, error: yaml.MarkedYAMLError) -> str:
    """The documents after the one with the error, still on their own lines."""
    first = len(text) - len(text.lstrip("\n"))
    at = error.problem_mark.index if error.problem_mark else len(text)
    following = _DOCUMENT_START.search(text, max(at, first + 1))
    if not following:
        return ""
    return "\n" * text.count("\n", 0, following.start()) + text[following.start() :]


def _syntax_fault(text: str, error: yaml.MarkedYAMLError) -> tuple[int, str]:
    mark = error.problem_mark
    line = mark.line if mark else 0
    source = "".join(text.split("\n")[line : line + 1])
    if "nesting depth" in str(error.problem):
        # libyaml scans ahead, so it can meet its own, higher limit before we meet ours.
        return line + 1, TOO_DEEP
    if source.startswith("```"):
        return line + 1, _FENCE
    if re.match(r"[ -]*\t", source):
        return line + 1, "a tab is used for indentation; YAML allows only spaces"
    message = f"invalid YAML: {error.problem}"
    if (odd := text.rfind("\xa0", 0, mark.index + len(source) if mark else 0)) >= 0:
        message += f"; line {text.count(_NEWLINE, 0, odd) + 1} holds a no-break space"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    if re.search(r"[:-] +[*@%`]", source):
        message += "; put quotes around a value that starts with *, @, % or `"
    elif "${" in source:
        message += "; ${...} needs quotes inside [] or {}, and where it holds ': '"
    return line + 1, message


def _read_json(text: str, file: str) -> Iterator[Document]:
    """Documents stand one after another, or in one array."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_unique, parse_int=Plain, parse_float=Plain, parse_constant=str
    )
    line, counted, start = 1, 0, _skip_blank(text, 0)
    try:
        while start < len(text):
            if text[start] == "[":
                spans, end = _array_items(decoder, text, start)
            else:
                tree, end = decoder.raw_decode(text, start)
                spans = [(tree, start, end)]
            for tree, first, last in spans:
                line, counted = line + text.count("\n", counted, first), first
                _check_depth(tree, MAX_DEPTH)
                # JSON can escape half of a surrogate pair, which is no text.
                json.dumps(tree, ensure_ascii=False).encode()
                yield Document(file, line, tree, text[first:last])
            start = _skip_blank(text, end)
    except json.JSONDecodeError as error:
        cause = f"invalid JSON: {error.msg}"
        if text.startswith(("//", "/*", "#"), error.pos):
            cause = "JSON allows no comments; remove this one, or use YAML"
        elif text.startswith("```", error.pos):
            cause = _FENCE
        raise ManifestError([Problem(file, error.lineno, cause)]) from None
    except UnicodeError:
        raise ManifestError([Problem(file, line, "a \\u escape names no character")]) from None
    except RecursionError:
        raise ManifestError([Problem(file, line, TOO_DEEP)]) from None
    except KeyError as duplicate:
        # The JSON decoder knows no lines, but the YAML one reads JSON too and names them.
        read_yaml(text, file)
        raise ManifestError([Problem(file, line, f"duplicate key {duplicate}")]) from None


def _array_items(
    decoder: json.JSONDecoder, text: str, start: int
) -> tuple[list[tuple[Any, int, int]], int]:
    spans = []
    at = _skip_blank(text, start + 1)
    while not text.startswith("]", at):
        tree, end = decoder.raw_decode(text, at)
        spans.append((tree, at, end))
        at = _skip_blank(text, end)
        if text.startswith(",", at):
            at = _skip_blank(text, at + 1)
        elif not text.startswith("]", at):
            raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
    return spans, at + 1


def _skip_blank(text: str, start: int) -> int:
    match = _BLANK.match(text, start)
    return match.end() if match else start


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise KeyError(key)
        mapping[key] = value
    return mapping


def _check_depth(tree: Any, allowed: int) -> None:
    if isinstance(tree, dict | list):
        if not allowed:
            raise RecursionError
        for child in tree.values() if isinstance(tree, dict) else tree:
            _check_depth(child, allowed - 1)

"""JSON Pointers (RFC 6901), which name the fields of a spec."""

from collections.abc import Iterable


def join(parts: Iterable[str | int]) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def split(pointer: str) -> list[str]:
    if "~" not in pointer:
        return pointer.split("/")[1:]
    return [part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:]]


def within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith(outer + "/")


def overlap(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def lookup(tree: object, pointer: str) -> object:
    """The value at `pointer`, or None."""
    for part in split(pointer):
        if isinstance(tree, dict):
            tree = tree.get(part)
        elif isinstance(tree, list) and part.isdecimal() and int(part) < len(tree):
            tree = tree[int(part)]
        else:
            return None
    return tree

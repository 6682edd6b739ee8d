"""Comparing and editing JSON trees, without changing the ones given."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

Path: TypeAlias = Sequence[str]
Change: TypeAlias = tuple[Path, Any, Any]


def changes(old: Any, new: Any, path: Path = ()) -> Iterator[Change]:
    """Each place where two trees differ, with both values. None stands for a missing one."""
    if old == new:
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        old, new = old or {}, new or {}
        for name in new | old:
            yield from changes(old.get(name), new.get(name), (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(pair[0], pair[1], (*path, str(index)))
    else:
        yield path, old, new


def replaced(tree: Any, path: Path, value: Any) -> Any:
    """None removes the value. Mappings on the way are made, but items of lists are not."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(tree, list):
        if (index := _index(tree, step)) is None:
            return tree
        item = replaced(tree[index], rest, value)
        return [*tree[:index], *([] if item is None else [item]), *tree[index + 1 :]]
    if tree is None and value is not None:
        tree = {}
    if not isinstance(tree, dict):
        return tree
    if (child := replaced(tree.get(step), rest, value)) is None:
        return {name: other for name, other in tree.items() if name != step}
    return tree | {step: child}


def counterpart(live: Any, declared: Any, path: Path) -> Any:
    """The live value of a declared field. Named items go by name, as others may insert theirs."""
    for step in path:
        if isinstance(live, dict):
            live, declared = live.get(step), isinstance(declared, dict) and declared.get(step)
        elif isinstance(live, list) and isinstance(declared, list):
            if (index := _index(declared, step)) is None:
                return None
            declared = declared[index]
            same = live[index : index + 1]
            if name := _name(declared):
                same = [item for item in (*same, *live) if _name(item) == name]
            live = same[0] if same else None
        else:
            return None
    return live


def _index(items: list[Any], step: str) -> int | None:
    return int(step) if step.isdecimal() and int(step) < len(items) else None


def _name(item: Any) -> Any:
    return item.get("name") if isinstance(item, dict) else None

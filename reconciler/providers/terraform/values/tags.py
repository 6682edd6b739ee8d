"""The ownership mark, as the tag `reconciler` on types that have a map of `tags`."""

from reconciler.providers import Mark
from reconciler.providers.support.terraform import TAG_ATTRIBUTES
from reconciler.providers.terraform.values.schema import Block
from reconciler.providers.terraform.values.tree import Values

TAG = "reconciler"


def has_tags(block: Block) -> bool:
    return "tags" in block and block["tags"].settable and block["tags"].type == ["map", "string"]


def mark_in(block: Block, values: Values) -> Mark | None:
    return Mark.find((values["tags"] or {}).get(TAG) or "") if has_tags(block) else None


def with_mark(block: Block, config: Values, mark: Mark | None) -> Values:
    if mark is None or not has_tags(block):
        return config
    return {**config, "tags": {**(config["tags"] or {}), TAG: str(mark)}}


def without_mark(block: Block, values: Values) -> Values:
    if not has_tags(block):
        return values
    maps = {name: values[name] for name in TAG_ATTRIBUTES if isinstance(values.get(name), dict)}
    return {**values, **{n: {k: v for k, v in m.items() if k != TAG} for n, m in maps.items()}}

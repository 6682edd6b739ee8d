"""A `TerraformResource` read with its plugin's schema: its config, and how it can be found."""

from collections.abc import Collection, Mapping

from reconciler.model import pointer
from reconciler.model.digest import digest
from reconciler.model.value import Value, replace
from reconciler.providers import Address, Invalid, SpecError, Target
from reconciler.providers.support.terraform import LIKELY_IDS
from reconciler.providers.terraform.fields import TerraformResource
from reconciler.providers.terraform.lifecycle.memo import Finder, dump_finder, physical_id
from reconciler.providers.terraform.values.conversion import (
    convert_block,
    convert_value,
    did_you_mean,
)
from reconciler.providers.terraform.values.ids import is_name
from reconciler.providers.terraform.values.redaction import sensitive_values
from reconciler.providers.terraform.values.schema import Block, Catalog, Schema
from reconciler.providers.terraform.values.tags import has_tags
from reconciler.providers.terraform.values.tree import Values, canonical, is_empty


class Definition(Value):
    spec: TerraformResource
    config: Values | None = None
    """Typed by the schema. None until the target is completed, and if it is `invalid`."""
    finder: Finder | None = None
    invalid: Invalid | None = None
    fed: tuple[str, ...] = ()
    """JSON Pointers to the values that secret references give."""
    known: Values | None = None
    """`importState`, typed by the schema."""


def declare(spec: TerraformResource) -> Target[Definition]:
    return Target(
        scope="",
        key=None,
        body=Definition(spec),
        fields={"type": spec.type, "config": spec.config},
        family=physical_id(spec.type, spec.import_id) if spec.import_id else "",
        holds_data=True,
        secret_fields=("/config",),  # until the schema says which parts
    )


def complete(address: Address, target: Target[Definition], catalog: Catalog) -> Target[Definition]:
    spec = target.body.spec
    try:
        if spec.type not in catalog.resource_types:
            hint = did_you_mean(spec.type, catalog.resource_types)
            raise SpecError("/type", f"the plugin has no resource type {spec.type}{hint}")
        block = catalog.resource(spec.type).block
        config = convert_block(block, spec.config, "/config")
        known = _known(block, spec.import_state)
    except SpecError as error:
        invalid = Invalid("InvalidSpec", str(error), error.pointer)
        return replace(target, body=Definition(spec, invalid=invalid))
    # A plugin reads a secret that it cannot see as "", so that would pass for applied.
    config |= {
        n: None for n, a in block.items() if config[n] == "" and a.sensitive and not a.required
    }
    flagged = [name for name, each in block.items() if sensitive_values(each, config[name])]
    secret = {*flagged, *secret_attributes(target)}
    settings = {n: digest_of(v) for n, v in config.items() if not (n in secret or is_empty(v))}
    finder = finder_for(address, spec.type, config, spec.import_id or "", catalog)
    finder = finder.model_copy(update={"settings": settings})
    fed = tuple(each for each in target.secret_fields if each != "/config")
    return replace(
        target,
        body=Definition(spec, config, finder, fed=fed, known=known),
        family=_family(finder, config, delete_first=spec.delete_first),
        secret_fields=tuple(pointer.join(["config", name]) for name in flagged),
        memo=dump_finder(finder),
    )


def digest_of(value: object) -> str:
    """As in `Finder.settings`."""
    return digest(canonical(value))


def secret_attributes(target: Target[Definition]) -> Collection[str]:
    """The attributes that hold a secret: by the schema, or because a secret reference feeds it."""
    return {parts[1] for parts in map(pointer.split, target.secret_fields) if len(parts) > 1}


def finder_for(
    address: Address, type_: str, config: Values, import_id: str, catalog: Catalog
) -> Finder:
    schema, listing = catalog.resource(type_), catalog.listing(type_)
    likely = (n for n in LIKELY_IDS if n in schema.needs and isinstance(config[n], str))
    guess = next((n for n in likely if not schema.block[n].sensitive), None)
    return Finder(
        type=type_,
        address=address,
        import_id=import_id,
        import_id_is_name=is_name(import_id, config),
        identity=_identity(catalog.identity(type_), config),
        guess=(guess, config[guess]) if guess else None,
        listable=has_tags(schema.block) and listing is not None and not listing.needs,
    )


def findability(finder: Finder) -> str:
    """The note that says what happens after a create whose reply was lost."""
    if finder.named:
        name = "importId" if finder.import_id_is_name else "its identity in config"
        return f"named: after a lost reply it is found again by {name}"
    if finder.listable:
        return "findable: after a lost reply it is found again by its tag"
    return (
        "blind: after a lost reply it may be Held for `import` or `approve`, and a create may "
        "not see what exists; if its id follows from its config, give it as importId"
    )


def _known(block: Block, state: Mapping[str, object]) -> Values:
    if state and not state.get("id"):
        raise SpecError("/importState", "needs the id of the object that it is about")
    type_ = ["object", {name: each.type for name, each in block.items()}]
    typed = convert_value(type_, state, "/importState") if state else {}
    return {name: typed[name] for name in state}


def _identity(schema: Schema | None, config: Values) -> Values | None:
    if schema is None or not schema.needs or any(config.get(n) is None for n in schema.needs):
        return None
    return {name: config.get(name) for name in schema.block}


def _family(finder: Finder, config: Mapping[str, object], *, delete_first: bool) -> str:
    """With a family, a replace deletes first. Only tagged objects without a name can coexist."""
    if finder.name:
        return finder.name
    if finder.listable and not (delete_first or config.get("name")):
        return ""
    return f"{finder.type} of {finder.address}"

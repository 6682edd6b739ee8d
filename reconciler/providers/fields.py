"""Building blocks for the pydantic models that describe a provider's manifests."""

import os
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from reconciler.documents import typed
from reconciler.model.duration import parse_duration
from reconciler.model.frozen import frozen


class Fields(BaseModel):
    """Attributes are snake_case here and camelCase in manifests. Unknown fields are errors.

    Scalars arrive as the text that was typed, so a `str` field keeps `1.10` and `no` as they are.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


@frozen
class Origin:
    """The validation context: where a manifest lies, and the paths that it has named so far."""

    directory: Path
    named: set[Path] = field(default_factory=set)


def _beside_manifest(path: Path, info: ValidationInfo) -> Path:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - leaves an unknown ~user
    if isinstance(info.context, Origin):
        path = info.context.directory / path
        info.context.named.add(path)
    return path


# A file, directory or glob, relative to the manifest. What it names is not read as a manifest.
ManifestPath = Annotated[Path, AfterValidator(_beside_manifest)]

Duration = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s"]}),
]

# Free-form data, with unquoted scalars read as kubectl reads them.
Tree = Annotated[dict[str, Any], BeforeValidator(typed)]


class Tls(Fields):
    ca: ManifestPath | None = None
    cert: ManifestPath | None = None
    key: ManifestPath | None = None

from pathlib import Path

import jsonschema
import pytest
import yaml

from reconciler.manifests.loader import Loader
from reconciler.manifests.schema import json_schema

EXAMPLES = Path(__file__).parents[2] / "examples"
SHIPPED = sorted(path for path in EXAMPLES.iterdir() if any(path.glob("*.yaml")))


@pytest.fixture(scope="module")
def validator():
    schema = json_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("example", SHIPPED, ids=lambda path: path.name)
def test_each_example_is_valid_and_fits_the_schema(validator, example):
    revision = Loader([str(example)]).load()
    assert revision.resources
    for declaration in (*revision.backends.values(), *revision.resources.values()):
        validator.validate(yaml.safe_load(declaration.document.text))


@pytest.mark.parametrize(
    ("mistake", "valid"),
    [
        (("ttl: 60", "ttl: {fromEnv: TTL}"), True),
        (("ttl: 60", "ttl: '60'"), True),
        (("ttl: 60", "tll: 60"), False),
        (("ttl: 60", "ttl: {fromEnvironment: TTL}"), False),
        (("DnsRecord", "DnsRecords"), False),
    ],
)
def test_the_schema_agrees_with_validate(validator, directory, mistake, valid):
    text = directory.record("a", extra="  ttl: 60\n").replace(*mistake)
    assert validator.is_valid(yaml.safe_load(text)) is valid

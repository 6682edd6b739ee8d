"""A resource that gets another address with no `moved` block, and is approved as a new one."""

import pytest

from tests.providers.opentofu.stories import FIRST

pytestmark = pytest.mark.timeout(600)


def rename(estate, keys):
    def module(label):
        block = f"""
            resource "postgresql_role" "{label}" {{
              for_each = toset(split("", "{keys}"))
              name     = "{estate.name}_${{each.key}}"
            }}
            resource "terraform_data" "user" {{ input = [postgresql_role.{label}["a"].id] }}
        """
        return estate.postgresql, FIRST, block

    estate.existing(*module("old"))
    estate.write(*module("new"))
    estate.declare()
    seen = estate.seen(estate.workspace.apply("--yes"))
    held = [address for address, (status, _) in seen.items() if status == "Held"]
    assert len(held) == 2 * len(keys)
    return held


def test_the_delete_frees_the_name_before_the_create_takes_it(estate, workspace):
    estate.approve(*rename(estate, "abcdefgh"))
    workspace.apply(expect=0)
    assert set(estate.roles()) == set("abcdefgh")
    assert estate.stored() == {"first", "new", "user"}


def test_approving_the_delete_is_enough(estate, workspace):
    rename(estate, "a")
    estate.approve('postgresql_role.old["a"]')
    workspace.apply(expect=0)
    assert set(estate.roles()) == {"a"}
    assert estate.stored() == {"first", "new", "user"}

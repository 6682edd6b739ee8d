"""What is concluded from a plan, for cases that are slow to bring about on real servers."""

import hashlib
import json

import pytest

from reconciler.model.secrets import MASK, Secrets
from reconciler.providers import BackendError, SpecError, Target
from reconciler.providers.opentofu.formats import parse_plan, parse_schemas, parse_state
from reconciler.providers.opentofu.masking import Masker
from reconciler.providers.opentofu.reading import check_spelling
from reconciler.providers.opentofu.root import Member, _is_allowed
from reconciler.providers.opentofu.sources import read_sources
from reconciler.providers.opentofu.spec import RootSpec
from reconciler.providers.opentofu.survey import confirmed, is_made_of, survey


def role(name, *actions, **change):
    change = {"actions": actions, "after": {"name": name}, **change}
    return {
        "address": f"role.{name}",
        "mode": "managed",
        "type": "role",
        "name": name,
        "change": change,
    }


def stored(mode, type_, name, **attributes):
    instances = [{"attributes": attributes}]
    return {"mode": mode, "type": type_, "name": name, "provider": "p", "instances": instances}


def surveyed(*changes, account="1", drift=(), sensitive=False, unstored="", **settings):
    """Each of the roles is in the state, with its name as its id. `vars` are secret."""
    spec = RootSpec(dir=".", **settings)
    canary = {"address": "data.account.me", "values": {"id": account}}
    plan = {"format_version": "1.2", "resource_changes": changes, "resource_drift": drift}
    plan["prior_state"] = {"values": {"root_module": {"resources": [canary]}}}
    plan["configuration"] = {"root_module": {"variables": {"pw": {"sensitive": sensitive}}}}
    resources = [
        stored("managed", "role", each["name"], id=each["name"], **each.get("stored", {}))
        for each in (*changes, *drift)
        if each["name"] != unstored
    ]
    state = {"lineage": "l", "resources": [*resources, stored("data", "account", "me", id="1")]}
    root = Target(
        "", None, spec, {"vars": spec.vars}, secret_fields=("/vars/pw",) * bool(spec.vars)
    )
    parsed = parse_plan(json.dumps(plan).encode()), parse_state(json.dumps(state).encode())
    disk = {"attributes": {"size": {"optional": True}, "uuid": {"computed": True}}}
    types = {"role": {"block": {"block_types": {"disk": {"block": disk}}}}}
    schemas = json.dumps({"provider_schemas": {"": {"resource_schemas": types}}}).encode()
    return survey(*parsed, parse_schemas(schemas), root, "", Masker(Secrets()), "copy-1")


def reason(found):
    objection = found.instances["role.a"].objection
    return objection and objection.reason


def test_gone_is_believed_only_with_evidence():
    gone, sibling, canary = role("a", "create"), role("b", "no-op"), "data.account.me"
    nameless = role("a", "create", after={"size": "large"})
    many = (gone, role("c", "create"), role("d", "create"), sibling)

    assert reason(surveyed(gone, sibling)) is None
    assert reason(surveyed(gone)) == "SeemsGone"
    assert reason(surveyed(gone, canary=canary)) is None
    assert reason(surveyed(gone, sibling, canary=canary, account="")) == "SeemsGone"
    assert reason(surveyed(nameless, sibling)) == "SeemsGone"
    assert reason(surveyed(nameless, sibling, recreate=["role.*"])) is None
    assert reason(surveyed(*many, recreate=["*"])) == "ManyVanished"
    present = surveyed(role("a", "no-op"), sibling)
    assert reason(confirmed(surveyed(gone, sibling), present)) == "Unconfirmed"


@pytest.mark.parametrize(
    ("stored_id", "named"),
    [("app", True), ("shop/app", True), ("app-0a1b", False), ("apple", False), ("", False)],
)
def test_an_id_names_one_object_only_if_all_of_it_is_configured(stored_id, named):
    assert is_made_of(stored_id, {"name": "app", "in": ["shop"], "other": "le"}) is named


def test_a_plan_that_does_more_than_was_allowed_is_not_applied():
    update, quiet = role("a", "update"), role("b", "no-op")
    seen = surveyed(update, quiet)
    allowed = [Member("", seen.lineage, seen.source, seen.instances["role.a"])]

    assert _is_allowed(seen, allowed)
    assert not _is_allowed(surveyed(role("a", "delete", "create"), quiet), allowed)
    assert not _is_allowed(surveyed(update, role("b", "create")), allowed)
    assert not _is_allowed(surveyed(update, quiet, drift=[role("c", "delete")]), allowed)


def test_unmarked_copies_of_a_secret_are_masked():
    before = {"tags": {"pw": "old-secret"}, "all": ["x old-secret"], "size": "small"}
    after = {"tags": {"pw": "new-secret"}, "all": ["x new-secret"], "size": "large"}
    marks = {f"{side}_sensitive": {"tags": {"pw": True}} for side in ("before", "after")}
    change = role("a", "update", before=before, after=after, **marks)

    def shown(**settings):
        diff = surveyed(change, vars={"pw": "new-secret"}, **settings).instances["role.a"].diff
        return {each.path: (each.live, each.desired) for each in diff}

    hidden = (MASK, MASK)
    assert shown(sensitive=True) == {"all": hidden, "size": ("small", "large"), "tags/pw": hidden}
    assert shown(sensitive=False) == {"all": hidden, "size": hidden, "tags": hidden}


def test_a_hash_of_a_secret_is_masked():
    before = {"content": "a-secret", "sum": hashlib.md5(b"a-secret").hexdigest()}
    change = role("a", "delete", before=before, after=None, before_sensitive={"content": True})
    assert {each.live for each in surveyed(change).instances["role.a"].diff} == {MASK}


def updated(before, after, stored=None, **change):
    change = role("a", "update", before=before, after=after, **change)
    return surveyed(change | {"stored": before if stored is None else stored}).instances["role.a"]


def test_an_edit_that_drops_data_is_a_loss_and_a_repair_is_none():
    many = dict.fromkeys(map(str, range(12)), "")
    disks, rules = [{"size": 1, "uuid": "x"}, {"size": 2, "uuid": "y"}], [{"uuid": "x"}] * 2

    assert updated({"keys": many}, {"keys": {"0": ""}}).lost == ("keys",)
    assert updated({"rule": rules}, {"rule": []}).lost == ("rule",)
    assert updated({"disk": disks}, {"disk": disks[:1]}).lost == ("disk",)
    assert updated({"json": '{"a": 1, "b": 2}'}, {"json": "{}"}).lost == ("json",)
    assert not updated({"json": '{"a": 1, "b": 2}'}, {"json": '{"c": 3}'}).lost
    assert not updated({"rule": rules}, {"rule": rules[:1]}).lost
    assert not updated({"tags": many, "roles": list(many)}, {"tags": None, "roles": []}).lost
    assert not updated({"disk": disks}, {"disk": disks[:1]}, stored={"disk": disks[:1]}).lost
    for unknown in (True, dict.fromkeys(many, True)):
        after = {} if unknown is True else {"keys": {}}
        assert not updated({"keys": many}, after, after_unknown={"keys": unknown}).lost


def test_a_secret_is_not_taken_to_be_removed_unless_another_takes_its_place():
    marks = {f"{side}_sensitive": {"password": True, "key": True} for side in ("before", "after")}
    before = {"password": "old-secret", "key": None}

    assert "former password" in updated(before, {"password": None}, **marks).hazard
    assert not updated(before, {"password": "new-secret"}, **marks).hazard
    assert not updated(before, {"password": None, "key": "new-secret"}, **marks).hazard
    assert not updated(before, {"password": None}, stored={}, **marks).hazard


def test_a_delete_waits_while_another_instance_has_its_name():
    old = role("a", "delete", before={"id": "app", "name": "app"}, after=None)

    def hazard(**after):
        return surveyed(old, role("b", "no-op", after=after)).instances["role.a"].hazard

    assert "moved { from = role.a, to = role.b }" in hazard(name="app")
    assert not hazard(name="other", member_of="app")


def test_what_generates_a_secret_is_never_imported():
    def importable(**marks):
        change = role("a", "create", after_unknown={"id": True, "key": True}, after_sensitive=marks)
        return surveyed(change).instances["role.a"].importable

    assert importable(password=True)
    assert not importable(key=True)


def test_a_file_in_the_copy_is_not_taken_for_the_one_that_is_meant():
    def misplaced(filename):
        file = role("a", "no-op", after={"filename": filename}) | {"type": "local_file"}
        return surveyed(file).instances["role.a"].misplaced

    assert misplaced("./inventory") and misplaced("/tmp/copy-1/inventory")
    assert not misplaced("/etc/inventory")


def test_a_misspelt_variable_is_an_error():
    with pytest.raises(BackendError, match="no variable pv"):
        surveyed(vars={"pv": "x"})


def test_the_copy_holds_what_the_module_names_above_it_and_no_state(tmp_path):
    files = {
        "live/main.tf": 'module "m" { source = "../modules/m" }',
        "modules/m/main.tf": 'locals { p = file("${path.module}/../../policies/${var.p}.json") }',
        "policies/read.json": "{}",
    }
    left_out = ("live/terraform.tfstate", "live/.terraform/plugin", "other/notes")
    for name, text in (files | dict.fromkeys(left_out, "")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert set(map(str, read_sources(tmp_path / "live", ()).files)) == set(files)
    with pytest.raises(SpecError, match=r"no \.tf files"):
        read_sources(tmp_path / "other", ())


def test_a_module_that_keeps_nothing_of_the_state_is_told():
    assert surveyed(role("a", "delete"), role("b", "delete")).keeps_nothing
    assert not surveyed(role("a", "delete"), role("b", "create")).keeps_nothing  # b is only gone
    assert not surveyed().keeps_nothing


def test_a_create_waits_while_an_instance_with_its_settings_is_to_be_deleted():
    old = role("b", "delete", before={"id": "i-1", "size": "large", "note": ""}, after=None)

    def created(**after):
        new = role("a", "create", after=after | {"note": None}, after_unknown={"id": True})
        return reason(surveyed(old, new, unstored="a"))

    assert created(size="large") == "MaybeRenamed"
    assert created(size="small") is None


def test_a_path_that_leads_out_of_the_copy_is_followed_or_refused(tmp_path):
    def copied(files, var_files=(), values=None):
        for name, text in ({"live/main.tf": "", "common/a.txt": ""} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        try:
            found = read_sources(tmp_path / "live", [tmp_path / f for f in var_files], values)
        finally:
            for name in files:
                (tmp_path / name).unlink()
        return "common/a.txt" in map(str, found.files)

    assert not copied({})
    assert copied({"live/terraform.tfvars": 'd = "../common"'})
    assert copied({"live/m/main.tf": 'a = fileset("${path.root}/../common", "*")'})
    assert copied({"live/main.tf": 'a = fileset("${path.module}/../common", "*")'})
    assert copied({"live/main.tf": 'locals { copied = "../common" }'}, values={"d": "../common"})
    with pytest.raises(SpecError, match=r"vars names \.\./common"):
        copied({}, values={"d": "../common"})
    with pytest.raises(SpecError, match=r"p\.tfvars names"):
        copied({"p.tfvars": 'd = "../common"'}, ["p.tfvars"])
    for path in ("dirname(abspath(path.root))", '"${local.here}/../common"'):
        with pytest.raises(SpecError, match=r"main\.tf:2: "):
            copied({"live/main.tf": f'\na = fileset({path}, "*")'})


def test_a_remote_module_may_look_only_at_what_the_copy_holds(tmp_path):
    root, remote = tmp_path / "repository" / "live", tmp_path / "package" / "module"
    for each in (root, remote, remote.with_name("own")):
        each.mkdir(parents=True)

    def check(path, local=""):
        (root / "main.tf").write_text(local)
        (remote / "main.tf").write_text(f'a = fileset({path}, "*")')
        read_sources(root, ()).check_remote("m", remote)

    for path in ('"${path.module}/../own"', '"../own"', "path.root"):
        check(path)
    for path, name in (
        ('"${path.root}/../own"', "../own"),
        ('"../common"', "../common"),
        ("dirname(abspath(path.root))", ".."),
    ):
        with pytest.raises(SpecError, match=f'of the module m .* copied = "{name}"'):
            check(path)
        check(path, f'locals {{ copied = "{name}" }}')


def test_the_names_that_files_of_variables_assign(tmp_path):
    (tmp_path / "main.tf").write_text("")
    (tmp_path / "terraform.tfvars").write_text("a = {\n  inner = 1\n}\nb=2")
    (tmp_path / "given.json").write_text('{"c": {"inner": 1}}')
    assert read_sources(tmp_path, [tmp_path / "given.json"]).assigned() == {"a", "b", "c"}


def test_a_near_miss_of_a_variable_that_has_no_value_is_an_error():
    check_spelling({"password", "passwords", "of_another_root"}, {"password", "region"})
    with pytest.raises(BackendError, match="no variable pasword"):
        check_spelling({"pasword"}, {"password"})

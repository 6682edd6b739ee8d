"""The aws plugin on moto, under the faults that make it lie, beside OpenTofu under the same.

The table in docs/evidence.md is what these tests assert.
"""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from reconciler.conformance import Hang, HttpProxy, LoseReply, Reply, Reset
from testbed.command import document, eventually
from testbed.moto import Moto, environment
from testbed.process import spawn
from testbed.terraform import Tofu, aws_settings, link_plugins, require_isolation, tofu_program
from tests.providers.terraform.backends import (
    UNPROTECTED,
    address,
    backend,
    output,
    resource,
)

pytestmark = pytest.mark.timeout(1200)

CANARY = {"type": "aws_caller_identity"}
TRUST = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [
            {
                "Effect": "Allow",
                "Action": "sts:AssumeRole",
                "Principal": {"Service": "ec2.amazonaws.com"},
            }
        ],
    }
)


def action(*names):
    return lambda request: any(f"Action={name}&".encode() in request.body + b"&" for name in names)


class Aws:
    """moto behind a proxy, and both tools pointed at the proxy."""

    def __init__(self, moto, proxy, workspace, directory):
        self.moto, self.proxy, self.workspace = moto, proxy, workspace
        self.ec2 = moto.client("ec2")
        workspace.env |= environment(proxy.url)
        self.tofu = Tofu(directory, "aws", environment(proxy.url))
        self.tofu.skip_checksums()

    def declare(self, *resources, canary=CANARY, **settings):
        spec = {"canary": canary} if canary else {}
        self.workspace.write(
            backend("aws", aws_settings(self.proxy.url) | settings, **spec), *resources
        )

    def declare_in_tofu(self, resources, **settings):
        self.tofu.write(aws_settings(self.proxy.url) | {"max_retries": 1} | settings, resources)

    def vpcs(self, cidr):
        found = self.ec2.describe_vpcs()["Vpcs"]
        return sorted(vpc["VpcId"] for vpc in found if vpc["CidrBlock"] == cidr)


@pytest.fixture(scope="module")
def moto():
    require_isolation()
    with Moto() as server:
        yield server


@pytest.fixture
def aws(moto, workspace, tmp_path, name):
    workspace.owner = name
    with HttpProxy(moto.url) as proxy:
        yield Aws(moto, proxy, workspace, tmp_path / "tofu")


def as_resources(objects):
    """OpenTofu's `type.name` and config, as manifests."""
    return [resource(*reversed(each.split(".")), config) for each, config in objects.items()]


def vpc(cidr, **envelope):
    return resource("vpc", "aws_vpc", {"cidr_block": cidr}, **envelope)


def ids_in(report):
    return {each["address"]: each["outputs"]["id"] for each in report.json["resources"]}


def heads(suffix):
    return lambda request: request.method == "HEAD" and request.path.endswith(suffix)


def spares_the_canary(request):
    return not action("GetCallerIdentity")(request)


def test_what_false_reads_make_each_tool_do(aws, workspace, name):
    def objects(label, cidr):
        return {
            "aws_vpc.vpc": {"cidr_block": cidr},
            "aws_route53_zone.zone": {"name": f"{name}.{label}.test"},
            "aws_s3_bucket.a": {"bucket": f"{name}-{label}-a"},
            "aws_s3_bucket.b": {"bucket": f"{name}-{label}-b"},
            "aws_kms_key.key": {"description": f"{name}-{label}"},
            "aws_sns_topic.topic": {"name": f"{name}-{label}", "display_name": "declared"},
        }

    aws.declare_in_tofu(objects("tofu", "10.1.0.0/16"))
    aws.tofu.apply()
    resources = as_resources(objects("ours", "10.2.0.0/16"))
    aws.declare(*resources)
    made = ids_in(workspace.apply(expect=0))

    def having(status, canary):
        aws.declare(*resources, canary=canary)
        statuses = workspace.plan().statuses.items()
        return {each.partition("/")[2] for each, found in statuses if found == status}

    with aws.proxy.inject(Reply(200)):
        assert aws.tofu.planned() == {"plan": "fails"}
        assert len(having("Unknown", CANARY)) == len(resources)

    html = Reply(200, "<html></html>", "text/html")
    for faults, gone in (
        ([(Reply(200), spares_the_canary)], {"vpc", "zone", "key", "topic"}),
        ([(html, spares_the_canary)], {"vpc", "zone"}),
        ([(Reply(403), heads("-a")), (Reply(503), heads("-b"))], {"a", "b"}),
        ([(Reply(404), heads("-a")), (Reset(), heads("-b"))], {"a", "b"}),
    ):
        with ExitStack() as stack:
            for fault, when in faults:
                stack.enter_context(aws.proxy.inject(fault, when=when))
            assert {n for n, action in aws.tofu.planned().items() if action == "create"} == gone
            assert having("Held", None) == gone
            # The exception that the docs name: these faults spare the canary.
            assert having("Drifted", CANARY) == gone

    # The creates that follow meet the same fault, and the objects are not forgotten over it.
    with (
        aws.proxy.inject(Reply(403), when=heads("-a")),
        aws.proxy.inject(Reply(200), when=lambda r: "/ec2/" in r.headers.get("authorization", "")),
    ):
        workspace.apply("--timeout", "45s")
    assert ids_in(workspace.apply(expect=0)) == made
    assert len(aws.vpcs("10.2.0.0/16")) == 1


def test_a_listed_object_is_held_whatever_its_read_says(aws, workspace):
    aws.declare_in_tofu({"aws_vpc.vpc": {"cidr_block": "10.13.0.0/16"}})
    aws.tofu.apply()
    aws.declare(vpc("10.14.0.0/16"))
    workspace.apply(expect=0)
    ids = [each.encode() for cidr in ("10.13.0.0/16", "10.14.0.0/16") for each in aws.vpcs(cidr)]

    def reads_them(request):
        return action("DescribeVpcs")(request) and any(each in request.body for each in ids)

    with aws.proxy.inject(Reply(200, ""), when=reads_them):
        aws.tofu.apply()
        assert workspace.apply().statuses == {address("vpc"): "Held"}
    assert (len(aws.vpcs("10.13.0.0/16")), len(aws.vpcs("10.14.0.0/16"))) == (2, 1)
    workspace.plan(expect=0)


def test_a_create_that_the_plugin_resends_is_reported(aws, workspace):
    aws.declare_in_tofu({"aws_vpc.vpc": {"cidr_block": "10.3.0.0/16"}}, max_retries=3)
    with aws.proxy.inject(LoseReply(), when=action("CreateVpc"), nth=1):
        aws.tofu.apply()
    assert len(aws.vpcs("10.3.0.0/16")) == 2

    aws.declare(vpc("10.4.0.0/16"), max_retries=3)
    with aws.proxy.inject(LoseReply(), when=action("CreateVpc"), nth=1):
        entry = workspace.apply(expect=0)[address("vpc")]
    (spare,) = set(aws.vpcs("10.4.0.0/16")) - {entry["outputs"]["id"]}
    assert any(spare in note and "duplicate" in note for note in entry["notes"])


def test_the_plugin_resends_no_create_of_a_root(aws, workspace):
    settings = aws_settings(aws.proxy.url)
    providers = [settings, settings | {"alias": "other"}]
    first = {"terraform_data.first": {}}
    aws.tofu.write(providers, first)
    aws.tofu.apply()
    own, aliased = {"cidr_block": "10.15.0.0/16"}, {"cidr_block": "10.16.0.0/16"}
    vpcs = {"aws_vpc.own": own, "aws_vpc.aliased": aliased | {"provider": "aws.other"}}
    aws.tofu.write(providers, first | vpcs)
    env = {
        "TF_CLI_CONFIG_FILE": str(
            link_plugins(workspace.directory, [aws.tofu.source.partition("/")[2]])
        )
    }
    root = {"dir": str(aws.tofu.directory), "state": str(aws.tofu.state_file)}
    workspace.write(
        document(
            "Backend", "tofu", {"provider": "opentofu", "program": str(tofu_program()), "env": env}
        ),
        document("TerraformRoot", "prod", root),
    )
    with aws.proxy.inject(LoseReply(), when=action("CreateVpc")):
        report = workspace.finish(
            workspace.popen("apply", "-f", "manifests", "-o", "json"), timeout=900
        )
    assert {report[f"TerraformInstance/prod/{each}"]["reason"] for each in vpcs} == {
        "CreateInDoubt"
    }
    assert [len(aws.vpcs(each["cidr_block"])) for each in (own, aliased)] == [1, 1]


def test_by_default_a_lost_reply_ends_as_one_object(aws, workspace, name):
    def objects(label, cidr):
        role = {"name": f"{name}-{label}", "assume_role_policy": TRUST}
        return {"aws_vpc.vpc": {"cidr_block": cidr}, "aws_iam_role.role": role}

    creates = action("CreateVpc", "CreateRole")
    aws.declare_in_tofu(objects("tofu", "10.5.0.0/16"))
    with aws.proxy.inject(LoseReply(), when=creates):
        assert aws.tofu.apply(check=False).returncode
    assert "EntityAlreadyExists" in aws.tofu.apply(check=False).stderr
    assert len(aws.vpcs("10.5.0.0/16")) == 2

    aws.declare(*as_resources(objects("ours", "10.6.0.0/16")))
    with aws.proxy.inject(LoseReply(), when=creates) as rule:
        report = workspace.apply(expect=0)
    assert rule.hits == 2
    assert aws.vpcs("10.6.0.0/16") == [report[address("vpc")]["outputs"]["id"]]
    kinds = [report[address(each)]["notes"][0].partition(":")[0] for each in ("vpc", "role")]
    assert kinds == ["findable", "named"]


def test_a_lost_reply_and_a_false_listing_make_no_duplicate_without_a_canary(aws, workspace):
    aws.declare(vpc("10.12.0.0/16"), canary=None)
    with (
        aws.proxy.inject(LoseReply(), when=action("CreateVpc")) as create,
        aws.proxy.inject(Reply(200, ""), when=lambda request: create.hits > 0),
    ):
        assert workspace.apply()[address("vpc")]["reason"] == "CreateInDoubt"
    entry = workspace.apply(expect=0)[address("vpc")]
    assert aws.vpcs("10.12.0.0/16") == [entry["outputs"]["id"]]


def test_a_kill_during_creates_leaves_no_duplicate(aws, workspace, name):
    route53, kms, iam, s3 = map(aws.moto.client, ("route53", "kms", "iam", "s3"))
    parent = route53.create_hosted_zone(Name=f"{name}.test", CallerReference=name)["HostedZone"]
    parent_id = parent["Id"].rpartition("/")[2]
    image = aws.ec2.describe_images()["Images"][0]["ImageId"]

    def objects(label, cidr):
        record = {"zone_id": parent_id, "name": f"{label}.{name}.test", "type": "A", "ttl": 60}
        instance = {"ami": image, "instance_type": "t3.micro", "tags": {"Name": label}}
        return {
            "aws_vpc.vpc": {"cidr_block": cidr},
            "aws_instance.instance": instance,
            "aws_kms_key.key": {"description": label},
            "aws_route53_zone.zone": {"name": f"{label}.test"},
            "aws_iam_role.role": {"name": label, "assume_role_policy": TRUST},
            "aws_route53_record.record": record | {"records": ["192.0.2.1"]},
            "aws_s3_bucket.bucket": {"bucket": label},
        }

    def landed(label, cidr):
        tagged = [{"Name": "tag:Name", "Values": [label]}]
        keys = (kms.describe_key(KeyId=k["KeyId"])["KeyMetadata"] for k in kms.list_keys()["Keys"])
        zones = route53.list_hosted_zones()["HostedZones"]
        records = route53.list_resource_record_sets(HostedZoneId=parent_id)["ResourceRecordSets"]
        return {
            "vpc": len(aws.vpcs(cidr)),
            "instance": len(aws.ec2.describe_instances(Filters=tagged)["Reservations"]),
            "key": sum(each["Description"] == label for each in keys),
            "zone": sum(each["Name"] == f"{label}.test." for each in zones),
            "role": sum(each["RoleName"] == label for each in iam.list_roles()["Roles"]),
            "record": sum(each["Name"].startswith(label) for each in records),
            "bucket": sum(each["Name"] == label for each in s3.list_buckets()["Buckets"]),
        }

    def creates(request):
        return (
            action("CreateVpc", "RunInstances", "CreateRole")(request)
            or request.headers.get("x-amz-target", "").endswith(".CreateKey")
            or (request.method == "POST" and "/hostedzone" in request.path)
            or request.method == "PUT"
        )

    def kill_once_landed(process, label, cidr):
        eventually(lambda: all(landed(label, cidr).values()), timeout=300, every=1)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    theirs, ours = (f"{name}-tofu", "10.7.0.0/16"), (f"{name}-ours", "10.8.0.0/16")
    aws.declare_in_tofu(objects(*theirs))
    with aws.proxy.inject(Hang(landed=True), when=creates):
        command = aws.tofu.command("apply", "-auto-approve")
        options = {"cwd": aws.tofu.directory, "env": aws.tofu.env, "stdout": subprocess.DEVNULL}
        kill_once_landed(spawn(command, **options), *theirs)
    errors = aws.tofu.apply(check=False).stderr
    for refusal in ("EntityAlreadyExists", "but it already exists", "BucketAlreadyExists"):
        assert refusal in errors
    doubled = {each for each, count in landed(*theirs).items() if count == 2}
    assert doubled == {"vpc", "instance", "key", "zone"}

    aws.declare(*as_resources(objects(*ours)))
    with aws.proxy.inject(Hang(landed=True), when=creates), workspace.daemon() as daemon:
        kill_once_landed(daemon.process, *ours)
    assert set(workspace.apply(expect=0).statuses.values()) == {"Synced"}
    assert set(landed(*ours).values()) == {1}


def test_a_create_does_not_overwrite_what_exists(aws, workspace, name):
    s3, sns = aws.moto.client("s3"), aws.moto.client("sns")
    s3.create_bucket(Bucket=name)

    def plant(label):
        s3.put_object(Bucket=name, Key=label, Body=b"theirs")
        sns.create_topic(Name=f"{name}-{label}", Attributes={"DisplayName": "theirs"})
        return {
            "aws_s3_object.object": {"bucket": name, "key": label, "content": "declared"},
            "aws_sns_topic.topic": {"name": f"{name}-{label}", "display_name": "declared"},
        }

    def standing(label):
        topic = sns.get_topic_attributes(
            TopicArn=sns.create_topic(Name=f"{name}-{label}")["TopicArn"]
        )
        body = s3.get_object(Bucket=name, Key=label)["Body"].read().decode()
        return body, topic["Attributes"]["DisplayName"]

    aws.declare_in_tofu(plant("tofu"))
    aws.tofu.apply()
    assert standing("tofu") == ("declared", "declared")
    aws.declare(*as_resources(plant("ours")))
    assert set(workspace.apply().statuses.values()) == {"Conflict"}
    assert standing("ours") == ("theirs", "theirs")


def test_a_delete_that_only_seems_to_succeed_is_not_forgotten(aws, workspace, name):
    def role(label):
        return {"name": f"{name}-{label}", "assume_role_policy": TRUST}

    def standing():
        roles = aws.moto.client("iam").list_roles()["Roles"]
        return {each["RoleName"] for each in roles if each["RoleName"].startswith(name)}

    aws.declare_in_tofu({"aws_iam_role.role": role("tofu")})
    aws.tofu.apply()
    aws.declare(resource("role", "aws_iam_role", role("ours"), lifecycle=UNPROTECTED))
    workspace.apply(expect=0)
    aws.declare()
    with aws.proxy.inject(Reply(200, ""), when=action("DeleteRole")):
        aws.tofu.run("destroy", "-auto-approve")
        assert workspace.apply("--yes", "--timeout", "30s").code
    assert json.loads(aws.tofu.state_file.read_text())["resources"] == []
    assert standing() == {f"{name}-tofu", f"{name}-ours"}
    workspace.apply("--yes", expect=0)
    assert standing() == {f"{name}-tofu"}


def test_tags_mark_an_object_through_a_lost_database_a_replace_and_a_release(aws, workspace):
    def network(cidr, **envelope):
        subnet = {"vpc_id": output("vpc", "id"), "cidr_block": cidr.replace("/16", "/24")}
        tagged = {"cidr_block": cidr, "tags": {"team": "a"}}
        return (
            resource("vpc", "aws_vpc", tagged, **envelope),
            resource("subnet", "aws_subnet", subnet, **envelope),
        )

    def tags(cidr):
        (found,) = aws.ec2.describe_vpcs(VpcIds=aws.vpcs(cidr))["Vpcs"]
        return {tag["Key"]: tag["Value"] for tag in found["Tags"]}

    aws.declare(*network("10.10.0.0/16", lifecycle=UNPROTECTED))
    workspace.apply(expect=0)
    assert tags("10.10.0.0/16")["reconciler"].startswith(f"reconciler/1:{workspace.owner}:c:")
    workspace.database = f"sqlite:///{workspace.directory}/new.db"
    assert set(workspace.apply(expect=0).actions.values()) == {"none"}

    aws.declare(*network("10.11.0.0/16", lifecycle=UNPROTECTED))
    workspace.apply("--yes", expect=0)
    assert (len(aws.vpcs("10.10.0.0/16")), len(aws.vpcs("10.11.0.0/16"))) == (0, 1)

    aws.declare(*network("10.11.0.0/16", lifecycle={"onRemove": "keep"}))
    workspace.apply(expect=0)
    aws.declare()
    workspace.apply("--yes", expect=0)
    assert tags("10.11.0.0/16") == {"team": "a"}

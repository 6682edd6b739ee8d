"""Real Terraform plugins, and OpenTofu to compare with. Run as a module, it installs them all."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from testbed.kubernetes import ApiServer
from testbed.process import spawn
from testbed.tools import conda

_VERSIONS = {
    "aws": "6.46",
    "consul": "2.23",
    "kubernetes": "3.1",
    "local": "2.9",
    "null": "3.3",
    "postgresql": "1.26",
    "random": "3.9",
    "tls": "4.3",
    "vault": "5.9",
}


def mirror(name: str) -> Path:
    """A folder that holds the plugin as `tofu init` would lay it out."""
    package = f"terraform-provider-{name}"
    return conda(package, f"{package}={_VERSIONS[name]}").parent / "plugins"


def plugin(name: str) -> Path:
    return next(mirror(name).glob(f"*/*/{name}/*/*/terraform-provider-*"))


def require_isolation() -> None:
    """The aws plugin has a default address for every service, so it must have no route to any."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("this runs only where there is nothing but loopback; see the Makefile")


def aws_settings(url: str) -> dict[str, object]:
    """For moto at `url`, beside `testbed.moto.environment`."""
    require_isolation()
    return {
        "skip_metadata_api_check": "true",
        "s3_use_path_style": True,
        # Some requests put the account's id before the endpoint's host name.
        "http_proxy": url,
    }


def tofu_program() -> Path:
    return conda("opentofu", "opentofu=1.11") / "tofu"


def terraform_program() -> Path:
    """Its licence is not an open one, so only `make test-terraform` installs it."""
    return conda("terraform", "terraform=1.15") / "terraform"


def link_plugins(directory: Path, sources: Iterable[str]) -> Path:
    """Lay out these plugins, as `hashicorp/random`, for both programs. Return their settings."""
    plugins, settings = directory / "plugins", directory / "tofurc"
    for source, host in product(sources, ("registry.opentofu.org", "registry.terraform.io")):
        build = plugin(source.partition("/")[2]).parent
        link = plugins.joinpath(host, source, *build.parts[-2:])
        link.parent.mkdir(parents=True)
        link.symlink_to(build)
    settings.write_text(f'provider_installation {{\nfilesystem_mirror {{ path = "{plugins}" }}\n}}')
    return settings


class Tofu:
    """A working directory of OpenTofu with one plugin. It reaches no registry."""

    def __init__(self, directory: Path, name: str, env: Mapping[str, str] | None = None) -> None:
        self.directory, self.name = directory, name
        self.source = "/".join(plugin(name).relative_to(mirror(name)).parts[:3])
        self.state_file = directory / "terraform.tfstate"
        directory.mkdir(parents=True, exist_ok=True)
        settings = directory / "tofurc"
        settings.write_text(
            f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror(name)}" }}\n}}\n'
        )
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "TF_CLI_CONFIG_FILE": str(settings),
            **(env or {}),
        }

    def write(self, provider: Mapping[str, Any], resources: Mapping[str, Any]) -> None:
        """`resources` maps `type.name` to its config, in Terraform's JSON syntax."""
        by_type: dict[str, dict[str, Any]] = {}
        for address, config in resources.items():
            type_, _, name = address.partition(".")
            by_type.setdefault(type_, {})[name] = config
        main = {
            "terraform": {"required_providers": {self.name: {"source": self.source}}},
            "provider": {self.name: provider},
            "resource": by_type,
        }
        (self.directory / "main.tf.json").write_text(json.dumps(main))
        if not (self.directory / ".terraform").exists():
            self.run("init")

    def skip_checksums(self) -> None:
        """Use the plugin as a development build, so that each command does not hash it first."""
        binary = plugin(self.name)
        (self.directory / "tofurc").write_text(
            "provider_installation {\n"
            f'  dev_overrides {{ "{self.source}" = "{binary.parent}" }}\n}}\n'
        )
        (self.directory / ".terraform.lock.hcl").unlink(missing_ok=True)
        (self.directory / ".terraform").mkdir(exist_ok=True)

    def command(self, *args: str) -> list[str]:
        return [str(tofu_program()), args[0], "-no-color", "-input=false", *args[1:]]

    def run(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        with spawn(
            self.command(*args), cwd=self.directory, env=self.env, text=True, **pipes
        ) as tofu:
            stdout, stderr = tofu.communicate()
        assert not (check and tofu.returncode), stderr
        return subprocess.CompletedProcess(args, tofu.returncode, stdout, stderr)

    def apply(self, *, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run("apply", "-auto-approve", check=check)

    def planned(self) -> dict[str, str]:
        """The action for each resource name that would change. With an error, also `plan`."""
        result = self.run("plan", "-json", check=False)
        events = (json.loads(line) for line in result.stdout.splitlines() if line.startswith("{"))
        changes = (event["change"] for event in events if event["type"] == "planned_change")
        actions = {change["resource"]["resource_name"]: change["action"] for change in changes}
        return actions | ({"plan": "fails"} if result.returncode else {})


if __name__ == "__main__":
    for each in _VERSIONS:
        mirror(each)
    tofu_program()
    terraform_program()
    ApiServer().close()  # for its programs, which the test of protocol 6 runs

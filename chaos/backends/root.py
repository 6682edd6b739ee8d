"""A root module on Postgres, and the colleague who runs tofu on its state by hand."""

from collections.abc import Mapping
from pathlib import Path

from testbed.server import HOST
from testbed.terraform import Tofu, link_plugins, tofu_program


class Root:
    """The server is named in the environment, so that no edit of the HCL can lead to another."""

    def __init__(self, directory: Path, port: int) -> None:
        directory.mkdir(parents=True)
        self._env = {
            "TF_CLI_CONFIG_FILE": str(link_plugins(directory, ["hashicorp/postgresql"])),
            "PGHOST": HOST,
            "PGPORT": str(port),
            "PGUSER": "postgres",
            "PGSSLMODE": "disable",
            "PGCONNECT_TIMEOUT": "5",
        }
        self._tofu = Tofu(directory / "by-hand", "postgresql", self._env)
        self.state = self._tofu.state_file

    def backend(self, **settings: str) -> dict[str, object]:
        program = str(tofu_program())
        return {"provider": "opentofu", "program": program, "env": self._env, **settings}

    def by_hand(self, hcl: str, *arguments: str) -> str:
        """Run a command on that module. Return its complaint, if it fails."""
        (self._tofu.directory / "main.tf").write_text(hcl)
        if not (self._tofu.directory / ".terraform").exists():
            self._tofu.run("init")
        result = self._tofu.run(*arguments, check=False)
        return result.stderr if result.returncode else ""


def block(type: str, label: str, settings: Mapping[str, object]) -> str:
    """Return a resource in HCL. Each value is given as text, which tofu converts."""
    lines = "".join(f'  {name} = "{value}"\n' for name, value in settings.items())
    return f'resource "{type}" "{label}" {{\n{lines}}}\n'

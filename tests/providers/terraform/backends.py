"""Manifests for the real plugins, and ways to look at their servers and processes by hand."""

import base64
import hashlib
import hmac
import re
from contextlib import suppress
from pathlib import Path

from testbed.command import document
from testbed.server import HOST
from testbed.terraform import plugin
from testbed.vault import TOKEN

UNPROTECTED = {"protect": False}


def backend(name, config, **spec):
    spec = {"plugin": {"path": str(plugin(name))}, "timeout": "60s", **spec}
    return document("Backend", name, {"provider": "terraform", "config": config, **spec})


def resource(name, type_, config, import_id=None, **envelope):
    spec = {"type": type_, "config": config} | ({"importId": import_id} if import_id else {})
    return document("TerraformResource", name, spec, **envelope)


def address(name):
    return f"TerraformResource/{name}"


def output(name, field):
    return {"fromOutput": {"resource": address(name), "field": field}}


def role(name, lifecycle=None, **config):
    envelope = {"lifecycle": lifecycle} if lifecycle else {}
    return resource(name, "postgresql_role", {"name": name, **config}, name, **envelope)


def vault_backend(url, **spec):
    config = {"address": url, "token": TOKEN, "skip_child_token": True}
    return backend("vault", config, **spec)


def consul_backend(consul):
    return backend("consul", {"address": f"{HOST}:{consul.port}"})


def keys(label, prefix, values, **envelope):
    """A `consul_keys`. Its id is `consul`, whatever it holds."""
    blocks = [{"path": f"{prefix}/{k}", "value": v, "delete": True} for k, v in values.items()]
    return resource(label, "consul_keys", {"key": blocks}, **envelope)


def approve(workspace, *names):
    workspace.run("approve", "--yes", *map(address, names), expect=0)


def stored_bytes(workspace):
    """All of the database, its write-ahead log included."""
    files = [path for path in workspace.directory.rglob("*.db*") if path.is_file()]
    assert files
    return b"".join(path.read_bytes() for path in files)


def plugins_of(pid):
    """The ids of the plugin processes that descend from this process."""
    parents, programs = {}, {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(entry.name)] = int(
                (entry / "stat").read_text().rpartition(")")[2].split()[1]
            )
            programs[int(entry.name)] = (entry / "exe").readlink().name
    plugins = (each for each, name in programs.items() if name.startswith("terraform-provider-"))
    return [each for each in plugins if parents.get(parents[each]) == pid]


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Database:
    """The shared Postgres, with a database of the test's own for the canary."""

    def __init__(self, server, url):
        self.server, self.url, self.name = server, url, url.rpartition("/")[2]
        self.config = {"host": HOST, "port": server.port, "username": "postgres"}
        self.config["sslmode"] = "disable"
        self.canary = {"type": "postgresql_schemas", "config": {"database": self.name}}

    def backend(self, *, canary=True, config=None, **spec):
        spec |= {"canary": self.canary} if canary else {}
        return backend("postgresql", self.config | (config or {}), **spec)

    def execute(self, sql):
        return self.server.execute(sql, self.url)

    def roles(self, prefix):
        """The connection limit of each role whose name starts so."""
        sql = f"SELECT rolname, rolconnlimit FROM pg_roles WHERE rolname LIKE '{prefix}%'"
        return dict(self.execute(sql))

    def owner_of(self, database):
        sql = f"SELECT datdba::regrole::text FROM pg_database WHERE datname = '{database}'"
        return next((owner for (owner,) in self.execute(sql)), None)

    def has_password(self, role, password):
        ((stored,),) = self.execute(f"SELECT rolpassword FROM pg_authid WHERE rolname = '{role}'")
        if stored is None:
            return password is None
        _, rounds, salt, _, server_key = re.split("[$:]", stored)
        salted = hashlib.pbkdf2_hmac(
            "sha256", (password or "").encode(), base64.b64decode(salt), int(rounds)
        )
        return hmac.digest(salted, b"Server Key", "sha256") == base64.b64decode(server_key)

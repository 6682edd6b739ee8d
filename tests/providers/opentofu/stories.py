"""Pieces of HCL, a state backend whose lock outlives its holder, and a kill with no warning."""

import json
import os
import signal
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from reconciler.conformance import Hang
from testbed.command import eventually
from testbed.consul import TOKEN
from testbed.server import HOST
from testbed.vault import TOKEN as VAULT_TOKEN

MEMBER = "TerraformInstance/prod/"
FIRST = 'resource "terraform_data" "first" {}'
ROLE = """
    variable "name" {}
    variable "password" { default = null }
    resource "postgresql_role" "this" {
      name             = var.name
      connection_limit = 5
      password         = var.password
    }
"""


def role(key):
    return f'module.role["{key}"].postgresql_role.this'


def roles(estate, *keys, password="null"):
    estate.write(ROLE, file="modules/role/main.tf")
    return f"""
        module "role" {{
          source   = "../modules/role"
          for_each = toset({json.dumps(keys)})
          name     = "{estate.name}_${{each.key}}"
          password = {password}
        }}
    """


def slow(marker):
    return f"""
        resource "terraform_data" "slow" {{
          provisioner "local-exec" {{
            command = "test -e {marker} || {{ echo $$ > {marker}; exec sleep 300; }}"
          }}
        }}
    """


def output(field, resource="TerraformRoot/prod"):
    return {"fromOutput": {"resource": resource, "field": field}}


def consul_at(server):
    return f"""
        provider "consul" {{
          address = "{server.url.removeprefix("http://")}"
          token   = "{TOKEN}"
        }}
    """


def vault_at(server):
    return f"""
        provider "vault" {{
          address          = "{server.url}"
          token            = "{VAULT_TOKEN}"
          skip_child_token = true
        }}
    """


def token(label, description, after=None):
    """Consul chooses its id, so each create makes another."""
    return f"""
        resource "consul_acl_token" "{label}" {{
          description = "{description}"
          depends_on  = [{f"consul_acl_token.{after}" if after else ""}]
        }}
    """


def writes(description):
    return lambda request: request.method == "PUT" and description.encode() in request.body


def cut_power(process):
    """Kill a process and all that it has started, before any of them can react."""

    def freeze(pid):
        found = [pid]
        with suppress(OSError):  # it has just ended
            os.kill(pid, signal.SIGSTOP)
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += (each for c in children.read_text().split() for each in freeze(int(c)))
        return found

    with process:
        for pid in reversed(freeze(process.pid)) if process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def kill_between_two_creates(estate, consul, proxy, states):
    """The token `made` has been reported, and `doubted` has landed. The lock stays."""
    made, doubted = f"{estate.name}-made", f"{estate.name}-doubted"
    base = (states.backend, consul_at(proxy), FIRST)
    estate.existing(*base)
    estate.write(*base, token("made", made), token("doubted", doubted, after="made"))
    estate.declare(local=False)
    with proxy.inject(Hang(landed=True), when=writes(doubted)):
        run = estate.workspace.popen("apply", "-f", "manifests")
        eventually(lambda: consul.tokens(doubted), "the second create", timeout=200)
        eventually(lambda: estate.has_stored(*consul.tokens(made)), "the first id to be stored")
        cut_power(run)
    assert states.lock
    return made, doubted


class StateServer(ThreadingHTTPServer):
    """For tofu's `http` backend. As in S3, a lock stands until it is removed."""

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.state = self.lock = b""
        self.refusals = 0
        url = f"http://{HOST}:{self.server_port}"
        settings = "".join(f'{each}address = "{url}"\n' for each in ("", "lock_", "unlock_"))
        self.backend = f'terraform {{\nbackend "http" {{\n{settings}}}\n}}'

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200 if self.server.state else 404, self.server.state)

    def do_POST(self):
        self.server.state = self._body()
        self._answer(200)

    def do_LOCK(self):
        asked = self._body()
        if self.server.lock:
            self.server.refusals += 1
            self._answer(423, self.server.lock)
        else:
            self.server.lock = asked
            self._answer(200)

    def do_UNLOCK(self):
        self._body()
        self.server.lock = b""
        self._answer(200)

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format, *args):
        pass

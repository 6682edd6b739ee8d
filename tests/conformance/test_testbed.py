import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from testbed.command import Workspace, eventually
from testbed.server import free_port
from testbed.tools import debian

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def python(tmp_path):
    env = {"PYTHONPATH": str(CHECKOUT), "TMPDIR": str(tmp_path)}
    return Workspace(tmp_path, env=env, program=[sys.executable])


def listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_a_server_outlives_the_thread_that_started_it_but_not_the_process(python, etcd):
    script = """
import threading, time
from testbed.etcd import Etcd
etcd = Etcd()
starter = threading.Thread(target=etcd.start)
starter.start(), starter.join()
etcd.put("/alive", "yes")
print(etcd.port, flush=True)
time.sleep(600)
"""
    with python.popen("-c", script) as parent:
        port = int(parent.stdout.readline())
        assert listening(port)
        parent.kill()
    eventually(lambda: not listening(port))


def test_two_processes_never_get_the_same_port(python):
    ours = {free_port() for _ in range(60)}
    script = "from testbed.server import free_port; print(*(free_port() for _ in range(500)))"
    theirs = set(map(int, python.run("-c", script, expect=0).stdout.split()))
    assert len(ours | theirs) == 560


def test_a_traceback_fails_whatever_the_exit_code(python):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        python.run("-c", "1 / 0", expect=1)


def test_the_callers_settings_do_not_reach_the_command(workspace, monkeypatch):
    monkeypatch.setitem(os.environ, "RECONCILER_DATABASE", "postgresql://production")
    assert "RECONCILER_DATABASE" not in workspace.environment()


@pytest.mark.parametrize(("ci", "code"), [("", 0), ("true", 1)])
def test_a_suite_without_its_server_is_named_and_fails_in_ci(python, ci, code):
    (python.directory / "conftest.py").write_text((CHECKOUT / "tests/conftest.py").read_text())
    (python.directory / "test_bind.py").write_text("""
import pytest
from testbed.tools import Unavailable

@pytest.fixture(scope="session")
def bind():
    raise Unavailable("run: sudo apt-get install bind9")

def test_zone(bind):
    pass
""")
    python.env["CI"] = ci
    shown = python.run("-m", "pytest", "-q", expect=code).stdout
    assert ("test_bind.py\n    run: sudo apt-get install bind9" in shown) == (not ci)


def test_a_service_that_came_with_a_package_is_left_off(tmp_path, monkeypatch):
    """The programs are stand-ins, in which a unit is a file under `enabled/` and `running/`."""
    programs = {
        "sudo": 'shift; "$@"',
        "dpkg-query": "exit 1",
        "apt-get": "touch enabled/named.service running/named.service",
        "systemctl": """verb=$1; shift; case $verb in
            list-unit-files) ls enabled | sed 's/$/ enabled enabled/';;
            disable) cd enabled && rm "$@";;
            stop) cd running && rm "$@";; esac""",
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    for state in ("enabled", "running"):
        (tmp_path / state).mkdir()
        (tmp_path / state / "ssh.service").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    debian("bind9")
    assert [unit.name for unit in tmp_path.glob("*/*.service")] == ["ssh.service"] * 2

import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from testbed.command import Workspace

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def demo(tmp_path, coredns):
    """`coredns` and `postgres` are asked for only so that a missing program is reported as such."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = {"PYTHONPATH": str(CHECKOUT), "TMPDIR": str(scratch)}
    yield Workspace(tmp_path, env=env, program=(sys.executable, "-m", "testbed.demo"))
    assert not list(scratch.iterdir())


def test_the_demo_holds_on_sqlite(demo):
    assert "Every step held" in demo.run(expect=0).stdout


def test_the_demo_holds_on_postgres(demo, postgres):
    shown = demo.run("--postgres", expect=0).stdout
    assert "postgresql://" in shown
    assert "Every step held" in shown


def test_an_interrupted_demo_leaves_no_server_behind(demo):
    process = demo.popen()
    ports = []
    for line in process.stdout:
        ports += map(int, re.findall(r"127\.0\.0\.1:(\d+)", line))
        if "daemon" in line:
            break
    process.send_signal(signal.SIGINT)
    assert demo.finish(process).code == 130
    assert len(ports) == 3
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))

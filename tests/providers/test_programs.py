"""A program ends by its deadline, with its helpers, however it was started."""

import gc
import os
import pty
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest

from reconciler.providers.support import programs
from reconciler.providers.support.programs import ProgramError, ProgramMissing, ProgramTimeout
from testbed.waiting import eventually
from tests.providers.test_processes import FAMILY, state_of

WAYS = {
    "async": lambda *args, **options: anyio.run(partial(programs.run, *args, **options)),
    "blocking": programs.run_blocking,
    "fenced": lambda *args, **options: WAYS["async"](*args, fence=lambda: None, **options),
}
IMPORTS = "import sys, threading, time\nfrom reconciler.providers.support.programs import *\n"


@pytest.fixture(params=WAYS)
def run(request):
    return partial(WAYS[request.param], seconds=60)


def test_streams_and_exit_code_pass_through(run):
    data = b"x" * 1_000_000
    done = run(["sh", "-c", "cat; echo no >&2; exit 3"], stdin=data)
    assert (done.code, done.stdout, done.stderr) == (3, data, "no\n")
    with pytest.raises(ProgramError, match=r"^sh failed: NO$"):
        done.output(scrub=str.upper)
    assert run(["cat"]).output() == b""
    assert run(["true"], stdin=data).code == 0
    assert run(["sh", "-c", "kill -KILL $$"]).code == 128 + signal.SIGKILL


@pytest.mark.parametrize("size", [1, 1_000_000])
def test_input_that_is_left_unread_logs_nothing_and_leaves_no_descriptor(run, caplog, size):
    def descriptors():
        gc.collect()
        return len(list(Path("/dev/fd").iterdir()))

    before = descriptors()
    for script in ("exit 3", "sleep 0.05; exit 3") * 3:
        assert run(["sh", "-c", script], stdin=b"x" * size).code == 3
    assert descriptors() <= before
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []


def test_a_missing_program_is_named_with_advice(run):
    with pytest.raises(ProgramMissing, match=r"cannot run no-such-program: .*; install it$"):
        run(["no-such-program"], if_missing="install it")


def test_endless_output_is_refused(run, monkeypatch):
    monkeypatch.setattr(programs, "MAX_OUTPUT_BYTES", 2**20)
    for script in ("yes", "yes >&2"):
        with pytest.raises(ProgramError, match="printed more than the limit of 1 MiB"):
            run(["sh", "-c", script])


def test_the_deadline_ends_a_program_and_its_helper_though_they_ignore_sigterm(run, tmp_path):
    note = tmp_path / "pid"
    with pytest.raises(ProgramTimeout, match="sh did not finish in 2s"):
        run(["sh", "-c", f'trap "" TERM; echo $$ > "$0.own"; {FAMILY}', note], seconds=2)
    assert not Path("/proc", (tmp_path / "pid.own").read_text().strip()).exists()
    eventually(lambda: not state_of(note))


def test_a_cancelled_program_may_clean_up(tmp_path):
    lock = tmp_path / "lock"
    command = ["sh", "-c", 'trap \'rm "$0"; exit\' TERM; sleep 600 & touch "$0"; wait', lock]

    async def cancel_it():
        async with anyio.create_task_group() as group:
            group.start_soon(partial(programs.run, command, seconds=None))
            await anyio.to_thread.run_sync(eventually, lock.exists)
            group.cancel_scope.cancel()

    anyio.run(cancel_it)
    assert not lock.exists()


@pytest.mark.parametrize("script", ["wait()", "threading.Thread(None, wait, daemon=True).start()"])
def test_ctrl_c_stops_it_whichever_thread_waits(script, tmp_path):
    note = tmp_path / "pid"
    wait = "wait = lambda: run_blocking(['sh', '-c', *sys.argv[1:]], seconds=None)"
    code = f"{IMPORTS}{wait}\n{script}\ntime.sleep(600)"
    hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen([sys.executable, "-c", code, FAMILY, note], preexec_fn=hear) as parent:
        eventually(note.exists)
        parent.send_signal(signal.SIGINT)
    eventually(lambda: not state_of(note))


def test_only_a_program_that_may_ask_has_the_terminal():
    ours, theirs = pty.openpty()
    code = f"""{IMPORTS}open(sys.argv[1]).close()
for may_ask in (True, False):
    print(run_blocking(['sh', '-c', ': </dev/tty'], seconds=60, may_ask=may_ask).code == 0)"""
    command = [sys.executable, "-c", code, os.ttyname(theirs)]
    printed = subprocess.check_output(command, start_new_session=True, text=True)
    os.close(ours), os.close(theirs)
    assert printed.split() == ["True", "False"]

"""Runs a program to its end, within a deadline and a limit on what it prints.

A program that is given up is stopped together with its helpers, and waited for.
"""

import atexit
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.from_thread import start_blocking_portal

from reconciler.model.errors import BackendError
from reconciler.model.value import Value
from reconciler.providers.support import processes
from reconciler.providers.support.pipe import Pipe

__all__ = ["Finished", "ProgramError", "ProgramMissing", "ProgramTimeout", "run", "run_blocking"]

MAX_OUTPUT_BYTES = 256 * 2**20
# Between SIGTERM, on which git removes its lock files, and SIGKILL.
_GRACE_SECONDS = 1

Command = Sequence[str | Path]


class ProgramError(BackendError):
    """A program gave no result."""


class ProgramMissing(ProgramError):
    """It could not be started."""


class ProgramTimeout(ProgramError):
    """It was stopped at its deadline."""


class Finished(Value):
    """What a program printed, and how it ended."""

    unshown = ("stdout", "stderr")

    name: str
    code: int
    """After a signal, 128 plus the signal's number."""
    stdout: bytes
    stderr: str

    def output(self, scrub: Callable[[str], str] = str) -> bytes:
        """Return `stdout`, or raise `ProgramError` with the program's complaint if it failed."""
        if self.code:
            complaint = " ".join(scrub(self.stderr).split()) or f"exit code {self.code}"
            raise ProgramError("ProgramFailed", f"{self.name} failed: {complaint}")
        return self.stdout


async def run(
    command: Command,
    *,
    seconds: float | None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    if_missing: str = "put it on the PATH",
    may_ask: bool = False,
    fence: processes.Fence | None = None,
) -> Finished:
    """Run a program. Cancelling stops it. Its exit code is left to the caller.

    With `may_ask` it keeps our terminal, if we have one, so that it can ask for a password. A
    program that writes to a backend needs `fence=context.before_write`: it then outlives neither
    the lease nor this process, even after a SIGKILL.
    """
    name = Path(command[0]).name
    start = partial(_supervised, fence=fence) if fence else partial(_direct, may_ask=may_ask)
    try:
        with closing(Pipe()) as pipe, anyio.move_on_after(seconds):
            async with start(command, env, pipe) as (process, remark):
                stdout, stderr = await _communicate(name, process, pipe, stdin)
                code = await process.wait()
                complaint = stderr.decode(errors="replace") + (remark() if code else "")
                return Finished(name, code if code >= 0 else 128 - code, stdout, complaint)
    except OSError as error:
        message = f"cannot run {name}: {error.strerror}; {' '.join(if_missing.split())}"
        raise ProgramMissing("ProgramMissing", message.removesuffix("; "), sent=False) from None
    raise ProgramTimeout("Timeout", f"{name} did not finish in {seconds:g}s")


def run_blocking(
    command: Command,
    *,
    seconds: float | None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    if_missing: str = "put it on the PATH",
    may_ask: bool = False,
) -> Finished:
    """As `run`, for a caller that is not on an event loop. Ctrl-C stops the program."""
    call = partial(run, seconds=seconds, stdin=stdin, env=env, if_missing=if_missing)
    with start_blocking_portal() as portal:
        return portal.call(partial(call, command, may_ask=may_ask))


# The program, and a function that tells why it was stopped.
_Started = AsyncIterator[tuple[Process, Callable[[], str]]]


@asynccontextmanager
async def _supervised(
    command: Command, env: Mapping[str, str] | None, pipe: Pipe, fence: processes.Fence
) -> _Started:
    child = await processes.start(command, env=env, stdin=pipe.theirs, held=True)
    try:
        with child.fenced(fence):
            yield child.process, lambda: f"\nit was stopped: {child.lost}" if child.lost else ""
    finally:
        await child.aclose()


@asynccontextmanager
async def _direct(
    command: Command, env: Mapping[str, str] | None, pipe: Pipe, may_ask: bool
) -> _Started:
    # A process group of its own lets us stop its helpers, but takes the terminal from it.
    grouped = not (may_ask and _has_terminal())
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(
            command, stdin=pipe.theirs, env=env, start_new_session=grouped
        )

    def send(number: signal.Signals = signal.SIGTERM) -> None:
        with suppress(ProcessLookupError, PermissionError):  # none is left, or only zombies
            if grouped:
                os.killpg(process.pid, number)
            else:
                process.send_signal(number)

    atexit.register(send)  # A thread that waits for it may be abandoned at exit.
    try:
        yield process, str
    except BaseException:
        send()
        try:
            with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                await process.wait()
        finally:
            send(signal.SIGKILL)
        raise
    finally:
        atexit.unregister(send)
        with anyio.CancelScope(shield=True):
            await process.aclose()


def _has_terminal() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb"):
        return True
    return False


async def _communicate(
    name: str, process: Process, pipe: Pipe, stdin: bytes
) -> tuple[bytes, bytes]:
    async def drain(stream: ByteReceiveStream | None, into: BytesIO) -> None:
        assert stream
        async for chunk in stream:
            into.write(chunk)
            if stdout.tell() + stderr.tell() > MAX_OUTPUT_BYTES:
                group.cancel_scope.cancel()

    with BytesIO() as stdout, BytesIO() as stderr:
        async with anyio.create_task_group() as group:
            group.start_soon(drain, process.stdout, stdout)
            group.start_soon(drain, process.stderr, stderr)
            with suppress(BrokenPipeError):  # it did not read it
                await pipe.send(stdin)
            pipe.close()
        if group.cancel_scope.cancel_called:
            limit = f"the limit of {MAX_OUTPUT_BYTES >> 20} MiB"
            raise ProgramError("ProgramFailed", f"{name} printed more than {limit}")
        return stdout.getvalue(), stderr.getvalue()

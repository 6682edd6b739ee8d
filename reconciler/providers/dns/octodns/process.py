"""Keeps a Backend's package running in a child process, and holds it to time and pace."""

import json
import re
import subprocess
from contextlib import closing, nullcontext
from http import HTTPStatus
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from reconciler.model.secrets import Secrets
from reconciler.providers import BackendError, Context
from reconciler.providers.dns.octodns.config import OctoDnsConfig
from reconciler.providers.dns.octodns.messages import (
    Answer,
    Failure,
    HeldSet,
    Message,
    Reply,
    Request,
    Zone,
    decode,
)
from reconciler.providers.dns.octodns.pace import Pace
from reconciler.providers.dns.octodns.packages import COMMAND, explained, traits_of
from reconciler.providers.dns.refusals import REJECTED
from reconciler.providers.support import processes
from reconciler.providers.support.pipe import Pipe
from reconciler.providers.support.programs import MAX_OUTPUT_BYTES

_DENIALS = {401: "Unauthorized", 403: "Forbidden", 429: "RateLimited"}
_REFUSALS = (400, 409, 412, 413, 422)
_QUERY = re.compile(r"\?\S+=\S*")
_ESCAPED_SEMICOLON = re.compile(r"\\{1,2};")
_MESSAGE_CHARACTERS = 400
_GONE = (anyio.IncompleteRead, anyio.DelimiterNotFound, OSError)


class Process:
    """For one caller at a time."""

    def __init__(self, config: OctoDnsConfig, context: Context) -> None:
        self._config, self._context = config, context
        self.traits = traits_of(config.package)
        self.pace = Pace(config.requests_per_hour or self.traits.requests_per_hour)
        self.requests = 0
        """How many the last call made."""
        self._changed = False
        self._child: processes.Child | None = None
        self._secrets = Secrets()
        for secret in config.secrets():
            self._secrets.add(secret)

    async def read(self, zone: str) -> Zone:
        call = {
            "do": "read",
            "id": self._context.backend,
            "class": self._config.package,
            "options": self._config.options,
            "timeout": self._context.timeout,
            "zone": zone,
            "lists_zones": self.traits.lists_zones,
            "hides_disabled": self.traits.hides_disabled,
        }
        answer = await self._call(call, writes=False)
        if isinstance(answer, Failure):
            reason = _DENIALS.get(answer.status, _reason(answer))
            missing = answer.status == HTTPStatus.NOT_FOUND
            advice = f"; if there is no zone {zone}, create it at the host" if missing else ""
            raise BackendError(reason, self._message(answer) + advice, sent=False)
        assert isinstance(answer, Zone)
        return answer

    async def write(self, sets: list[HeldSet]) -> None:
        """On top of the last read. A set with no values is deleted. Any part of it may land.

        Raises `BackendError`, whose reason is `REJECTED` if no request is left in doubt.
        """
        fields = [{"name": s.name, "type": s.type, "ttl": s.ttl, "values": s.values} for s in sets]
        answer = await self._call({"do": "write", "sets": fields}, writes=True)
        if isinstance(answer, Failure):
            if answer.kind == "package" or answer.status in _REFUSALS:
                raise BackendError(REJECTED, self._message(answer))
            denial = _DENIALS.get(answer.status)
            sent = self._changed or not denial
            raise BackendError(denial or _reason(answer), self._message(answer), sent=sent)

    async def aclose(self) -> None:
        child, self._child = self._child, None
        if child:
            with closing(self._stdin):
                await child.aclose()

    async def _call(self, call: dict[str, Any], *, writes: bool) -> Answer:
        self.requests, self._changed = 0, False
        if self._child and self._child.process.returncode is not None:
            await self.aclose()
        child = self._child or await self._start()
        try:
            with child.fenced(self._context.before_write) if writes else nullcontext():
                return await self._converse(call, writes=writes)
        except BaseException as error:
            # It is in the middle of a call, and must send no more.
            await self.aclose()
            if isinstance(error, BackendError) and self._changed:
                raise BackendError(error.reason, str(error)) from None
            if isinstance(error, _GONE):
                cause = child.lost or "it ended with no answer"
                raise BackendError("ProgramFailed", f"{self._config.package}: {cause}") from None
            raise

    async def _start(self) -> processes.Child:
        directory = self._config.directory
        self._stdin = Pipe()
        try:
            self._child = await processes.start(
                COMMAND, cwd=directory, stdin=self._stdin.theirs, stderr=subprocess.DEVNULL
            )
        except BaseException:
            self._stdin.close()
            raise
        assert self._child.process.stdout
        self._lines = BufferedByteReceiveStream(self._child.process.stdout)
        return self._child

    async def _converse(self, call: dict[str, Any], *, writes: bool) -> Answer:
        deadline = anyio.current_time() + self._config.deadline
        await self._send(call)
        while message := await self._hear(deadline - anyio.current_time()):
            if not isinstance(message, Request):
                assert not isinstance(message, Reply)
                return message
            wait = self.pace.reserve()
            deadline += wait
            await anyio.sleep(wait)
            if writes:
                self._context.before_write()
            status = await self._permit()
            self._changed |= writes and message.method != "GET" and status not in _DENIALS
        cause = f"did not finish in {self._config.deadline:g}s; if it needs longer, raise deadline"
        raise BackendError("Timeout", f"{self._config.package} {cause}")

    async def _permit(self) -> int:
        """Let one request go, and return its status."""
        self.requests += 1
        await self._send("go")
        reply = await self._hear(self._context.timeout)
        self._context.count_request(isinstance(reply, Reply) and 0 < reply.status < 400)
        if not isinstance(reply, Reply):
            cause = f"its host did not answer in {self._context.timeout:g}s"
            raise BackendError("Timeout", f"{self._config.package}: {cause}")
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS:
            self.pace.pause(reply.pause)
        return reply.status

    async def _send(self, message: object) -> None:
        await self._stdin.send(json.dumps(message).encode() + b"\n")

    async def _hear(self, seconds: float) -> Message | None:
        with anyio.move_on_after(seconds):
            return decode(await self._lines.receive_until(b"\n", MAX_OUTPUT_BYTES))
        return None

    def _message(self, failure: Failure) -> str:
        # A host may quote a secret TXT value as octoDNS escapes it.
        text = _ESCAPED_SEMICOLON.sub(";", explained(failure))
        text = self._context.secrets.scrub(self._secrets.scrub(text))
        words = " ".join(_QUERY.sub("", text).split())
        return f"{self._config.package}: {words[:_MESSAGE_CHARACTERS]}"


def _reason(failure: Failure) -> str:
    if failure.kind != "request":
        return "ProviderError"
    return "BadResponse" if failure.status else "Unreachable"

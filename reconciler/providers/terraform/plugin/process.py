"""One running plugin, and gRPC calls to it.

Plugins describe their own protocol through gRPC reflection, so the message classes are built at
run time and no generated code is shipped.
"""

import asyncio
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.empty_pb2 import Empty
from grpclib.client import Channel, UnaryStreamMethod, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.reflection.v1alpha.reflection_grpc import ServerReflectionStub
from grpclib.reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from reconciler.providers import BackendError
from reconciler.providers.support import processes
from reconciler.providers.support.terraform import NO_RESENDS

# The cookie is a public constant by which a plugin knows that no person has started it.
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5,6",
}
# Logs are discarded, since they hold secrets. Switching them off saves the plugin's CPU.
_LOGS = ("SDK", "SDK_PROTO", "SDK_HELPER_SCHEMA", "SDK_FRAMEWORK", "SDK_MUX", "PROVIDER")
_PROTOCOL_5_NAMES = {
    "GetProviderSchema": "GetSchema",
    "ValidateProviderConfig": "PrepareProviderConfig",
    "ConfigureProvider": "Configure",
    "ValidateResourceConfig": "ValidateResourceTypeConfig",
    "ValidateDataResourceConfig": "ValidateDataSourceConfig",
    "StopProvider": "Stop",
}
_BROKEN = (OSError, ProtocolError, StreamTerminatedError)


class Process:
    """Methods are named as in protocol 6. Always end it with `aclose`."""

    def __init__(self, child: processes.Child) -> None:
        self.child = child
        self.started = time.monotonic()
        self._channel: Channel | None = None
        self._draining: asyncio.Task[None] | None = None
        self._methods: dict[str, Any] = {}
        self._pid = 0

    @classmethod
    async def start(cls, path: Path, name: str, directory: Path | None) -> "Process":
        # The socket has no authentication. It lies in a private folder, and only until we connect.
        with tempfile.TemporaryDirectory(prefix="reconciler-") as sockets:
            child = await processes.start(
                [path], env=_environment(name, sockets), cwd=directory, stderr=subprocess.DEVNULL
            )
            process = cls(child)
            try:
                await process._connect(path)
            except BaseException:
                await process.aclose()
                raise
        return process

    @property
    def running(self) -> bool:
        return self.child.process.returncode is None

    def resident_mib(self) -> float:
        """Zero where the system does not tell."""
        try:
            pages = int(Path(f"/proc/{self._pid}/statm").read_text().split()[1])
        except OSError:
            return 0
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def offers(self, method: str) -> bool:
        return method in self._methods

    def reply_class(self, method: str) -> Any:
        return message_factory.GetMessageClass(self._methods[method].output_type)

    async def call(self, method: str, fields: Mapping[str, object]) -> Any:
        """The reply, or a list of them from a stream. Fields that it does not know are left out."""
        described = self._methods[method]
        request_class = message_factory.GetMessageClass(described.input_type)
        known = described.input_type.fields_by_name
        request = request_class(**{k: v for k, v in fields.items() if k in known})
        route = f"/{described.containing_service.full_name}/{described.name}"
        kind = UnaryStreamMethod if described.server_streaming else UnaryUnaryMethod
        assert self._channel is not None
        try:
            return await kind(self._channel, route, request_class, self.reply_class(method))(
                request
            )
        except GRPCError as error:
            raise BackendError("PluginError", f"{method} failed: {error.message}") from None
        except _BROKEN:
            self.child.kill()
            cause = self.child.lost or "it crashed or was killed"
            raise BackendError(
                "PluginCrashed", f"the plugin ended during a call: {cause}"
            ) from None

    async def answers(self, seconds: float) -> bool:
        """Whether it responds to a health check, which it does without asking its backend."""
        assert self._channel is not None
        check = UnaryUnaryMethod(self._channel, "/grpc.health.v1.Health/Check", Empty, Empty)
        with anyio.move_on_after(seconds), suppress(*_BROKEN):
            with suppress(GRPCError):  # an error is an answer too
                await check(Empty())
            return True
        return False

    async def aclose(self) -> None:
        if self._draining:
            self._draining.cancel()
        if self._channel:
            self._channel.close()
        await self.child.aclose()

    async def _connect(self, path: Path) -> None:
        assert self.child.process.stdout is not None
        output = BufferedByteReceiveStream(self.child.process.stdout)
        try:
            line = (await output.receive_until(b"\n", 4096)).decode(errors="replace")
        except (anyio.IncompleteRead, anyio.DelimiterNotFound):
            line = ""
        match line.split("|"):
            case ["1", "5" | "6" as version, "unix", address, "grpc", *_]:
                pass
            case _:
                message = f"{path} did not start as a Terraform plugin of protocol 5 or 6"
                raise BackendError("PluginUnusable", message)
        self._channel = Channel(path=address)
        try:
            self._pid = _listener_of(address)
            self._methods = await _reflect(self._channel, version)
        except (GRPCError, KeyError, *_BROKEN) as error:
            message = f"{path} did not describe its protocol: {error!r}"
            raise BackendError("PluginUnusable", message) from None
        self._draining = asyncio.create_task(_discard_output(self._channel))


def _environment(name: str, sockets: str) -> dict[str, str]:
    """Ours, which holds the credentials of many plugins, but without our own settings."""
    withheld = ("RECONCILER_", "TF_LOG", "PLUGIN_")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(withheld)}
    logs = (*_LOGS, f"PROVIDER_{name.upper().replace('-', '_')}")
    quiet = {f"TF_LOG_{log}": "off" for log in logs}
    return {**NO_RESENDS, **inherited, **quiet, **_HANDSHAKE, "PLUGIN_UNIX_SOCKET_DIR": sockets}


def _listener_of(address: str) -> int:
    """The plugin's process id. That of our child is its supervisor's."""
    if sys.platform != "linux":
        return 0
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(address)
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", credentials)[0])


async def _reflect(channel: Channel, version: str) -> dict[str, Any]:
    service = f"tfplugin{version}.Provider"
    request = ServerReflectionRequest(file_containing_symbol=service)
    (reply,) = await ServerReflectionStub(channel).ServerReflectionInfo([request])
    pool = descriptor_pool.DescriptorPool()
    # The file itself comes first, and what it imports after it.
    for file in reversed(reply.file_descriptor_response.file_descriptor_proto):
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
    newer = {old: new for new, old in _PROTOCOL_5_NAMES.items()}
    return {newer.get(m.name, m.name): m for m in pool.FindServiceByName(service).methods}


async def _discard_output(channel: Channel) -> None:
    """What a plugin prints comes through this stream, and blocks the plugin if nobody reads it."""
    output = UnaryStreamMethod(channel, "/plugin.GRPCStdio/StreamStdio", Empty, Empty)
    # Old plugins have no such stream, and a broken connection shows in the next call.
    with suppress(GRPCError, *_BROKEN):
        async with output.open() as stream:
            await stream.send_message(Empty(), end=True)
            async for _ in stream:
                pass

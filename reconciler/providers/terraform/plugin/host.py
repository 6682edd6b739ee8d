"""Keeps one configured plugin running. One that crashes, hangs or grows is replaced."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from google.protobuf.message import DecodeError

from reconciler.providers import BackendError, Context, SpecError
from reconciler.providers.support.terraform import AWS_NO_RESENDS
from reconciler.providers.terraform.fields import TerraformConfig
from reconciler.providers.terraform.plugin import binary, cache, wire
from reconciler.providers.terraform.plugin.diagnostics import rejection_in
from reconciler.providers.terraform.plugin.process import Process
from reconciler.providers.terraform.values.conversion import convert_block
from reconciler.providers.terraform.values.redaction import sensitive_texts
from reconciler.providers.terraform.values.schema import Catalog
from reconciler.providers.terraform.values.tree import Values

CAPABILITIES = {"write_only_attributes_allowed": True}
_TERRAFORM_VERSION = "1.11.0"
_RETRY_SETTINGS = ("max_retries", "retries")
_PARALLEL_CALLS = 10
_START_SECONDS = 120
_LIFETIME_SECONDS = 3600
_REST_SECONDS = 1
_PING_SECONDS = 2
_STOP_SECONDS = 10


class Host:
    catalog: Catalog
    """Set by `ready`, as is `sha256`."""
    sha256 = ""

    def __init__(self, config: TerraformConfig, context: Context) -> None:
        self._config, self._context = config, context
        self._current: Process | None = None
        self._calls: Counter[Process] = Counter()
        self._starting = anyio.Lock()
        self._slots = anyio.Semaphore(_PARALLEL_CALLS)
        self._closed = False
        self._failures = 0
        self._failure: tuple[float, Exception] | None = None

    async def ready(self) -> None:
        """Start the plugin if none runs, or if the one that does is too old or too large."""
        if (process := self._current) and (
            time.monotonic() - process.started > _LIFETIME_SECONDS
            or process.resident_mib() > self._config.memory_limit_mib
        ):
            await self._retire(process)
        await self._running()

    async def call(self, method: str, fields: Mapping[str, object]) -> Any:
        """A call that changes nothing, within the Backend's timeout."""
        async with self._slots, self._process() as process:
            try:
                reply = await self._within(self._context.timeout, process, method, fields)
            except BackendError as error:
                self._failures += 1
                self._failure = (time.monotonic(), error)
                await self._retire(process)
                raise
        self._failures = 0
        return reply

    async def apply(self, fields: Mapping[str, object]) -> Any:
        """The one call that writes. The plugin is killed if the lease is lost meanwhile."""
        try:
            await self._running()
        except BackendError as error:
            raise BackendError(error.reason, str(error), sent=False) from None
        async with self._process() as process:
            with process.child.fenced(self._context.before_write):
                async with anyio.create_task_group() as group:
                    group.start_soon(self._kill_if_frozen, process)
                    group.start_soon(self._stop_if_overdue, process)
                    try:
                        return await process.call("ApplyResourceChange", fields)
                    except BackendError as error:
                        failure = error
                    except anyio.get_cancelled_exc_class():
                        process.child.kill()  # or it would go on writing outside the fence
                        raise
                    finally:
                        group.cancel_scope.cancel()
            await self._retire(process)
            raise failure

    async def aclose(self) -> None:
        self._closed = True
        if self._current:
            await self._retire(self._current)

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[Process]:
        process = await self._running()
        self._calls[process] += 1
        try:
            yield process
        finally:
            self._calls[process] -= 1
            if process is not self._current:
                await self._retire(process)

    async def _retire(self, process: Process) -> None:
        """It gets no more calls, and ends with the last of those that it has."""
        if process is self._current:
            self._current = None
        if not self._calls[process]:
            del self._calls[process]
            await process.aclose()

    async def _running(self) -> Process:
        async with self._starting:
            # Or each of a thousand waiting reads would start a plugin, or wait for a timeout.
            if self._failure and self._failures >= _PARALLEL_CALLS:
                failed_at, error = self._failure
                if time.monotonic() - failed_at < _REST_SECONDS:
                    raise error.with_traceback(None)
            if self._current and not self._current.running:
                await self._retire(self._current)
            if self._current is None and not self._closed:
                try:
                    self._current = await self._start()
                except (BackendError, SpecError) as error:
                    self._failures, self._failure = _PARALLEL_CALLS, (time.monotonic(), error)
                    raise
                self._failures = 0
            if self._closed or self._current is None:
                await self.aclose()
                raise BackendError("Starting", "the Backend is being reloaded", sent=False)
            return self._current

    async def _start(self) -> Process:
        plugin = self._config.plugin
        found = await anyio.to_thread.run_sync(binary.find, plugin, abandon_on_cancel=True)
        try:
            with anyio.fail_after(_START_SECONDS):
                name = binary.plugin_name(plugin)
                process = await Process.start(found.path, name, self._config.directory)
        except TimeoutError:
            message = f"the plugin {found.path} did not start within {_START_SECONDS} s"
            raise BackendError("Timeout", message) from None
        try:
            self.catalog = await self._catalog(process, found.sha256)
            self.sha256 = found.sha256
            await self._configure(process)
        except BaseException:
            await process.aclose()
            raise
        return process

    async def _catalog(self, process: Process, sha256: str) -> Catalog:
        """From the cache, unless the plugin works only after it has been asked for its schema."""
        methods = [
            m for m in ("GetProviderSchema", "GetResourceIdentitySchemas") if process.offers(m)
        ]
        stored = {method: cache.get(f"{sha256}.{method}") for method in methods}
        if None not in stored.values():
            try:
                catalog = Catalog(*(process.reply_class(m).FromString(stored[m]) for m in methods))
                if catalog.cacheable:
                    return catalog
            except DecodeError:
                pass  # it is written anew below
        replies = [await self._within(_START_SECONDS, process, method, {}) for method in methods]
        diagnostics = (each for reply in replies for each in reply.diagnostics)
        if rejection := rejection_in(diagnostics, self._context.secrets):
            raise rejection
        catalog = Catalog(*replies)
        for method, reply in zip(methods, replies, strict=True):
            if catalog.cacheable:
                cache.put(f"{sha256}.{method}", reply.SerializeToString())
        return catalog

    async def _configure(self, process: Process) -> None:
        schema = self.catalog.provider
        config = convert_block(schema.block, self._config.config, "/config")
        for secret in sensitive_texts(schema.block, config):
            self._context.secrets.add(secret)
        # A plugin may refuse our defaults, and then keeps its own.
        for defaults in (_without_resends(self.catalog, config), {}):
            request = {
                "config": wire.encode(schema.type, config | defaults),
                "terraform_version": _TERRAFORM_VERSION,
                "client_capabilities": CAPABILITIES,
            }
            reply = await self._within(_START_SECONDS, process, "ValidateProviderConfig", request)
            if not (rejection := rejection_in(reply.diagnostics, self._context.secrets)):
                break
        if rejection:
            raise SpecError(rejection.spec_pointer, str(rejection))
        # It may take several requests to log in.
        reply = await self._within(3 * self._context.timeout, process, "ConfigureProvider", request)
        if rejection := rejection_in(reply.diagnostics, self._context.secrets):
            raise rejection

    async def _within(
        self, seconds: float, process: Process, method: str, fields: Mapping[str, object]
    ) -> Any:
        with anyio.move_on_after(seconds):
            return await process.call(method, fields)
        raise BackendError("Timeout", f"the plugin gave no answer within {seconds:g} s")

    async def _kill_if_frozen(self, process: Process) -> None:
        await anyio.sleep(_PING_SECONDS)
        while await process.answers(3 * self._context.timeout):
            await anyio.sleep(_PING_SECONDS)
        process.child.kill()

    async def _stop_if_overdue(self, process: Process) -> None:
        """Ask first, since a create that is asked to stop still tells its object's id."""
        await anyio.sleep(self._config.apply_timeout)
        await self._retire(process)
        with anyio.move_on_after(_STOP_SECONDS), suppress(BackendError):
            await process.call("StopProvider", {})
            await anyio.sleep_forever()
        process.child.kill()


def _without_resends(catalog: Catalog, config: Values) -> Values:
    """The settings that keep a plugin from resending a create, which would make a second object."""
    none = AWS_NO_RESENDS if "aws_caller_identity" in catalog.data_types else 0
    block = catalog.provider.block
    offered = (name for name in _RETRY_SETTINGS if name in block and block[name].type == "number")
    return {name: none for name in offered if config[name] is None}

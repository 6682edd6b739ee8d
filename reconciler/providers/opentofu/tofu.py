"""Runs tofu on a private copy of a root module, so that nothing is written into the original."""

import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio
from anyio import to_thread

from reconciler.providers import BackendError, SpecError, replace
from reconciler.providers.opentofu.formats import (
    Event,
    Plan,
    Schemas,
    events_in,
    fingerprint,
    parse_plan,
    parse_schemas,
)
from reconciler.providers.opentofu.sources import Sources
from reconciler.providers.opentofu.spec import Config, RootSpec
from reconciler.providers.support import processes, programs
from reconciler.providers.support.private import private_directory
from reconciler.providers.support.terraform import NO_RESENDS

INVALID, PLAN_FAILED = "InvalidConfiguration", "PlanFailed"

# These would add options to our commands, log secrets, or hand our own credentials on.
_NOT_INHERITED = ("TF_CLI_ARGS", "TF_LOG", "RECONCILER_")
_INSTALL = "install OpenTofu or Terraform, 1.9 or later, or name it in the Backend's `program`"
# With `-chdir` alone, `path.cwd` would be our own directory, which cannot be told in a plan.
_WITHIN = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')
_FOLLOW_SECONDS = 0.02
_MOST_ERRORS = 3

Follower = Callable[[Sequence[Event]], Awaitable[None]]


class WorkingCopy:
    """A root's files, plugins and modules. It is initialised again only when they change."""

    def __init__(self, config: Config) -> None:
        self._config, self._stack = config, ExitStack()
        self._directory: Path | None = None
        self._initialised: object = None
        self._is_opentofu: bool | None = None

    def close(self) -> None:
        self._stack.close()
        self._directory = self._initialised = None

    @asynccontextmanager
    async def opened(self, spec: RootSpec, sources: Sources) -> AsyncIterator["Tofu"]:
        """Variables and plans are in memory, and last for the block."""
        directory = self._directory or self._stack.enter_context(private_directory())
        self._directory = directory
        wanted = (sources, spec.vars, spec.state, spec.workspace, spec.backend_config)
        with private_directory(in_memory=True) as scratch:
            tofu = Tofu(self._config, spec, sources, directory, scratch)
            if self._is_opentofu is None:
                self._is_opentofu = await tofu.has_exclude()
            tofu.is_opentofu = self._is_opentofu
            if wanted != self._initialised:
                self._initialised = None
                await to_thread.run_sync(_lay_out, spec, sources, directory / "files")
                await tofu.init()
                await to_thread.run_sync(tofu.check_downloads, sources)
                self._initialised = wanted
            yield tofu


def _lay_out(spec: RootSpec, sources: Sources, directory: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory)
    sources.write(directory)
    if spec.state:
        local = {"path": str(spec.state)}
        if spec.workspace != "default":
            local = {"workspace_dir": str(spec.state.parent.parent)}
        override = directory / sources.root / "zz_reconciler_override.tf.json"
        override.write_text(json.dumps({"terraform": {"backend": {"local": local}}}))


class Tofu:
    """Only `write` locks or changes the state."""

    def __init__(
        self, config: Config, spec: RootSpec, sources: Sources, directory: Path, scratch: Path
    ) -> None:
        self._config, self._spec, self._scratch = config, spec, scratch
        self._root, self._data = directory / "files" / sources.root, directory / "data"
        self.saved = scratch / "plan"
        self.override = ""
        """An override file in JSON, for the plans that follow."""
        self.copy = directory.name
        """It is part of every absolute path into the copy."""
        self.is_opentofu = True
        """Terraform has no `-exclude`, and takes variables only in a plan."""
        inherited = {**os.environ, **config.env}
        self._env = {k: v for k, v in inherited.items() if not k.startswith(_NOT_INHERITED)}
        if settings := self._env.get("TF_CLI_CONFIG_FILE"):
            self._env["TF_CLI_CONFIG_FILE"] = str(Path(settings).absolute())
        self._env |= {"TF_DATA_DIR": str(self._data), "TF_WORKSPACE": spec.workspace}
        self._env |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
        files = (*sources.var_files, ("vars.json", json.dumps(spec.vars).encode()))
        self._vars = [
            f"-var-file={self.file(f'{index}-{name}', data)}"
            for index, (name, data) in enumerate(files)
        ]

    @property
    def early_vars(self) -> Sequence[str]:
        """OpenTofu needs the variables in every command, for a backend or for encryption."""
        return self._vars if self.is_opentofu else ()

    async def has_exclude(self) -> bool:
        program = [self._config.program, "plan", "-help"]
        seconds = self._config.plan_timeout
        shown = await programs.run(program, seconds=seconds, env=self._env, if_missing=_INSTALL)
        return b"-exclude" in shown.output()

    async def init(self) -> None:
        options = ["-json", "-reconfigure", *self.early_vars]
        if settings := self._spec.backend_config:
            options += [
                f"-backend-config={self.file('backend.json', json.dumps(settings).encode())}"
            ]
        finished = await self._run("init", *options)
        if finished.code:
            events = events_in(finished.stdout)
            located = any(e.diagnostic.range for e in events if e.diagnostic and e.level == "error")
            message, workspace = self._as_written(complaint(finished, events)), self._spec.workspace
            if not located and workspace != "default":
                message += f"; the workspace {workspace} has to exist"
            raise BackendError(INVALID if located else "InitFailed", message)
        chosen = self._data / "terraform.tfstate"
        backend = json.loads(chosen.read_bytes()).get("backend") if chosen.exists() else None
        if not self._spec.state and (backend or {}).get("type", "local") == "local":
            raise BackendError(INVALID, "its state is local, so `state` has to name that file")

    def check_downloads(self, sources: Sources) -> None:
        """Remote modules can be read only once `init` has fetched them."""
        listing = self._data / "modules" / "modules.json"
        for module in json.loads(listing.read_bytes())["Modules"] if listing.exists() else ():
            directory = Path(os.path.normpath(self._root / module["Dir"]))
            if directory.is_relative_to(self._data) and directory.is_dir():
                try:
                    sources.check_remote(module["Key"], directory)
                except SpecError as error:
                    raise BackendError(INVALID, str(error)) from None

    async def plan(self, imports: Mapping[str, str], *options: str) -> str | None:
        """Save a plan that also imports these ids, by address. Return its `fingerprint`."""
        finished = await self._plan(imports, *options)
        events = events_in(finished.stdout)
        if finished.code:
            invalid = (await self._run("validate", "-json", *self.early_vars)).code
            message = self._as_written(complaint(finished, events))
            raise BackendError(INVALID if invalid else PLAN_FAILED, message)
        return await to_thread.run_sync(fingerprint, self.saved, events)

    async def try_importing(self, imports: Mapping[str, str]) -> Plan | None:
        """Return what can be planned of these imports. A plan that fails in part is saved too."""
        self.saved.unlink(missing_ok=True)
        finished = await self._plan(imports, *(f"-target={address}" for address in imports))
        planned = any(each.type == "planned_change" for each in events_in(finished.stdout))
        return await self.show() if planned and self.saved.exists() else None

    async def _plan(self, imports: Mapping[str, str], *options: str) -> programs.Finished:
        blocks = [{"to": address, "id": _literal(id)} for address, id in imports.items()]
        file = self._root / "zz_reconciler_imports.tf.json"
        file.write_text(json.dumps({"import": blocks} if blocks else {}))
        (self._root / "zz_reconciler_plan_override.tf.json").write_text(self.override or "{}")
        usual = ("-json", "-lock=false", f"-out={self.saved}", *self._vars)
        return await self._run("plan", *usual, *options)

    async def show(self) -> Plan:
        shown = await self._run("show", "-json", *self.early_vars, self.saved)
        return await to_thread.run_sync(parse_plan, shown.output())

    async def schemas(self) -> Schemas:
        shown = await self._run("providers", "schema", "-json", *self.early_vars)
        return await to_thread.run_sync(parse_schemas, shown.output())

    async def pull(self) -> bytes:
        return (await self._run("state", "pull", *self.early_vars)).output()

    async def write(
        self,
        *arguments: str | Path,
        creates: bool,
        fence: processes.Fence,
        follow: Follower,
        stop: anyio.Event,
    ) -> programs.Finished:
        """Run a command, and hand on what it prints meanwhile. `stop` interrupts it.

        It prints to files, so that it can still save its state when this process is gone.
        """
        env = NO_RESENDS | self._env if creates else self._env
        printed, complained = self._scratch / "stdout", self._scratch / "stderr"
        with printed.open("wb") as out, complained.open("wb") as err, printed.open("rb") as tail:
            child = await processes.start(
                self._command(*arguments), env=env, stdout=out, stderr=err, gentle=True
            )
            try:
                with child.fenced(fence):
                    rest, code = b"", None
                    while code is None:
                        with anyio.move_on_after(_FOLLOW_SECONDS):
                            code = await child.process.wait()
                        if stop.is_set():
                            child.interrupt()
                        lines, _, rest = (rest + tail.read()).rpartition(b"\n")
                        await follow(events_in(lines))
            finally:
                await child.aclose()
        stderr = complained.read_text(errors="replace")
        return programs.Finished(self._config.program, code, printed.read_bytes(), stderr)

    def take_unsaved_state(self) -> bytes | None:
        """Return the state that the last apply could not store. tofu then leaves it in a file."""
        unsaved = self._root / "errored.tfstate"
        state = unsaved.read_bytes() if unsaved.exists() else None
        unsaved.unlink(missing_ok=True)
        return state

    async def _run(self, *arguments: str | Path) -> programs.Finished:
        # With any fence, the program and its plugins end when this process is killed.
        command, seconds = self._command(*arguments), self._config.plan_timeout
        try:
            finished = await programs.run(
                command, seconds=seconds, env=self._env, fence=lambda: None
            )
        except programs.ProgramTimeout as error:
            message = f"`{arguments[0]}` did not end within the planTimeout of {seconds:g}s"
            raise BackendError(error.reason, message) from None
        return replace(finished, name=self._config.program)

    def _as_written(self, message: str) -> str:
        """Name a file of variables as its author does, and not by our copy of it."""
        return re.sub(rf"\S*/{re.escape(self._scratch.name)}/\d+-", "", message)

    def _command(self, *arguments: str | Path) -> list[str | Path]:
        program = shutil.which(self._config.program) or self._config.program
        return [*_WITHIN, self._root, Path(program).absolute(), f"-chdir={self._root}", *arguments]

    def file(self, name: str, data: bytes) -> Path:
        path = self._scratch / name
        path.write_bytes(data)
        return path


def _literal(text: str) -> str:
    return text.replace("${", "$${").replace("%{", "%%{")


def complaint(finished: programs.Finished, events: Sequence[Event], address: str = "") -> str:
    """Return a command's first errors: those about `address`, if it has any."""
    errors = [each for each in events if each.level == "error"]
    found = [each.diagnostic for each in errors if each.diagnostic]
    own = [each for each in found if address and each.address == address]
    texts = [str(each) for each in own or found] or [each.message for each in errors]
    shown = list(dict.fromkeys(texts))[:_MOST_ERRORS]
    return "; ".join(shown) or finished.stderr.strip() or f"tofu ended with code {finished.code}"

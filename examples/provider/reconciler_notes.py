"""A provider that keeps notes as JSON files in a directory."""

import json
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from anyio import to_thread
from pydantic import Field

from reconciler import providers as api


class Settings(api.Fields):
    directory: api.ManifestPath


class Note(api.Fields):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")
    text: str


class Notes(api.Provider[str, dict]):
    Config = Settings
    kinds = {"Note": Note}  # noqa: RUF012

    @classmethod
    def declare(cls, placement, spec):
        return [api.Target(scope="", key=spec.name, body=spec.text, fields={"text": spec.text})]

    @classmethod
    def locators(cls, config):
        return {"": config.directory.absolute().as_uri()}

    async def observe(self, scope, probes, *, whole):
        return await to_thread.run_sync(lambda: {key: self._read(key) for key in probes})

    async def inventory(self, scope, like=()):
        files = await to_thread.run_sync(list, self.config.directory.iterdir())
        keys = [file.stem for file in files if file.suffix == ".json"]
        return await self.observe(scope, keys, whole=True)

    async def assess(self, scope, puts, *, thorough):
        return [_compare(put) for put in puts]

    async def write(self, scope, changes):
        return [await to_thread.run_sync(self._write, step) for (step,) in changes]

    def _read(self, key):
        try:
            content = (self.config.directory / f"{key}.json").read_bytes()
            note = json.loads(content)
            mark = api.Mark.find(note.get("mark", ""))
        except (OSError, ValueError, AttributeError) as error:
            # With its directory gone, perhaps unmounted, a file is not known to be gone.
            gone = isinstance(error, FileNotFoundError) and self.config.directory.is_dir()
            return api.Absent() if gone else api.Unknown("Unreadable", str(error))
        return api.Present(note, version=sha256(content).hexdigest(), mark=mark)

    def _write(self, step):
        path = self.config.directory / f"{step.key}.json"
        if self._read(step.key) != (step.live or api.Absent()):
            return api.Outdated()
        self.context.before_write()
        match step:
            case api.Delete():
                path.unlink()
            case api.Release(live=live):
                _save(path, {**live.body, "mark": ""}, Path.replace)
            case api.Put(live=None):
                # Unlike a rename, a link never overwrites a file that has just appeared.
                note = {"text": step.target.body, "mark": str(step.mark)}
                _save(path, note, lambda draft, path: path.hardlink_to(draft))
            case api.Put(live=live):
                _save(
                    path, {**live.body, "text": _text(step), "mark": str(step.mark)}, Path.replace
                )
        return api.Done()


def _text(put):
    return put.live.body.get("text") if put.live and "/text" in put.ignore else put.target.body


def _compare(put):
    live, wanted = put.live and put.live.body.get("text"), _text(put)
    return api.Equal() if live == wanted else api.Update((api.Difference("text", live, wanted),))


def _save(path, note, publish):
    """Text and mark appear together, or not at all."""
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        json.dump(note, draft)
    try:
        publish(Path(draft.name), path)
    finally:
        Path(draft.name).unlink(missing_ok=True)

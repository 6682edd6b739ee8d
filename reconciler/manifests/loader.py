"""Loads a whole revision, with all of its errors at once, reusing what has not changed."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from reconciler.manifests.assembly import Assembly, assemble
from reconciler.manifests.copies import Checkout, Copies, Input
from reconciler.manifests.declarations import ProviderLoaders
from reconciler.manifests.files import ManifestFile, content_of
from reconciler.manifests.named import NamedPaths
from reconciler.manifests.partial_saves import PartialSaves
from reconciler.manifests.reading import stamp
from reconciler.manifests.revision import Revision
from reconciler.manifests.scratch import as_written
from reconciler.manifests.sources import UNSTEADY, Source, Sources
from reconciler.manifests.units import Units
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.value import replace
from reconciler.providers.registry import installed

_ATTEMPTS = 5
_RETRY_SECONDS = 5


class Loader:
    def __init__(
        self,
        roots: Sequence[str],
        providers: ProviderLoaders | None = None,
        *,
        units: Units | None = None,
        once: bool = False,
        saves: PartialSaves | None = None,
    ) -> None:
        """With `once`, a revision is used at once and then dropped, so no input is copied."""
        self._sources = Sources(roots)
        self._providers = providers or installed()
        self._units = units
        self._saves = saves or PartialSaves()
        self._copies = Copies(self._saves, make=not once)
        self._files: dict[tuple[Path, str], ManifestFile] = {}
        self._watched: tuple[set[Path], set[Input]] = set(), set()

    def fingerprint(self) -> object:
        """Differs when loading again could give another result. It may run beside a load."""
        named, inputs = self._watched
        return (
            [] if self._copies.checkout else self._sources.list(),
            {path: stamp(path) for path in named},
            {each: self._copies.fingerprint(each) for each in inputs},
            self._saves.expired(),
            self._copies.failed and time.monotonic() // _RETRY_SECONDS,
        )

    @property
    def hindered(self) -> bool:
        """Whether the last load failed to write a copy, which is no fault of the manifests."""
        return self._copies.failed

    def load(self, checkout: Checkout | None = None) -> Revision:
        """With a checkout, the roots lie in it. Raises `ManifestError`."""
        try:
            return self._load(checkout)
        finally:
            # A checkout never changes, and a secret's file may lie on a mount that hangs.
            files = self._files.values()
            named = {path for file in files for path in file.named - file.secret_files}
            named = {path for path in named if not (checkout and checkout.holds(path))}
            self._watched = named, {each for f in files for each in f.inputs if each.path in named}

    def valid_part(self) -> Revision:
        """Return what a load that failed could make out. It must never be enforced."""
        return assemble(list(self._files.values()), NamedPaths(self._copies.actual)).revision

    def _load(self, checkout: Checkout | None) -> Revision:
        self._saves.age()
        self._copies.checkout, self._copies.failed = checkout, False
        self._sources.base = checkout.files if checkout else Path()
        named = NamedPaths(self._copies.actual)
        for _ in range(_ATTEMPTS):
            sources = [self._checked(source) for source in self._sources.read()]
            files = self._read(sources)
            assembly = assemble(files, named)
            # Inputs are read after the manifests. A link swapped in between would mix two commits.
            if not any(file.inputs and self._sources.moved(file.source) for file in files):
                break
            named = NamedPaths(self._copies.actual)
        else:
            raise ManifestError([Problem(root, 0, UNSTEADY) for root in self._sources.roots])

        lacking = self._lacking_roots(sources, assembly)
        if self._units and not lacking:
            roots = self._sources.roots
            settled, broken = self._units.settle(roots, assembly, lambda f: assemble(f, named))
            if settled.revision.backends:
                revision = replace(settled.revision, broken=self._units.described)
                return _finished(revision, broken, checkout)
        if assembly.problems or lacking:
            raise ManifestError(_as_written([*assembly.problems, *lacking]))
        return _finished(assembly.revision, (), checkout)

    def _checked(self, source: Source) -> Source:
        if source.fault or self._copies.checkout:
            return source
        fault = self._saves.fault(source.path, source.data)
        return replace(source, fault=fault, data=b"") if fault else source

    def _read(self, sources: Sequence[Source]) -> list[ManifestFile]:
        unique = {source.real: source for source in reversed(sources)}
        files, former = {}, {path: file for (path, _), file in self._files.items()}
        for source in sources:
            if unique[source.real] is source:
                key = (source.path, content_of(source))
                if known := self._files.get(key):
                    files[key] = known.refreshed(source)
                else:
                    files[key] = ManifestFile(
                        source, self._copies, self._providers, former.get(source.path)
                    )
        self._files = files
        return list(files.values())

    def _lacking_roots(self, sources: Sequence[Source], assembly: Assembly) -> list[Problem]:
        """Roots that are missing or empty. No unit can be told apart in those."""
        filled = {file.source.real for file in assembly.files if file.filled}
        roots = {source.root for source in sources if source.real in filled}
        missing = [s.problem(s.fault) for s in sources if s.fault and s.path == Path(s.root)]
        return missing + [
            Problem("<stdin>" if root == "-" else root, 0, "holds no manifest")
            for root in self._sources.roots
            if root not in roots
        ]


def _finished(revision: Revision, broken: Iterable[Problem], checkout: Checkout | None) -> Revision:
    problems, warnings = _as_written(broken), _as_written(revision.warnings)
    revision = replace(revision, failures=_as_written(revision.failures))
    return replace(revision, problems=problems, warnings=warnings, checkout=checkout)


def _as_written(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    shown = {
        Problem(as_written(each.file), each.line, as_written(each.message)) for each in problems
    }
    return tuple(sorted(shown))

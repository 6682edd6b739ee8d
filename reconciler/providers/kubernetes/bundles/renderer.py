"""Turns a bundle into objects, again only when something that it is made from has changed."""

import json
import math
import os
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tarfile import TarError
from tempfile import TemporaryDirectory

import anyio
from anyio import to_thread

from reconciler.documents.lfs import IN_LFS, holds_pointer
from reconciler.model.digest import digest
from reconciler.model.errors import ManifestError, Problem
from reconciler.model.secrets import Secrets
from reconciler.model.value import Value, replace
from reconciler.providers import Address, BackendError, Context, SpecError, Status, Unplaced
from reconciler.providers.kubernetes.bundles.chart_versions import (
    remembered_version,
    version_in,
    version_memo,
)
from reconciler.providers.kubernetes.bundles.inputs import (
    fingerprint,
    inputs_of,
    values_of,
)
from reconciler.providers.kubernetes.bundles.selection import selected
from reconciler.providers.kubernetes.bundles.spec import BundleSpec
from reconciler.providers.kubernetes.bundles.substitution import Substitution
from reconciler.providers.kubernetes.bundles.waves import with_runs
from reconciler.providers.kubernetes.charts import kustomize
from reconciler.providers.kubernetes.charts.chance import STAND_INS, write_without_chance
from reconciler.providers.kubernetes.charts.downloads import Charts
from reconciler.providers.kubernetes.charts.encrypted import (
    clear_kustomization,
    clear_objects,
    laid_out,
)
from reconciler.providers.kubernetes.charts.errors import ChartError
from reconciler.providers.kubernetes.charts.helm import HelmError
from reconciler.providers.kubernetes.charts.listing import has_moving_base
from reconciler.providers.kubernetes.charts.render_comparison import (
    with_names_of,
    with_origins,
    with_secret_fields,
    with_volatile_fields,
)
from reconciler.providers.kubernetes.charts.searches import asks_for_kind_in, calls_lookup
from reconciler.providers.kubernetes.charts.secret_flow import discreetly, render_decoys
from reconciler.providers.kubernetes.charts.secret_names import (
    refuse,
    refuse_names,
    secret_names_in_chart,
)
from reconciler.providers.kubernetes.charts.spec import ChartSpec
from reconciler.providers.kubernetes.charts.templates import Capabilities, next_second, template
from reconciler.providers.kubernetes.charts.values import located
from reconciler.providers.kubernetes.client.catalog import API_DOWN
from reconciler.providers.kubernetes.client.keys import Object, ObjectKind, Ref, group_of
from reconciler.providers.kubernetes.client.refusals import discreet
from reconciler.providers.kubernetes.objects.desired import Desired
from reconciler.providers.kubernetes.objects.health import rule_for
from reconciler.providers.kubernetes.objects.parsing import Fill, objects_in
from reconciler.providers.kubernetes.objects.records import RELEASE
from reconciler.providers.support.programs import ProgramError
from reconciler.providers.support.sops import SopsError

_RENDER_ERRORS = (
    HelmError,
    ManifestError,
    OSError,
    ProgramError,
    ChartError,
    SopsError,
    SpecError,
    TarError,
)
REMOTE_SECONDS = 300
_SOURCE = "# Source: "
_LOOKUP_WARNING = (
    "the chart calls `lookup`, which finds nothing in a bundle, so a password that it means to "
    "reuse may be made anew; set such values yourself, or use a HelmRelease"
)


class Request(Value):
    address: Address
    spec: BundleSpec
    namespace: str
    capabilities: Capabilities | None
    secret_values: tuple[str, ...] = ()
    """JSON Pointers into the chart's values."""
    secret_names: tuple[str, ...] = ()
    """Of the values in `substitute` that are secret."""
    fill: Fill | None = None
    """Set for the time of a render."""


class Rendered(Value):
    objects: list[Desired]
    warnings: list[str]
    expires: float = math.inf
    """When a remote base is to be fetched again."""
    outage: tuple[str, ...] = ()
    """Why that has failed."""


class Renderer:
    def __init__(self, charts: Charts, context: Context) -> None:
        self._charts = charts
        self._context = context
        self._rendered: dict[Address, tuple[object, Rendered]] = {}

    def retain(self, addresses: Collection[Address]) -> None:
        for address in self._rendered.keys() - addresses:
            del self._rendered[address]
            self._charts.forget(address)

    async def render(self, request: Request) -> list[Desired] | Unplaced:
        try:
            files = await to_thread.run_sync(inputs_of, request.spec)
            content = await to_thread.run_sync(fingerprint, files)
            values: Object = {}
            if helm := request.spec.helm:
                values, encrypted = await to_thread.run_sync(values_of, helm, self._context.secrets)
                secret = {*located(values, request.secret_values), *encrypted}
                request = replace(request, secret_values=tuple(sorted(secret)))
            # As text, since in Python `true` equals `1`.
            inputs = digest(content.hex(), json.dumps(values, sort_keys=True))
            known = self._rendered.get(request.address)
            if known is None or known[0] != (request, inputs):
                rendered = await self._render(request, files, values, inputs)
                known = self._rendered[request.address] = (request, inputs), rendered
            elif time.monotonic() >= known[1].expires:
                rendered = await self._refreshed(request, files, inputs, known[1])
                known = self._rendered[request.address] = known[0], rendered
        except _RENDER_ERRORS as error:
            return Unplaced(Status.FAILED, "RenderFailed", discreet(str(error), self._context))
        for warning in (*known[1].warnings, *known[1].outage):
            self._context.warn(f"{request.address}: {warning}")
        return known[1].objects

    async def _refreshed(
        self, request: Request, files: list[Path], inputs: str, last: Rendered
    ) -> Rendered:
        """While a remote base cannot be fetched, what it last gave is still repaired."""
        try:
            return await self._render(request, files, {}, inputs)
        except _RENDER_ERRORS as error:
            cause = f"its last render is enforced: {discreet(str(error), self._context)}"
            return replace(last, expires=time.monotonic() + REMOTE_SECONDS, outage=(cause,))

    async def _render(
        self, request: Request, files: list[Path], values: Object, inputs: str
    ) -> Rendered:
        variables = request.spec.substitute or {}
        substitution = Substitution(variables, request.secret_names, self._context.secrets)
        request = replace(request, fill=_fill(request.spec, substitution))
        if request.spec.helm:
            rendered = await self._render_chart(request, request.spec.helm, values, inputs)
        elif request.spec.kustomize:
            rendered = await self._render_kustomization(request, request.spec.kustomize, files)
            if await to_thread.run_sync(has_moving_base, request.spec.kustomize):
                rendered = replace(rendered, expires=time.monotonic() + REMOTE_SECONDS)
        else:
            rendered = await to_thread.run_sync(
                _read_files, files, request.spec, self._context.secrets, request.fill
            )
        rules = request.spec.health
        objects = [replace(each, health=rule_for(each.body, rules)) for each in rendered.objects]
        if request.secret_names:
            objects = await to_thread.run_sync(_with_secrets, objects, substitution)
        objects = await to_thread.run_sync(with_runs, objects, request.namespace)
        return replace(rendered, objects=objects)

    async def _render_kustomization(
        self, request: Request, directory: Path, files: list[Path]
    ) -> Rendered:
        async def build(contents: Mapping[Path, bytes]) -> bytes:
            with ExitStack() as stack:
                copy = await to_thread.run_sync(stack.enter_context, laid_out(directory, contents))
                try:
                    return await kustomize.build(copy)
                except ProgramError as error:
                    top = str(copy).removesuffix(os.path.normpath(directory.absolute()))
                    raise ProgramError(error.reason, str(error).replace(top, "")) from None

        read = partial(_read, source="kustomize's output", request=request)
        known = self._context.secrets
        if not (copies := await to_thread.run_sync(clear_kustomization, files, known)):
            bodies, warnings = await read(await kustomize.build(directory))
            return Rendered(list(map(Desired, bodies)), warnings)
        bodies, warnings = await read(await discreetly(build, *copies, ProgramError))
        try:
            decoyed = with_names_of(bodies, (await read(await build(copies[1])))[0])
        except (ManifestError, ProgramError):
            decoyed = None
        refuse_names(bodies, decoyed, known)
        objects = list(map(Desired, bodies))
        objects = await to_thread.run_sync(with_secret_fields, objects, decoyed, known)
        return Rendered(objects, warnings)

    async def _render_chart(
        self, request: Request, helm: ChartSpec, values: Object, inputs: str
    ) -> Rendered:
        memo, version = {}, ""
        before = remembered_version(helm, self._context.memos(request.address).values())
        source = await self._charts.get(request.address, helm, before or "")
        chart = source.path
        if not isinstance(helm.chart, Path):
            version = await to_thread.run_sync(version_in, chart)
            memo = version_memo(helm, version)
        for api in request.capabilities.down if request.capabilities else ():
            if await to_thread.run_sync(asks_for_kind_in, chart, api):
                raise BackendError(API_DOWN, f"the chart asks what {api} serves, which is down")
        objects, warnings = await self._compare_renders(request, helm, chart, values)
        if await to_thread.run_sync(calls_lookup, chart):
            warnings.append(_LOOKUP_WARNING)
        if version.lstrip("v") not in ("", (helm.version or "").lstrip("=v")):
            warnings.append(
                f"version {helm.version} has resolved to {version}, "
                "and stays there until you change `version`"
            )
        if any(each.volatile for each in objects):
            steady = await self._without_chance(request, helm, chart, values)
            objects = await to_thread.run_sync(
                with_origins, objects, steady, digest(inputs, version), request.namespace
            )
        return Rendered([replace(each, memo=memo) for each in objects], warnings)

    async def _without_chance(
        self, request: Request, helm: ChartSpec, chart: Path, values: Object
    ) -> list[list[Object]]:
        """Render once for each stand-in. A chart that insists on real keys gives no render."""
        public, renders = replace(request, secret_values=()), []
        for stand_in in STAND_INS:
            with TemporaryDirectory(prefix="reconciler-chart-") as copy:
                await to_thread.run_sync(write_without_chance, chart, stand_in, Path(copy))
                try:
                    printed = await self._template(public, helm, Path(copy), values)
                    renders.append((await _read(printed, "helm's output", request))[0])
                except (ManifestError, HelmError):
                    return []
        return renders

    async def _compare_renders(
        self, request: Request, helm: ChartSpec, chart: Path, values: Object
    ) -> tuple[list[Desired], list[str]]:
        """Render twice, to learn what is random or follows the clock, and again for secrets."""
        read = partial(_read, source="helm's output", request=request)
        printed = await self._template(request, helm, chart, values)
        later = await next_second(chart, values)
        first, warnings = await read(printed)
        await anyio.sleep_until(later)
        again = await self._template(request, helm, chart, values)
        objects = with_volatile_fields(first, first if again == printed else (await read(again))[0])
        if request.secret_values:
            public, known = replace(request, secret_values=()), self._context.secrets

            async def render(values: Object) -> list[Object]:
                return (await read(await self._template(public, helm, chart, values)))[0]

            secret, failures = request.secret_values, (ManifestError, HelmError)
            # With none, the chart checks a secret's value, so all of it stays masked.
            decoyed = await render_decoys(render, values, secret, *failures)
            renders = first, decoyed
            refuse(await secret_names_in_chart(render, values, secret, renders, known, *failures))
            objects = await to_thread.run_sync(with_secret_fields, objects, decoyed, known)
        return objects, warnings

    async def _template(
        self, request: Request, helm: ChartSpec, chart: Path, values: Object
    ) -> bytes:
        assert request.capabilities is not None
        name = helm.release or request.address.partition("/")[2].replace("/", "-")
        release = Ref(RELEASE, request.namespace, name)
        return await template(
            self._charts.helm,
            release,
            chart,
            values,
            request.capabilities,
            "--include-crds",
            secret=request.secret_values,
        )


def _fill(spec: BundleSpec, substitution: Substitution) -> Fill | None:
    """An object of a kind that is omitted needs no value."""
    omitted = {each.kind for each in spec.omit if not (each.name or each.field)}

    def fill(tree: Object) -> Object:
        kind = ObjectKind(group_of(str(tree.get("apiVersion"))), str(tree.get("kind")))
        return substitution.filled(tree) if omitted.isdisjoint((kind.name, str(kind))) else tree

    return None if spec.substitute is None else fill


def _with_secrets(objects: list[Desired], substitution: Substitution) -> list[Desired]:
    return [replace(o, secret=(*o.secret, *substitution.secret_places(o.body))) for o in objects]


def _read_files(
    files: list[Path], spec: BundleSpec, secrets: Secrets, fill: Fill | None
) -> Rendered:
    """All of an object that came from an encrypted file is secret."""
    bodies, encrypted = [], set[Ref]()
    for path in files:
        clear = clear_objects(data := path.read_bytes(), path, secrets)
        bodies += (found := objects_in(clear or data, str(path), fill=fill))
        encrypted.update(map(Ref.of, found) if clear else ())
    bodies, warnings = selected(bodies, spec)
    objects = [Desired(b, secret=("",) if Ref.of(b) in encrypted else ()) for b in bodies]
    return Rendered(objects, warnings)


async def _read(printed: bytes, source: str, request: Request) -> tuple[list[Object], list[str]]:
    """Return the selected objects in a program's output, and the warnings about them."""
    if holds_pointer(printed):
        raise SpecError("", f"a file that it reads {IN_LFS}")
    try:
        bodies = await to_thread.run_sync(objects_in, printed, source, True, request.fill)
    except ManifestError as error:
        raise ManifestError([_traced(each, printed) for each in error.problems]) from None
    return await to_thread.run_sync(selected, bodies, request.spec)


def _traced(problem: Problem, printed: bytes) -> Problem:
    """Nobody sees the output whose lines are counted, but Helm notes each part's template in it."""
    above = printed.decode(errors="replace").split("\n")[: problem.line]
    for line in reversed(above):
        if line.startswith(_SOURCE):
            return Problem(line.removeprefix(_SOURCE), 0, f"as rendered, {problem.message}")
    return problem

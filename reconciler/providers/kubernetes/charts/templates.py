"""Renders a chart with `helm template`, which runs no hook and finds nothing by `lookup`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
from anyio import to_thread

from reconciler.model.value import Value
from reconciler.providers import BackendError
from reconciler.providers.kubernetes.charts.helm import Helm
from reconciler.providers.kubernetes.charts.searches import may_read_clock
from reconciler.providers.kubernetes.client.api import encoded
from reconciler.providers.kubernetes.client.catalog import API_DOWN
from reconciler.providers.kubernetes.client.cluster import Cluster
from reconciler.providers.kubernetes.client.keys import Object, Ref


class Capabilities(Value):
    """What a chart may ask about the cluster."""

    version: str
    apis: tuple[str, ...]
    down: tuple[str, ...]
    """API versions whose kinds are not known."""


async def capabilities_of(cluster: Cluster) -> Capabilities:
    version = await cluster.catalog.server_version()
    apis, down = [], []
    for api_version, served in (await cluster.catalog.survey(fresh=False)).items():
        apis.append(api_version)
        if not isinstance(served, BackendError):
            apis += [f"{api_version}/{resource.name}" for resource in served]
        elif served.reason == API_DOWN:
            # It stops only the charts that ask for it, as another may be what repairs it.
            down.append(api_version)
        else:
            # A chart that missed a kind would leave out objects, and they would be deleted.
            raise served
    return Capabilities(version, tuple(sorted(apis)), tuple(sorted(down)))


async def template(
    helm: Helm,
    release: Ref,
    chart: Path,
    values: Object,
    cluster: Capabilities,
    *options: str,
    secret: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> bytes:
    """Return what Helm prints. Raises `HelmError`."""
    apis = (f"--kube-version={cluster.version}", *(f"--api-versions={a}" for a in cluster.apis))
    place = f"--namespace={release.namespace}"
    arguments = ["template", *options, *apis, "--values=-", place, "--", release.name, str(chart)]
    return await helm.read(arguments, values, env, secret=secret)


async def next_second(chart: Path, values: Object) -> float:
    """Return the time from which a value that follows the clock, if any can, renders otherwise."""
    now, rest = anyio.current_time(), 1 - time.time() % 1
    return now + rest * await to_thread.run_sync(may_read_clock, chart, encoded(values))

"""The routes."""

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from reconciler.engine.daemon import Daemon
from reconciler.model.errors import StoreError
from reconciler.planning.report import entries_of, report


def create_app(
    daemon: Daemon, registry: CollectorRegistry, token: str | None, *, loopback: bool
) -> Starlette:
    async def healthz(_: Request) -> Response:
        # Served by the loop that runs everything else, in a process that ends if a task does.
        return PlainTextResponse("ok\n")

    async def readyz(_: Request) -> Response:
        if daemon.manifests.revision is None:
            return PlainTextResponse("no valid manifests are loaded\n", 503)
        if daemon.store_fault:
            return PlainTextResponse("the database does not answer\n", 503)
        return PlainTextResponse("ok\n")

    def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def resources(_: Request) -> Response:
        if token or not loopback:
            return PlainTextResponse("a token is needed\n", 401)
        try:
            state = await daemon.state()
        except StoreError as error:
            return JSONResponse({"error": str(error)}, 503)
        return JSONResponse(report(entries_of(state), state.backends).as_json())

    return Starlette(
        routes=[
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            Route("/metrics", metrics),
            Route("/api/v1/resources", resources),
        ]
    )

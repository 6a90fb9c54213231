"""The client's HTTP routes, their OpenAPI description, and the server that runs them."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, Literal, NotRequired, TypedDict
from weakref import WeakValueDictionary

import msgspec
import numpy as np
import prometheus_client as prom
import uvicorn
from fastapi import FastAPI, Request, Response
from msgspec import UNSET, Meta, UnsetType
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from gcmpc.errors import InputError
from gcmpc.net.transport.threads import start_thread
from gcmpc.service import limits
from gcmpc.service.access import Access
from gcmpc.service.client import Answer, Client, OutdatedError, RefusedError, absent
from gcmpc.service.served import Cell, Reader
from gcmpc.version import VERSION

#: Hears the status of each call of /predict, and its seconds.
Record = Callable[[int, float], None]
Json = dict[str, Any]


class Applicant(msgspec.Struct, forbid_unknown_fields=True):
    id: str | int | list[str | int]
    row: dict[str, Cell] | UnsetType = UNSET


_REFUSALS = {
    401: "The bearer token is missing or wrong.",
    403: "A service with no token was called through a proxy, by a web page or by another name.",
    408: "The body came too slowly.",
    413: "The body is too large.",
    422: "The request is bad. `detail` has the cause.",
    429: "The partner's hourly limit is reached. See Retry-After.",
    503: "The partner is not connected, or too many requests are waiting.",
}
_CELLS = {
    "number": Annotated[float | str | None, Meta(examples=[1.5])],
    "date": Annotated[str | None, Meta(examples=["2024-12-31"])],
    "text": Annotated[Cell, Meta(examples=["text"])],
}
_REFERENCE = "#/components/schemas/{name}"


def _refusals(*statuses: int) -> dict[int | str, Json]:
    refusal = {"$ref": _REFERENCE.format(name="Refusal")}
    return {status: _content(_REFUSALS[status], refusal) for status in statuses}


def _schemas(reader: Reader) -> tuple[Json, Json, Json]:
    """The request and the answer, with this model's columns and classes, and the named schemas."""
    served, readings = reader.served, reader.served.readings
    record: Any = TypedDict  # whose fields are known only now
    row = record("Row", {name: _CELLS[like.kind] for name, like in readings.items()})
    is_needed = readings and not len(reader)
    fields = [("row", row) if is_needed else ("row", row, UNSET)]
    request = msgspec.defstruct("Request", fields, bases=(Applicant,))
    classes: Any = Literal[tuple(served.model.classes)] if served.model.classes else float
    parts: dict[str, Any] = {"matched": bool, "model": str, "prediction": NotRequired[classes]}
    for name, is_given in ("proba", served.proba), ("why", served.asked.explain):
        parts |= {name: NotRequired[dict[str, float]]} if is_given else {}
    if served.proba and served.model.points_of(np.zeros(0)) is not None:
        parts["points"] = NotRequired[float]
    parts |= {"reasons": NotRequired[list[str]]} if served.asked.reasons else {}
    types = request, record("Answer", parts), record("Refusal", {"detail": str, "hint": str})
    (asked, answered, _), schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    return (
        _content("The identifier, and this party's own cells.", asked) | {"required": True},
        _content("An unknown identifier is answered from own columns, or not at all.", answered),
        schemas,
    )


def _content(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


class _Caller:
    """A connection, which is ended once it has had no request in hand for a while.

    uvicorn waits for headers without end, so callers with no token could hold every place.
    """

    #: By the addresses of both ends.
    every: ClassVar[WeakValueDictionary[object, "_Caller"]] = WeakValueDictionary()

    def __init__(self, link: socket.socket, address: Any) -> None:
        self._link, self.every[address[:2], link.getsockname()[:2]] = link, self
        self._wait()

    @contextmanager
    def in_hand(self) -> Iterator[None]:
        self._timer.cancel()
        try:
            yield
        finally:
            self._wait()

    def _wait(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(limits.HEADER_SECONDS, self._hang_up)

    def _hang_up(self) -> None:
        with suppress(OSError):  # it may be closed already
            self._link.shutdown(socket.SHUT_RDWR)


class _Listener(socket.socket):
    def accept(self) -> tuple[socket.socket, Any]:
        link, address = super().accept()
        _Caller(link, address)  # its timer keeps it
        return link, address


class _ClientFigures(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[prom.Metric]:
        client, gauge, counter = self._client, GaugeMetricFamily, CounterMetricFamily
        yield gauge("gcmpc_ready", "1 while the partner is connected.", bool(client.peer_rows))
        yield gauge("gcmpc_partner_rows", "In the partner's table.", client.peer_rows)
        yield gauge("gcmpc_waiting_requests", "In the queue.", len(client.waiting))
        yield counter("gcmpc_batches", "Groups of requests sent together.", client.batches)
        yield counter("gcmpc_round_trips", "To the partner, for requests.", client.round_trips)
        yield counter("gcmpc_connections", "To the partner.", client.connections)


@contextmanager
def serving_http(client: Client, access: Access, record: Record) -> Iterator[None]:
    """In a thread. Leaving the block finishes the requests in hand."""
    routes = application(client, access, record)

    async def timed(scope: Scope, receive: Receive, send: Send) -> None:
        caller = _Caller.every.get((scope["client"], scope["server"]))
        with caller.in_hand() if caller else nullcontext():
            await routes(scope, receive, send)

    config = uvicorn.Config(
        timed,
        loop="asyncio",  # which accepts through the sockets that it is given
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=limits.CONNECTIONS,
        timeout_keep_alive=limits.HEADER_SECONDS,
        timeout_graceful_shutdown=limits.STOPPING_SECONDS,
    )
    server = uvicorn.Server(config)
    listeners = [_Listener(fileno=sock.detach()) for sock in access.sockets]
    thread = start_thread("http", server.run, listeners)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def application(client: Client, access: Access, record: Record) -> FastAPI:
    app = FastAPI(title="gcmpc serve", version=VERSION, openapi_url=None, redirect_slashes=False)
    guarded: Json = {"security": [{"token": []}]} if access.token else {}
    registry = prom.CollectorRegistry()
    statuses = prom.Counter("gcmpc_requests", "By status.", ["status"], registry=registry)
    durations = prom.Histogram("gcmpc_request_seconds", "To an answer.", registry=registry)
    prom.ProcessCollector(registry=registry)
    registry.register(_ClientFigures(client))

    @app.exception_handler(RefusedError)
    async def refuse(_request: Request, error: RefusedError) -> Response:
        headers = {"Retry-After": str(error.retry)} if error.retry else {}
        if error.status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        return _json({"detail": error.message, "hint": error.hint}, error.status, headers)

    refusals = _refusals(401, 403, 408, 413, 422, 429, 503)

    @app.post("/predict", responses=refusals, openapi_extra=guarded)
    async def predict(request: Request) -> Response:
        """The joint model's answer for one applicant. The partner does not learn for whom."""
        started, status = time.perf_counter(), int(HTTPStatus.INTERNAL_SERVER_ERROR)
        try:
            access.check(request)
            answer, status = await _answer(client, await _body(request)), HTTPStatus.OK
            return _json(answer)
        except RefusedError as error:
            status = error.status
            raise
        except asyncio.CancelledError:  # the service stops, and its patience has run out
            status = HTTPStatus.SERVICE_UNAVAILABLE
            raise absent() from None
        finally:
            record(status, seconds := time.perf_counter() - started)
            statuses.labels(int(status)).inc()
            if status == HTTPStatus.OK:
                durations.observe(seconds)

    @app.get("/health", responses=_refusals(403, 503))
    async def health(request: Request) -> Response:
        """200 once the partner is connected and its table has come."""
        if not access.token:
            access.check(request)
        if not client.peer_rows:
            raise absent()
        return _json({"ready": True})

    plain: dict[int | str, Json] = {200: {"content": {"text/plain": {}}}} | _refusals(401, 403)

    @app.get("/metrics", response_class=Response, responses=plain, openapi_extra=guarded)
    async def figures(request: Request) -> Response:
        """For Prometheus."""
        access.check(request)
        return Response(prom.generate_latest(registry), media_type=prom.CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    async def description(request: Request) -> Response:
        access.check(request)  # it names this party's columns
        asked, answered, schemas = _schemas(client.rows)  # the model may be a new one
        operation = app.openapi()["paths"]["/predict"]["post"]
        operation["requestBody"], operation["responses"]["200"] = asked, answered
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        components = {"schemas": schemas, "securitySchemes": schemes}
        return _json(app.openapi() | {"components": components})

    return app


async def _body(request: Request) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > limits.BODY_BYTES:
                    message = f"the body has more than {limits.BODY_BYTES:,} bytes"
                    raise RefusedError(413, message, "Send only the columns that the model uses.")
    except (TimeoutError, ClientDisconnect):
        raise RefusedError(408, f"the body did not come in {limits.BODY_SECONDS} s") from None
    return body


async def _answer(client: Client, data: bytes) -> Answer:
    reader = client.rows
    try:
        body = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=Applicant)
        identifier = reader.identifier(body.id)
        if body.row is UNSET and len(reader):
            row = reader.stored(identifier)
        else:
            row = reader.row({} if body.row is UNSET else body.row)
    except InputError as error:
        raise RefusedError(422, error.message, error.hint) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        hint = 'Send JSON in UTF-8, such as {"id": "c17", "row": {"age": 41}}.'
        raise RefusedError(422, str(error), hint) from None
    if row is None:
        return {"matched": False, "model": reader.served.model.identifier}
    with suppress(OutdatedError):
        return await asyncio.wrap_future(client.submit(identifier, row, reader.served))
    return await _answer(client, data)


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")

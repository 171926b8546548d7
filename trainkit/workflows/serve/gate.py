"""What every request passes before its route: the key, the queue's bound and the body's limit."""

import asyncio
import secrets
import sys
import time
import traceback
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainkit.workflows.serve.limits import BODIES_AT_ONCE, BODY_SECONDS, Limits, RefusedError
from trainkit.workflows.serve.metrics import Metrics

OPEN_ROUTES = ("/", "/health")  # the page holds nothing of the model, and asks for the key

_LEFT = 499  # as nginx logs a client that left
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", fallback=str)


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(as_json(value), status, headers, "application/json")


def refusal_for(error: Exception) -> RefusedError:
    """An error's own text may quote the input, so the log gets only its type and where it was raised."""
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, HTTPException):
        return RefusedError(error.status_code, f"{error.detail}; /openapi.json lists the routes")
    frames = "".join(traceback.format_tb(error.__traceback__))
    print(f"error: a request failed with {type(error).__name__}\n{frames}", end="", file=sys.stderr, flush=True)
    return RefusedError(500, f"the model failed with {type(error).__name__}: {error}")


class Gate:
    """Leaves a POST's body in `scope["body"]`, and turns every error into an answer."""

    def __init__(
        self, app: ASGIApp, routes: Collection[str], key: str | None, limits: Limits, metrics: Metrics
    ) -> None:
        self._app, self._routes, self._key, self._limits, self._metrics = app, routes, key, limits, metrics
        self._num_queued = self._num_bytes = 0
        self.is_stopping = False
        metrics.queue.set_function(lambda: self._num_queued)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), _LEFT

        async def send_on(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if self.is_stopping:  # or the client's next request could meet a closing connection
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        try:
            if self._key and scope["path"] not in OPEN_ROUTES:
                self._check_key(self._key, Headers(scope=scope).get("authorization", ""))
            if self.is_stopping and scope["path"] == "/health":
                raise RefusedError(503, "the server is stopping")
            await (self._queued if scope["method"] == "POST" else self._app)(scope, receive, send_on)
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = refusal_for(error)
            headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(refusal.status)
            await json_response(refusal.body(), refusal.status, headers)(scope, receive, send_on)
        route = scope["path"] if scope["path"] in self._routes else "other"
        self._metrics.count_request(route, status, time.perf_counter() - start)

    def _check_key(self, key: str, header: str) -> None:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode("latin-1"), key.encode()):
            raise RefusedError(401, "the key is wrong or missing; send the header Authorization: Bearer KEY")

    async def _queued(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._num_queued >= self._limits.queue:
            raise RefusedError(503, f"{self._num_queued:,} requests are waiting (--max-queue); try again shortly")
        self._num_queued += 1
        scope["body"] = bytearray()
        try:
            await self._read(Request(scope, receive), scope["body"])
            await self._app(scope, receive, send)
        finally:
            self._num_queued -= 1
            self._num_bytes -= len(scope["body"])

    async def _read(self, request: Request, body: bytearray) -> None:
        most = self._limits.body_mib * 2**20
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for part in request.stream():
                    if len(body) + len(part) > most:
                        problem = f"the body is larger than {self._limits.body_mib:,} MiB (--max-body)"
                        raise RefusedError(413, f"{problem}; send the rows in parts")
                    if self._num_bytes + len(part) > BODIES_AT_ONCE * most:
                        raise RefusedError(503, "too many large requests are waiting; try again shortly")
                    body += part
                    self._num_bytes += len(part)
        except TimeoutError:
            raise RefusedError(408, f"the body did not arrive within {BODY_SECONDS} seconds") from None

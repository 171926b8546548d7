"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any, TypeVar

from prometheus_client import generate_latest
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from trainkit.data.task import DescribesInputs, head_of
from trainkit.errors import InputError
from trainkit.generation.continuation import HasContinuation
from trainkit.generation.task import Generates
from trainkit.inference.trained import Trained, parts_of_trained
from trainkit.notes import silenced
from trainkit.workflows.serve.chat import ChatRequest, Completion
from trainkit.workflows.serve.description import described, example_of, labels_of, openapi
from trainkit.workflows.serve.gate import Gate, as_json, json_response, refusal_for
from trainkit.workflows.serve.limits import BadRowError, Limits, RefusedError
from trainkit.workflows.serve.metrics import Metrics
from trainkit.workflows.serve.page import page
from trainkit.workflows.serve.predictor import Predictor
from trainkit.workflows.serve.rows import Row, RowReader
from trainkit.workflows.serve.writer import Writer

T = TypeVar("T")

_SMALL_BODY = 2**16  # bytes; the rows of a larger one are checked outside the event loop
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Service:
    """`app` answers while `worker` is running."""

    def __init__(self, trained: Trained, name: str, key: str | None, limits: Limits) -> None:
        trained.predict([])  # refuses a task that cannot predict
        parts = parts_of_trained(trained)
        task, model = parts.task, trained.model
        inputs = task.inputs() if isinstance(task, DescribesInputs) else []
        self._name, self._limits, self._reader, self._metrics = name, limits, RowReader(inputs, limits), Metrics(inputs)
        self._model: Predictor | Writer
        if isinstance(task, Generates) and isinstance(model, HasContinuation):
            self._model = Writer(task, model.continuation, parts.eval_loop, self._metrics.batch_size.observe)
            has_probabilities: bool | None = False
        else:
            self._model = Predictor(trained, self._metrics.batch_size.observe)
            has_probabilities = _has_probabilities(trained, RowReader(inputs, Limits()).rows([example_of(inputs)]))
        self.worker = self._model.worker
        self.info = {
            "name": name,
            "task": trained.config["data"]["type"],
            "inputs": list(map(described, inputs)),
            "labels": labels_of(head_of(task)),
            "scores": parts.scores,
            "probabilities": has_probabilities,
            "chat": isinstance(self._model, Writer) and any(one.kind == "messages" for one in inputs),
            "limits": asdict(limits),
        }
        fixed = {
            "/": page(),
            "/health": json_response({"status": "ok"}),
            "/info": json_response(self.info),
            "/openapi.json": json_response(openapi(self.info, inputs, limits, bool(key))),
        }
        if self.info["chat"]:
            listed = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "trainkit"}
            fixed["/v1/models"] = json_response({"object": "list", "data": [listed]})
        routes = [
            Route("/predict", self._predict, methods=["POST"]),
            Route("/v1/chat/completions", self._chat, methods=["POST"]),
            Route("/metrics", self._counts),
            *(Route(path, answer, methods=["GET"]) for path, answer in fixed.items()),
        ]
        router = Router(routes, default=_not_found)
        self.app = Gate(router, {route.path for route in routes}, key, limits, self._metrics)

    async def _predict(self, request: Request) -> Response:
        probabilities = self._wants_probabilities(request)
        body = _body_of(request)
        rows = await self._rows(request, body if isinstance(body, list) else [body])
        if isinstance(self._model, Writer):
            results = await _unless_left(request, self._with_refusal(self._model.predict(rows)))
        else:
            results = await self._with_refusal(self._model.predict(rows, probabilities))
        self._metrics.count_rows(rows)
        results = [result | row.encoded for row, result in zip(rows, results, strict=True)]
        return json_response(results if isinstance(body, list) else results[0])

    async def _chat(self, request: Request) -> Response:
        if not (self.info["chat"] and isinstance(self._model, Writer)):
            raise RefusedError(404, f"a {self.info['task']} model does not chat; use /predict")
        asked = ChatRequest.of(body := _body_of(request), self._limits)
        rows = await self._rows(request, [{"messages": body["messages"]}])
        (prompt,) = await self._with_refusal(self._model.prompts(rows))
        completion = Completion(self._model, asked, prompt, self._name, self._limits)
        self._metrics.count_rows(rows)
        return (
            _EventStream(completion) if asked.stream else json_response(await _unless_left(request, completion.whole()))
        )

    async def _counts(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type="text/plain; version=0.0.4")

    def _wants_probabilities(self, request: Request) -> bool:
        if not request.scope["query_string"]:
            return False
        wanted = _FLAGS.get(request.query_params.get("probabilities", "false").lower())
        if wanted is None:
            raise RefusedError(422, "write ?probabilities=true or ?probabilities=false")
        if wanted and self.info["probabilities"] is False:
            raise RefusedError(422, "this model predicts no class or tags, so it has no probabilities; leave them out")
        return wanted

    async def _rows(self, request: Request, records: list[Any]) -> list[Row]:
        is_small = len(request.scope["body"]) <= _SMALL_BODY
        return self._reader.rows(records) if is_small else await asyncio.to_thread(self._reader.rows, records)

    async def _with_refusal(self, work: Awaitable[T]) -> T:
        try:
            return await work
        except BadRowError as error:
            raise self._reader.refusal(error) from None


class _EventStream(StreamingResponse):
    def __init__(self, completion: Completion) -> None:
        self._completion = completion
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}  # or nginx holds the events back
        super().__init__(self._events(), headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._completion):  # Starlette returns when the client leaves
            await super().__call__(scope, receive, send)

    async def _events(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._completion.chunks():
                yield b"data: %b\n\n" % as_json(chunk)
        except Exception as error:  # the status has been sent
            yield b"data: %b\n\n" % as_json(refusal_for(error).body())
        yield b"data: [DONE]\n\n"


def _has_probabilities(trained: Trained, example: list[Row]) -> bool | None:
    """None if a made-up row cannot tell. Trying it also takes the first call's delay."""
    for probabilities in (True, False) if example[0].record else ():
        with suppress(InputError), silenced():
            trained.predict(example[0].record, probabilities=probabilities)
            return probabilities
    return None


def _body_of(request: Request) -> Any:
    """It may hold NaN, as Python writes a missing number."""
    try:
        return from_json(request.scope["body"], cache_strings="keys")
    except ValueError as error:
        raise RefusedError(400, f"the body is not JSON: {error}") from None


async def _unless_left(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """After the body, all that a request can receive is that its client has left."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    raise HTTPException(404)

"""`/info` and `/openapi.json`, from what the task says about its inputs."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image

from trainkit.data.task import Input
from trainkit.heads import ClassHead, ColumnsHead, Head, SetHead, TagHead
from trainkit.version import __version__
from trainkit.workflows.serve.chat import ChatRequest
from trainkit.workflows.serve.limits import Limits

Json = dict[str, Any]

_SCHEMAS: dict[str, Json] = {
    "number": {"type": ["number", "null"]},
    "date": {"type": ["string", "null"], "description": "Such as 2024-01-31, or 2024-01-31 18:30."},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "text": {"type": ["string", "null"]},
    "tokens": {"type": ["array", "string"], "items": {"type": "string"}, "description": "A text is split at spaces."},
    "image": {"type": ["string", "null"], "contentEncoding": "base64", "description": "A file's contents."},
    "messages": {"type": "array", "items": {"$ref": "#/components/schemas/Message"}, "minItems": 1},
}
_REFUSALS = {
    "400": "The body is not JSON.",
    "408": "The body came too slowly.",
    "413": "The request is too large.",
    "422": "A row or an option is wrong.",
    "503": "The queue is full.",
}


def described(one: Input) -> Json:
    known = {"categories": [name for name in one.categories if name], "range": one.range, "unit": one.unit}
    return {"name": one.name, "kind": one.kind} | {key: value for key, value in known.items() if value}


def labels_of(head: Head | None) -> Any:
    """A list, or one for each column. None for numbers and texts."""
    if isinstance(head, ColumnsHead):
        return {column: labels_of(one) for column, one in head.heads.items()}
    if isinstance(head, TagHead):
        return head.labels[: head.num_tags]
    return head.names if isinstance(head, ClassHead | SetHead) else None


def example_of(inputs: Sequence[Input]) -> Json:
    """A made-up row, as JSON has it."""
    Image.new("RGB", (8, 8), "grey").save(picture := io.BytesIO(), "PNG")
    plain = {
        "date": "2024-01-31",
        "text": "An example.",
        "tokens": ["An", "example"],
        "image": base64.b64encode(picture.getvalue()).decode(),
        "messages": [{"role": "user", "content": "Hello"}],
    }
    return {one.name: one.range[0] if one.range else next(iter(one.categories), plain.get(one.kind)) for one in inputs}


def openapi(info: Mapping[str, Any], inputs: Sequence[Input], limits: Limits, has_key: bool) -> Json:
    chat = ChatRequest.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas = {**chat.pop("$defs"), "Row": _row(inputs), "Result": _result(), "Error": _error()}
    refusals = {"401": _answer("The key is wrong or missing.", _named("Error"))} if has_key else {}
    flag = {"name": "probabilities", "in": "query", "schema": {"type": "boolean", "default": False}}

    def get(summary: str, media_type: str = "application/json") -> Json:
        return {
            "summary": summary,
            "responses": {"200": {"description": summary, "content": {media_type: {}}}} | refusals,
        }

    def post(summary: str, body: Json, answer: Json) -> Json:
        others = {status: _answer(text, _named("Error")) for status, text in _REFUSALS.items()}
        given = {"required": True, "content": {"application/json": {"schema": body}}}
        return {"summary": summary, "requestBody": given, "responses": {"200": answer} | refusals | others}

    def one_or_many(name: str) -> Json:
        return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": limits.rows}]}

    results = _answer("An object for an object, and a list for a list.", one_or_many("Result"))
    predict = post("Give each row its prediction.", one_or_many("Row"), results)
    paths = {
        "/predict": {"post": predict | {"parameters": [] if info["probabilities"] is False else [flag]}},
        "/health": {"get": get("Whether the server takes requests.") | {"security": []}},
        "/info": {"get": get("The task, its inputs and labels, and the scores on dev.")},
        "/metrics": {"get": get("Counts for Prometheus.", "text/plain")},
    }
    if info["chat"]:
        completion = {"description": "As OpenAI's.", "content": {"application/json": {}, "text/event-stream": {}}}
        paths["/v1/chat/completions"] = {"post": post("Write the assistant's next turn.", chat, completion)}
        paths["/v1/models"] = {"get": get("The one model, as OpenAI lists them.")}
    return {
        "openapi": "3.1.0",
        "info": {"title": info["name"], "description": f"A {info['task']} model.", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}] if has_key else [],
    }


def _row(inputs: Sequence[Input]) -> Json:
    properties = {one.name: dict(_SCHEMAS[one.kind]) for one in inputs}
    for one in inputs:
        if one.range:
            properties[one.name]["description"] = f"In train from {one.range[0]:g} to {one.range[1]:g}{one.unit}."
        if one.categories:
            properties[one.name]["examples"] = list(one.categories)
    examples = {"minProperties": 1, "examples": [example_of(inputs)]} if inputs else {}
    return {"type": "object", "description": "Other fields come back unchanged.", "properties": properties} | examples


def _result() -> Json:
    return {
        "type": "object",
        "description": "The row's own fields, and what `trainkit predict` adds.",
        "properties": {"prediction": {}, "probabilities": {}},
        "required": ["prediction"],
    }


def _error() -> Json:
    parts = {
        "message": {"type": "string"},
        "row": {"type": ["integer", "null"]},
        "column": {"type": ["string", "null"]},
    }
    return {"type": "object", "required": ["error"], "properties": {"error": {"type": "object", "properties": parts}}}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _answer(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}

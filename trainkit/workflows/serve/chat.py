"""OpenAI's chat completions."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trainkit.generation.decoding import Prompt
from trainkit.workflows.serve.limits import Limits, RefusedError
from trainkit.workflows.serve.writer import Writer, Writing

_Stop = Annotated[str, Field(min_length=1, max_length=1000)]
_Count = Annotated[int, Field(ge=1)]
# Each would change the answer, so only a value that asks for nothing is taken.
_UNSUPPORTED: dict[str, Any] = {
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "tools", "functions", "audio")),
    "n": 1,
    "response_format": {"type": "text"},
}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class TextPart(BaseModel):
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart]


class ChatRequest(BaseModel):
    """What is left out is as in `predict`. `model` may be any name."""

    model_config = ConfigDict(strict=True)

    messages: Annotated[list[Message], Field(min_length=1)]
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_completion_tokens: _Count | None = None
    max_tokens: _Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: int | None = None
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = None

    @classmethod
    def of(cls, body: Any, limits: Limits) -> "ChatRequest":
        try:
            asked = cls.model_validate(body)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the body"
            raise RefusedError(422, f"{place}: {first['msg']}", column=next(map(str, first["loc"]), None)) from None
        for name, plain in _UNSUPPORTED.items():
            if body.get(name) and body[name] != plain:
                raise RefusedError(422, f"this server does not support {name}; leave it out", column=name)
        for name in ("max_tokens", "max_completion_tokens"):
            if (body.get(name) or 0) > limits.tokens:
                problem = f"{name} is above the limit of {limits.tokens:,} (--max-tokens); lower it"
                raise RefusedError(422, problem, column=name)
        return asked


class Completion:
    """The answer to one request, whole or in chunks. Nothing is written until one of them is asked for."""

    def __init__(self, writer: Writer, asked: ChatRequest, prompt: Prompt, name: str, limits: Limits) -> None:
        own = writer.decoding
        if own.window and len(prompt.tokens) > own.window[0]:
            problem = f"the messages have {len(prompt.tokens):,} tokens, and the model reads {own.window[0]:,}"
            raise RefusedError(422, f"{problem}; leave out earlier turns", column="messages")
        most = asked.max_completion_tokens or asked.max_tokens or own.max_new_tokens
        temperature = 0 if asked.top_p == 0 else own.temperature if asked.temperature is None else asked.temperature
        num_beams = 1 if temperature else own.num_beams
        decoding = replace(
            own,
            max_new_tokens=most if num_beams > 1 else max(own.max_new_tokens, limits.tokens),
            temperature=temperature,
            top_p=asked.top_p or own.top_p,
            num_beams=num_beams,
            seed=own.seed if asked.seed is None else asked.seed,
        )
        if asked.temperature and asked.seed is None:  # whoever asks again expects another draw
            prompt = prompt._replace(text=secrets.token_hex(8))
        self._writer, self._asked, self._writing = writer, asked, Writing(prompt, decoding, most)
        self._stops = [asked.stop] if isinstance(asked.stop, str) else asked.stop or []
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": name}
        self._finish_reason: str | None = None

    async def whole(self) -> dict[str, Any]:
        message = {"role": "assistant", "content": "".join([piece async for piece in self._pieces()])}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._finish_reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage()}

    async def chunks(self) -> AsyncIterator[dict[str, Any]]:
        head = {**self._head, "object": "chat.completion.chunk"}

        def chunk(**delta: str) -> dict[str, Any]:
            return {
                **head,
                "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else self._finish_reason}],
            }

        yield chunk(role="assistant", content="")
        async for piece in self._pieces():
            yield chunk(content=piece)
        yield chunk()
        if self._asked.stream_options and self._asked.stream_options.include_usage:
            yield {**head, "choices": [], "usage": self._usage()}

    def close(self) -> None:
        self._writing.close()

    async def _pieces(self) -> AsyncIterator[str]:
        sent = 0
        self._writer.worker.submit([self._writing])
        with closing(self._writing) as writing:
            async for tokens, is_done in writing.progress():
                if not (is_done or self._asked.stream or self._stops):
                    continue
                text = self._writer.task.text(writing.prompt.tokens, tokens)
                stop = min((place for one in self._stops if (place := text.find(one)) >= 0), default=None)
                end = stop if stop is not None else len(text) if is_done else self._num_certain(text)
                if end > sent:
                    yield text[sent : (sent := end)]
                if is_done or stop is not None:
                    self._finish_reason = "length" if stop is None and writing.ending == "length" else "stop"
                    return

    def _num_certain(self, text: str) -> int:
        """Without a character whose bytes are still coming, or what may become one of the stops."""
        text = text.rstrip("\ufffd")
        starts = range(max(len(text) - max(map(len, self._stops), default=0), 0), len(text))
        return next((at for at in starts if any(one.startswith(text[at:]) for one in self._stops)), len(text))

    def _usage(self) -> dict[str, int]:
        given, written = len(self._writing.prompt.tokens), len(self._writing.tokens)
        return {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written}

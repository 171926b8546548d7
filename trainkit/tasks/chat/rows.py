"""From a row in any of the usual shapes to a dialogue. Whatever is wrong with it is a ValueError."""

import json
from collections.abc import Mapping
from typing import Any

from trainkit.data.pretrained.chat import Dialogue, Message
from trainkit.data.readers.records import as_text
from trainkit.data.readers.tables.header import folded
from trainkit.errors import listed, shown

TURNS = ("messages", "conversations", "conversation")
PROMPTS = ("prompt", "instruction", "question")
ANSWERS = ("completion", "response", "output", "answer")
_CONTEXTS = ("input", "context")
_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant", "developer": "system"}
_ROLES |= {role: role for role in ("system", "user", "assistant", "tool")} | {"observation": "tool"}
_MOST_TURNS = 2000


def by_key(row: Mapping[str, Any]) -> dict[str, Any]:
    """The cells that are not empty, under their folded names."""
    return {folded(str(name)): cell for name, cell in row.items() if cell is not None and cell == cell and cell != ""}


def question_in(cells: Mapping[str, Any]) -> Dialogue:
    """All of a row's turns, but for an answer that has a column of its own."""
    if not (key := next((key for key in (*TURNS, *PROMPTS) if key in cells), None)):
        raise ValueError(f"the row has no messages, conversations, prompt or instruction, only {listed(cells)}")
    messages = turns_in(cells, key, None if key in TURNS else "user")
    if key in PROMPTS and len(messages) == 1:
        parts = [messages[0]["content"], *(_text(cells[name], name) for name in _CONTEXTS if name in cells)]
        messages = [{**messages[0], "content": "\n\n".join(filter(str.strip, parts))}]
    if "system" in cells and messages[0]["role"] != "system":
        messages = [{"role": "system", "content": _text(cells["system"], "system")}, *messages]
    if all(message["role"] == "system" for message in messages):
        raise ValueError(f"{key} has no turn of the user")
    return Dialogue(messages, _parsed(cells.get("tools")) or None)


def dialogue_in(cells: Mapping[str, Any]) -> Dialogue:
    messages, tools = question_in(cells)
    key = next((key for key in ANSWERS if key in cells), None) if messages[-1]["role"] != "assistant" else None
    return Dialogue([*messages, *(turns_in(cells, key, "assistant") if key else ())], tools)


def has_answer(dialogue: Dialogue) -> bool:
    later = [message for message in dialogue.messages if message["role"] != "system"][1:]
    return any(
        one["role"] == "assistant" and one.get("weight") != 0 and (one["content"].strip() or one.get("tool_calls"))
        for one in later
    )


def turns_in(cells: Mapping[str, Any], key: str, role: str | None) -> list[Message]:
    """A list of messages, or with a `role` also a text that it says."""
    cell = _parsed(cells[key])
    is_list = isinstance(cell, list | tuple) and cell and all(isinstance(one, Mapping) for one in cell)
    is_turns = is_list and (cell is cells[key] or all({"role", "from"} & one.keys() for one in cell))
    if not is_turns and role:
        return [{"role": role, "content": _text(cells[key], key)}]
    if not is_turns:
        raise ValueError(f'{key} is {shown(cells[key])}; it needs a list like [{{"role": "user", "content": "Hi"}}]')
    if len(cell) > _MOST_TURNS:
        raise ValueError(f"{key} has {len(cell):,} turns, and the limit is {_MOST_TURNS:,}; split the dialogue")
    return [_message(turn, f"turn {number} of {key}") for number, turn in enumerate(cell, 1)]


def _message(turn: Mapping[str, Any], where: str) -> Message:
    rest = {str(key).lower(): value for key, value in turn.items() if value is not None}
    role, content = rest.pop("role", rest.pop("from", None)), rest.pop("content", rest.pop("value", None))
    if (known := _ROLES.get(str(role).strip().lower())) is None:
        raise ValueError(f"{where} has the role {shown(role)}; it needs system, user, assistant or tool")
    if content is None and "tool_calls" not in rest:
        raise ValueError(f"{where} has no content")
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content):
            raise ValueError(f"{where} has a part that is no text; only texts are read")
        content = "".join(part["text"] for part in content)
    return {"role": known, "content": _text(content, where), **rest}


def _parsed(cell: Any) -> Any:
    """A CSV holds a list as its JSON."""
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.lstrip().startswith("[") else cell
    except (ValueError, RecursionError):
        return cell


def _text(cell: Any, where: str) -> str:
    try:
        return cell if isinstance(cell, str) else as_text(cell)
    except ValueError as error:
        raise ValueError(f"{where} {error}") from None

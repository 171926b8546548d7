"""Which settings may change when a run resumes. A change is applied and reported, or refused by name."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from trainkit.errors import InputError, shown

_MAY_CHANGE = re.compile(
    r"trainer\.(epochs|max_steps|max_time|validate_every|checkpoint_every|print_every_step|writers|device"
    r"|precision|compile|threads|micro_batch_size|clip_grad_norm|on_nonfinite|skip_limit"
    r"|tf32|deterministic|processes|strategy|sharded_checkpoints|activation_checkpointing|blocks)\b.*"
    r"|data\.(workers|start_method|eval_batch_size|train|dev|test)\b.*"  # the data's fingerprints are checked instead
    r"|optimizer(\.\d+)?(\.groups\.\d+)?\.(lr|weight_decay|eps|betas|momentum)"
    r"|data\.(max_new_tokens|temperature|top_p|num_beams|sample_seed|num_generations)"
    r"|extensions\b.*|imports"
)
_UNSET = object()


def check_changes(before: Mapping[str, Any], now: Mapping[str, Any], defaulted: Container[str]) -> dict[str, str]:
    """The allowed changes, in words, by key. Raises if there are others.

    An option that is newer than the checkpoint is no change while its key is among the `defaulted`.
    """
    changes = {
        key: f"from {_shown(old)} to {_shown(new)}"
        for key, old, new in _differences(before, now, "")
        if old is not _UNSET or key not in defaulted
    }
    if refused := [key for key in changes if not _MAY_CHANGE.fullmatch(key)]:
        lines = [f"{key}: cannot change on resume, {changes[key]}" for key in refused]
        raise InputError("\n".join([*lines, "Set it back, or start a new run with trainer.init_from."]))
    return changes


def check_fingerprints(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    for split in ("train", "dev"):
        if before.get(split) != now.get(split):
            raise InputError(
                "the data has changed since this run was saved, so it cannot resume;"
                " bring the old data back, or start a new run with trainer.init_from",
                f"data.{split}",
            )


def portable(value: Any) -> Any:
    """Code is the same code wherever its file now lives."""
    return re.sub(r"^.*[/\\](?=[^/\\]*\.py(:[\w.]+)?$)", "", value) if isinstance(value, str) else value


def _differences(old: Any, new: Any, key: str) -> Iterator[tuple[str, Any, Any]]:
    old, new = _by_key(old), _by_key(new)
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        if portable(old) != portable(new):
            yield key, old, new
    elif portable(old.get("type")) != portable(new.get("type")):
        yield f"{key}.type", old.get("type"), new.get("type")
    else:
        for name in {**old, **new}:
            yield from _differences(old.get(name, _UNSET), new.get(name, _UNSET), f"{key}.{name}".lstrip("."))


def _by_key(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return {str(index): item for index, item in enumerate(value)}
    if isinstance(value, list):
        return [portable(item) for item in value]
    return {str(name): item for name, item in value.items()} if isinstance(value, Mapping) else value


def _shown(value: Any) -> str:
    if isinstance(value, Mapping) and "type" in value:
        return str(value["type"])
    return "nothing" if value is _UNSET or value is None else shown(value)

"""What of a config may be written into a run folder."""

import re
from typing import Any

from trainkit.config.interpolate import escaped
from trainkit.config.node import join
from trainkit.config.syntax import dump, dump_inline

_CREDENTIAL = re.compile(
    r"token|(.*_)?(password|passwd|secret|credentials?|(api|access|secret|private)_?key"
    r"|(api|access|auth|bearer|hf|hub)_?token)",
    re.IGNORECASE,
)
# Options whose keys and values are labels, words or columns, which may be called anything.
_FROM_THE_DATA = re.compile(
    r"(.*\.)?(\w*(label|class|tag|column|word|categor|intent)\w*_(map|mapping|names|files|type|weight)|\w*labels)"
)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@")


def is_credential(name: object, value: Any) -> bool:
    return isinstance(value, str) and bool(_CREDENTIAL.fullmatch(str(name)))


def without_credentials(value: Any, key: str = "") -> Any:
    """Leaves out text options that are named like a credential, and the login in a URL. `key` is the value's own."""
    if _FROM_THE_DATA.fullmatch(key):
        return value
    if isinstance(value, dict):
        has_options = key != "data.test" or "type" in value  # or else it has test sets by name
        return {
            name: without_credentials(item, join(key, name))
            for name, item in value.items()
            if not (has_options and is_credential(name, item))
        }
    if isinstance(value, list):
        return [without_credentials(item, join(key, index)) for index, item in enumerate(value)]
    return _PASSWORD_IN_URL.sub("", value) if isinstance(value, str) else value


def config_text(config: dict[str, Any]) -> str:
    """YAML that loads back to the same values."""
    return dump(escaped(config))


def value_text(value: Any) -> str:
    """The same on one line, as for an override."""
    return dump_inline(escaped(value))


def flattened(value: Any, key: str = "") -> dict[str, Any]:
    """A config by the keys that overrides use."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key: value}
    return {k: v for name, item in value.items() for k, v in flattened(item, join(key, name)).items()}

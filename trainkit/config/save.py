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
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@")


def without_credentials(value: Any) -> Any:
    """Leaves out text options that are named like a credential, and the login in a URL."""
    if isinstance(value, dict):
        return {
            key: without_credentials(item)
            for key, item in value.items()
            if not (isinstance(item, str) and _CREDENTIAL.fullmatch(str(key)))
        }
    if isinstance(value, list):
        return [without_credentials(item) for item in value]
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

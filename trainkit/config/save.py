"""What of a config may be written into a run folder."""

import re
from typing import Any

from trainkit.config.interpolate import escaped
from trainkit.config.syntax import dump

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

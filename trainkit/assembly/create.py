"""Registered components, for people who write Python and no config."""

from functools import partial
from typing import Any

from trainkit.assembly.kinds import own_options
from trainkit.errors import InputError, listed
from trainkit.registry import lookup
from trainkit.signature import REQUIRED, Option, checked, signature_of


def create(kind: str, name: str, /, *leading: Any, **options: Any) -> Any:
    """Build a registered component, as in `create("extension", "early_stopping", patience=5)`.

    An optimizer takes its parameters first, and a scheduler its optimizer. Facts are passed as options.
    """
    factory = lookup(kind, name)
    known, is_ready = own_options(kind, factory, options)
    if signature_of(factory).takes_any:
        known = {key: Option(key) for key in options} | known
    values = checked(known, options)
    if missing := [key for key, option in known.items() if option.default is REQUIRED and key not in values]:
        raise InputError(f"{name} needs {listed(missing)}")
    if is_ready:
        return partial(factory, **values) if values else factory
    return factory(*leading, **values)

"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from tierce.errors import InputError


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module.partition('.')[0]}, which comes with Tierce's {extra} extra. "
            f"In the folder that you installed from, run: pip install '.[{extra}]'"
        ) from None

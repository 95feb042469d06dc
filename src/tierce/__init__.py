"""Open confidential data under differential privacy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tierce.errors import BudgetError, DataWarning, InputError, TierceError

if TYPE_CHECKING:
    from tierce import accounting, mechanisms
    from tierce._api.release import Model, Release, load_model
    from tierce._api.synthesize import synthesize
    from tierce._api.vault import Vault

__all__ = [
    "BudgetError",
    "DataWarning",
    "InputError",
    "Model",
    "Release",
    "TierceError",
    "Vault",
    "accounting",
    "load_model",
    "mechanisms",
    "synthesize",
]

# Loaded on first use, so that `import tierce` and `tierce --help` stay quick.
_HOMES = {
    "Model": "release",
    "Release": "release",
    "load_model": "release",
    "synthesize": "synthesize",
    "Vault": "vault",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"tierce._api.{_HOMES[name]}"), name)
        if name in ("accounting", "mechanisms"):
            return import_module(f"tierce.{name}")
        raise AttributeError(f"module 'tierce' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

"""What is loaded once for all of a server's workers. It must start no thread."""

import gc
import pkgutil
from contextlib import suppress
from importlib import import_module

from tierce import _features
from tierce._schema.schema import load_schema

for module in pkgutil.walk_packages(_features.__path__, f"{_features.__name__}."):
    with suppress(ImportError):  # it needs an extra that is not installed
        import_module(module.name)
for name in (
    *("_backends.duck.models", "_backends.duck.queries", "_storage.duck"),
    *("_server.service", "_server.web.work_pages"),
):
    import_module(f"tierce.{name}")
for name in (
    *("numpy.random", "pyarrow.compute", "scipy.interpolate", "scipy.optimize", "scipy.sparse"),
    *("scipy.stats", "tierce._privacy.plans.link_loops"),
):
    import_module(name)  # a command loads these at their first use, which may follow a read
for name in ("pandas", "pyarrow.dataset"):  # DuckDB loads these at its first use of Arrow
    with suppress(ImportError):
        import_module(name)
load_schema(None).as_json()  # pydantic builds a model at its first use
gc.freeze()  # or each worker's first collection would copy all these pages

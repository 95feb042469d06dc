"""Results as plain data, to be kept by a server and rebuilt by its clients."""

from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from tierce._jobs.job import JOBS
from tierce.errors import InputError

FORMAT = 1
Packed = dict[str, Any]
_OF_NO_JOB = ("tierce._features.validation.result:Validation",)


def packed(result: Any, only_to_rebuild: bool = False) -> Packed:
    """`public` is the JSON that the manual describes, and `state` is what else rebuilds it. A
    state is enough for that alone."""
    public: Any = None
    state_of = attrgetter("_state_to_keep" if only_to_rebuild else "_state")
    if isinstance(result, list):
        kind, state = "batch", list(map(state_of, result))
        if not only_to_rebuild:
            public = [each.to_dict() for each in result]
    elif isinstance(result, dict):
        kind, public, state = "plain", result, None
    else:
        kind, state = type(result).__name__.lower(), state_of(result)
        if not (only_to_rebuild and state):
            public = result.to_dict()
    return {"format": FORMAT, "kind": kind, "public": public, "state": state}


def unpacked(content: Packed) -> Any:
    kind, public, state = content["kind"], content["public"], content["state"]
    if content["format"] != FORMAT:
        raise InputError(f"The result has format {content['format']}. Upgrade Tierce.")
    if kind == "plain":
        return public
    if kind == "batch":
        return [unpacked(content | {"kind": "answer", "state": each}) for each in state]
    for name in (*(job.result for job in JOBS.values()), *_OF_NO_JOB):
        if name.lower().endswith(f":{kind}"):
            return resolve_name(name)._rebuilt(public, state)
    raise InputError(f"The result is of a new kind, {kind}. Upgrade Tierce.")

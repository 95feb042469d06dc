"""An answer's noisy measurements as JSON, so that it can be refined later."""

from dataclasses import asdict, replace
from fractions import Fraction
from typing import Any

import numpy as np

from tierce._features.query.checks import Findings, lifted
from tierce._features.query.layout import Layout, Options
from tierce._features.query.limits import Bounds
from tierce._features.query.measuring import Prepared, Readings, adds_up
from tierce._features.query.needs import InSet
from tierce._features.query.overflow import Overflow
from tierce._privacy.accounting.costs import Cost
from tierce._privacy.calibration import Noise
from tierce._privacy.results import NoisySum
from tierce._sql.query import Query
from tierce._vault.plan_keys import plan_key


def saved(prepared: Prepared, readings: Readings) -> dict[str, Any] | None:
    layout = prepared.layout
    if not (adds_up(layout) and readings):
        return None
    every = [each for each in map(readings.get, layout.needs.all) if isinstance(each, NoisySum)]
    return {
        "layout": _fingerprint(layout),
        "tighten": layout.options.tighten,
        "groups": layout.groups if layout.query.groups is None else None,
        "threshold": prepared.threshold,
        "findings": asdict(prepared.findings),
        "limits": [asdict(layout.found[asked]) for asked in layout.searches],
        "readings": [_as_json(each) for each in every],
    }


def restored(
    state: dict[str, Any], query: Query, options: Options
) -> tuple[Prepared, Readings] | None:
    """None if the query would now be measured in another way."""
    groups = query.groups if state["groups"] is None else [tuple(key) for key in state["groups"]]
    options = replace(options, tighten=state["tighten"])
    # Version 0.1.0 kept no findings, and did not measure what its limits left out.
    if state["limits"] and "findings" not in state:
        return None
    if query.key_values:  # it measured these sets in the full cross
        return None
    findings = Findings(**state.get("findings", {}))
    layout = Layout(lifted(query, findings), options, Cost("rho", Fraction(1)), groups or [])
    layout.is_truncated = findings.is_truncated
    sizes = (len(each["values"]) for each in state["readings"])
    in_sets = (
        n.members if isinstance(n, InSet) else range(len(query.keys)) for n in layout.needs.all
    )
    wanted = (len(layout.groups_in(tuple(members))) for members in in_sets)
    # Version 0.1.0 stored the whole hash, of which a key is the first half.
    if not state["layout"].startswith(_fingerprint(layout)) or list(sizes) != list(wanted):
        return None
    layout.found = {a: _bounds(b) for a, b in zip(layout.searches, state["limits"], strict=True)}
    readings: Readings = dict(
        zip(layout.needs.all, map(_from_json, state["readings"]), strict=True)
    )
    return Prepared(layout, Fraction(1), findings, state["threshold"]), readings


def _bounds(saved: dict[str, Any]) -> Bounds:
    below, above = Overflow(**saved["below"]), Overflow(**saved["above"])
    return Bounds(
        saved["low"], saved["high"], saved["is_guess"], below, above, saved.get("blind_to", 0)
    )


def _as_json(reading: NoisySum) -> dict[str, Any]:
    noise = {name: getattr(reading.noise, name) for name in ("is_laplace", "scale", "grid")}
    return {"values": reading.values, **noise}


def _from_json(reading: dict[str, Any]) -> NoisySum:
    noise = Noise(reading["is_laplace"], reading["scale"] * reading["grid"], reading["grid"])
    return NoisySum(np.array(reading["values"]), noise)


def _fingerprint(layout: Layout) -> str:
    return plan_key(layout.needs.all, layout.searches)

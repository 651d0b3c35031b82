"""Turn stored profiles back into the input's own terms: kilograms, a size, a month, an hour."""

from typing import Any, TypeVar

import numpy as np

from swarmcluster.flows.columns.positions import position
from swarmcluster.flows.record.declared import Notation, Profiles
from swarmcluster.flows.results.wording import clip, number
from swarmcluster.storage.store.arrays import Array

P = TypeVar("P", bound=Profiles)

_MINUTES = 60
_PAIRS = "circle", "ordered"  # the kinds that are encoded as two numbers


def in_input_terms(profiles: P) -> tuple[P, Array]:
    """The profiles with one column for each circle and ordered column, and which columns stay.

    A circle has its mean direction and its circular standard deviation √(−2 ln R), in the input's
    units. An ordered column has its rank.
    """
    kept = np.ones(len(profiles["columns"]), bool)
    if all(kind not in _PAIRS for _, kind, _ in profiles["features"]):
        return profiles, kept
    columns = list(profiles["columns"])
    means, sds = profiles["means"].copy(), profiles["sds"].copy()
    medians = None if profiles["medians"] is None else profiles["medians"].copy()
    j = 0
    for name, kind, width in profiles["features"]:
        if kind == "circle":
            notation = profiles["notations"][name]
            resultants = means[:, j] + 1j * means[:, j + 1]
            means[:, j] = position(resultants, notation)
            lengths = np.abs(resultants).clip(1e-3, 1)
            sds[:, j] = np.sqrt(2 * np.log(1 / lengths)) * notation["period"] / (2 * np.pi)
            if medians is not None:
                medians[:, j] = np.nan
        if kind in _PAIRS:
            columns[j] = name
            kept[j + 1] = False
        j += width
    changed: Any = profiles | {
        "columns": [name for name, is_kept in zip(columns, kept, strict=True) if is_kept],
        "features": [(n, k, 1 if k in _PAIRS else w) for n, k, w in profiles["features"]],
        "means": means[:, kept],
        "sds": sds[:, kept],
        "medians": None if medians is None else medians[:, kept],
    }
    return changed, kept


def written(value: float, notation: Notation, within: float = np.inf) -> str:
    """Write a value as its column does. `within` is the size of the differences that must show."""
    if not np.isfinite(value):
        return number(None)
    if labels := notation.get("labels"):
        return clip(labels[min(max(round(value) - notation["first"], 0), len(labels) - 1)], 30)
    if notation.get("is_clock"):
        hours, minutes = divmod(round(value * _MINUTES), _MINUTES)
        return f"{hours % notation['period']:02.0f}:{minutes:02}"
    if "period" in notation:
        value = round(value, 0 if notation.get("after") else 1)
    return f"{notation.get('before', '')}{number(value, within)}{notation.get('after', '')}"

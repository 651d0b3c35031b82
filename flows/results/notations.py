"""Turn stored profiles back into the input's own terms: kilograms, a size, a month, an hour."""

from typing import Any, TypeVar

import numpy as np

from swarmcluster.flows.record.declared import Notation, Profiles
from swarmcluster.flows.results.wording import clip, number
from swarmcluster.storage.store.arrays import Array

P = TypeVar("P", bound=Profiles)

_MINUTES = 60


def with_circles(profiles: P) -> tuple[P, Array]:
    """The profiles with one column for each circle's cosine and sine, and the columns that stay.

    It has the mean direction, and the circular standard deviation √(−2 ln R), in the input's units.
    """
    kept = np.ones(len(profiles["columns"]), bool)
    if all(kind != "circle" for _, kind, _ in profiles["features"]):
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
            columns[j] = name
            kept[j + 1] = False
        j += width
    changed: Any = profiles | {
        "columns": [name for name, is_kept in zip(columns, kept, strict=True) if is_kept],
        "features": [(n, k, 1 if k == "circle" else w) for n, k, w in profiles["features"]],
        "means": means[:, kept],
        "sds": sds[:, kept],
        "medians": None if medians is None else medians[:, kept],
    }
    return changed, kept


def position(resultants: Array, notation: Notation) -> Array:
    """The places on a circle that complex numbers point to. January's reaches down to 0.5."""
    lowest = notation["first"] - 0.5 if "first" in notation else 0
    period = notation["period"]
    places = np.round(np.angle(resultants) * period / (2 * np.pi), 9)
    return np.asarray((places - lowest) % period + lowest)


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

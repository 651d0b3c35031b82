"""Find how much *scales* count: circles, ordered columns, and quantities with few values.

Like codes, they could cut the rows into layers. Unlike codes they measure something, so they count
in full unless the other columns show groups, or relations, in which they have no part.
"""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import Binned, binned, relatedness
from swarmcluster.flows.columns.encoder import Encoder, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

UNRELATED = "a scale unrelated to the other columns"

_MOST_COMPARED, _COMPARED_ROWS, _COMPARED_MEMBERS = 32, 4096, 4
_WEAKEST = 0.05  # a smaller share of a column is not held to be explained
_BINS = 12
_CHANCE = 3  # standard deviations of a bin's count


def weigh_scales(encoding: Encoding, sample: Sample) -> dict[str, float]:
    """The weight of each scale that counts for less than a measurement, down to 0.

    The shares of it that the other columns explain are summed, and half the usual sum is enough.
    """
    x = evenly_spaced(sample.x, _COMPARED_ROWS)
    spans, roles = encoding.spans, encoding.roles
    scales = [
        name
        for one in encoding.encoders
        if (name := one.columns[0]) not in encoding.layout.given and one.notation()
        if one.counts_as_one or binned(x[:, spans[name].start]).is_coded
    ]
    if not scales:
        return {}
    encoders = {name: one for one in encoding.encoders for name in one.columns}
    compared = sorted(spans)[:_MOST_COMPARED]
    columns = {name: _binned(x[:, spans[name]], roles[name]) for name in {*scales, *compared}}
    totals = {
        name: sum(_explained(own, columns[other]) for other in compared if other != name)
        for name, own in columns.items()
    }
    grouped = {name for name in columns if has_groups(x[:, spans[name]], encoders[name])}
    if not (related := [total for total in totals.values() if total]) and not grouped:
        return {}
    enough = float(np.median(related or [1])) / 2
    weights = {
        name: round((totals[name] / enough) ** 2, 2) for name in scales if name not in grouped
    }
    return {name: weight for name, weight in weights.items() if weight < 1}


def _explained(own: list[Binned], other: list[Binned]) -> float:
    """The largest share of one input column that another explains, unless it only restates it."""
    shares = np.hstack([relatedness(one, [its]) for one in own for its in other])
    return float(shares[(shares > _WEAKEST) & (shares < 1)].max(initial=0))


def _binned(x: Array, role: Role) -> list[Binned]:
    """Bin the encoded columns of one input column: a category as one, and of many the widest."""
    if role is Role.INDICATOR:
        return [Binned(np.where(np.isnan(x[:, 0]), -1, x.argmax(axis=1)), False, True)]
    widest = np.argsort(-np.nan_to_num(x).var(axis=0), kind="stable")[:_COMPARED_MEMBERS]
    return [binned(x[:, j]) for j in widest]


def has_groups(x: Array, encoder: Encoder) -> bool:
    """Whether a circle or a measurement has two peaks, with a valley of half their height."""
    x = x[np.isfinite(x).all(axis=1)]
    if period := encoder.notation().get("period"):
        n_bins = int(min(period, _BINS))
        # Edges lie between whole hours, so that rounding puts none in the wrong bin.
        turns = np.arctan2(x[:, 1], x[:, 0]) / (2 * np.pi) + 0.5 / period
        counts = np.bincount(np.floor(turns * n_bins).astype(int) % n_bins, minlength=n_bins)
        counts = np.roll(counts, -counts.argmin())
    elif encoder.role is Role.MEASUREMENT and len(np.unique(x)) > 2 * _BINS:
        counts = np.histogram(x, _BINS)[0]
    else:
        return False
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((peaks - _CHANCE * np.sqrt(peaks) > 2 * counts).any())

"""Find how much *scales* count: circles, ordered columns, and quantities with few values.

Like codes, they could cut the rows into layers. Unlike codes they measure something, so they count
in full unless the other columns show groups, or relations, in which they have no part.
"""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import binned
from swarmcluster.flows.columns.encoder import Encoder, Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.inference.explained import COMPARED_ROWS, explained
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

UNRELATED = "a scale unrelated to the other columns"

_BINS = 12
_CHANCE = 3  # standard deviations of a bin's count


def weigh_scales(encoding: Encoding, sample: Sample) -> dict[str, float]:
    """The weight of each scale that counts for less than a measurement, down to 0.

    The shares of it that the other columns explain are summed, and half the usual sum is enough.
    """
    x = evenly_spaced(sample.x, COMPARED_ROWS)
    spans = encoding.spans
    scales = [
        name
        for one in encoding.encoders
        if (name := one.columns[0]) not in encoding.layout.given and one.notation()
        if one.counts_as_one or binned(x[:, spans[name].start]).is_coded
    ]
    if not scales:
        return {}
    found = explained(encoding, sample, scales)
    grouped = {
        name
        for one in encoding.encoders
        for name in one.columns
        if name in found.n_alike and has_groups(x[:, spans[name]], one)
    }
    if not found.totals and not grouped:
        return {}
    enough = (found.usual or 1) / 2
    weights = {name: round((found.totals.get(name, 0) / enough) ** 2, 2) for name in scales}
    return {name: weight for name, weight in weights.items() if weight < 1 and name not in grouped}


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

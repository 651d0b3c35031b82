"""Find how much circles, ordered columns and quantities with few values count.

Like codes, they would cut the rows into layers. Unlike codes they measure something, so they
count as measurements do unless the table's columns have more to do with each other than with them.
"""

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.relatedness import Binned, binned, relatedness
from swarmcluster.flows.columns.encoder import Role
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.sample import Sample, evenly_spaced

_MOST_COMPARED, _COMPARED_ROWS = 32, 4096
_CLEAR = 0.25  # a column of which another explains this share is as related as measurements are
UNRELATED = "a scale unrelated to the other columns"


def weigh_scales(encoding: Encoding, sample: Sample) -> dict[str, float]:
    """The weight of each such column that counts for less than a measurement, down to 0."""
    x = evenly_spaced(sample.x, _COMPARED_ROWS)
    spans, layout = encoding.spans, encoding.layout
    scales = [
        name
        for encoder in encoding.encoders
        if (name := encoder.columns[0]) in layout.kinds and name not in layout.given
        if encoder.notation() and (encoder.counts_as_one or binned(x[:, spans[name][0]]).is_coded)
    ]
    if not scales:
        return {}
    columns = {name: _binned(x[:, spans[name]], encoding.roles[name]) for name in sorted(spans)}
    compared = [*columns][:_MOST_COMPARED]
    shares = {}
    for name in {*scales, *compared}:
        others = [one for other in compared if other != name for one in columns[other]]
        shares[name] = max(relatedness(one, others) for one in columns[name])
    # Where no column explains another, being unexplained says nothing against a scale.
    usual = min(max(shares.values()), _CLEAR)
    return {name: shares[name] / usual for name in scales if shares[name] < usual}


def _binned(x: Array, role: Role) -> list[Binned]:
    """Bin the encoded columns of one input column: a category as one, and of many the widest."""
    if role is Role.INDICATOR:
        return [Binned(np.where(np.isnan(x[:, 0]), -1, x.argmax(axis=1)), False, True)]
    widest = np.argsort(-np.nan_to_num(x).var(axis=0), kind="stable")[:4]
    return [binned(x[:, j]) for j in widest]

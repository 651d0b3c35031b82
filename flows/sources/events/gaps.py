"""Find the numbers that stand for a missing value in a log, by the rule that holds for a table."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names, parsed
from swarmcluster.flows.columns.encoding import Encoding, without_codes
from swarmcluster.flows.columns.inference.gap_codes import code_notices, find_codes
from swarmcluster.flows.columns.number import Numbers
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.flows.sources.events.roles import NUMBER, Roles
from swarmcluster.storage.readers import values
from swarmcluster.storage.table.layout import Layout

Codes = dict[str, list[float]]

_MOST_RETURNED = 9  # so a quantity of −1 to −9 is a return


def find_gaps(
    roles: Roles,
    sample: Mapping[str, pa.Array],
    decimal: str,
    ends: Mapping[str, list[float]],
    given: Collection[str],
) -> Codes:
    """The codes of `roles`, and those of the numbers whose kind is not `given`.

    They are judged by a sample, and by the least and greatest values of the log: its `ends`.
    """
    judged = [name for name, kind in roles.kinds.items() if kind == NUMBER and name not in given]
    if not judged:
        return roles.gaps
    x = np.column_stack([_sampled(roles, name, sample[name], decimal) for name in judged])
    seen = [np.append(its, ends.get(name, [])) for name, its in zip(judged, x.T, strict=True)]
    lowest, highest = np.array([range_of(its) or [np.inf, -np.inf] for its in seen]).T
    drawn = Sample(x, np.ones(len(x)), np.isnan(x).sum(axis=0), lowest, highest, False)
    places = {name: place for place, name in enumerate(judged)}
    known = {code for its in roles.gaps.values() for code in its}
    gaps = dict(roles.gaps)
    for name, found in find_codes(drawn, places, known).items():
        if names.is_number_bought(name):
            found = [code for code in found if not -_MOST_RETURNED <= code < 0]
        gaps[name] = sorted({*found, *gaps.get(name, [])})
    return {name: codes for name, codes in gaps.items() if codes}


def range_of(x: Array) -> list[float]:
    """The least and the greatest finite value, if there is any."""
    x = x[np.isfinite(x)]
    return [float(x.min()), float(x.max())] if len(x) else []


def with_gaps(x: Array, codes: list[float]) -> tuple[Array, list[float]]:
    """Numbers with NaN for some codes, and the codes that were met."""
    if not codes:
        return x, []
    kept = without_codes(x, codes)
    return kept, np.unique(x[np.isnan(kept) & ~np.isnan(x)]).tolist()


def gap_notices(met: Collection[tuple[str, float]], *, advises: bool) -> list[str]:
    """Name the codes that were met in each column, perhaps with advice on how to keep them."""
    codes = {name: sorted(code for its, code in met if its == name) for name, _ in met}
    return code_notices(Encoding(Layout(), [Numbers([*codes])] if advises else [], met_codes=codes))


def _sampled(roles: Roles, name: str, column: pa.Array, decimal: str) -> Array:
    """A sample of a column as numbers, with NaN for any cell that is none."""
    if values.is_numeric(column.type):
        return np.asarray(values.to_numbers(column, ".", "."), np.float64)
    if encoder := roles.encoder(name):
        return np.asarray(encoder.transform(column)[:, 0])
    return parsed.as_floats(parsed.as_cells(column), decimal)

"""Tell the user if a table that is clustered row by row looks like a log."""

import shlex

import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.flows.columns import names
from swarmcluster.flows.sources.events.roles import Sample, date_columns
from swarmcluster.flows.sources.keys import as_keys

_SOME, _MOST = 0.1, 0.5  # of the rows, that repeat an earlier row's ID
_LONG = 100  # rows for each in the sample
_FEWEST_ENTITIES = 5  # fewer are a category, such as a type of customer


def log_notices(sample: Sample, n_rows: int) -> list[str]:
    """A notice that names `--per` if a sample of `n_rows` rows looks like a log; otherwise none.

    A log has dates, and a column of customers or the like that repeat. In a small sample of a long
    log they hardly do, so there a column of orders beside them is enough.
    """
    candidates = sorted(name for name in sample if names.is_entity(name) or names.is_id(name))
    keys = {n: as_keys(sample[n]).drop_null() for n in candidates if _may_be_key(sample[n])}
    repeats = {name: 1 - len(pc.unique(its)) / len(its) for name, its in keys.items() if len(its)}
    people = [name for name in repeats if names.is_entity(name)]
    if people:
        has_orders = any(map(names.is_order, sample))
        is_long = n_rows > _LONG * len(sample[people[0]])
        found = [name for name in people if repeats[name] > _SOME or (is_long and has_orders)]
        # A table of customers may have their account or household too.
        found = found if len(found) == len(people) else []
    else:
        is_keyed = any(share < _SOME and not names.is_order(n) for n, share in repeats.items())
        found = (
            [] if is_keyed else [n for n in repeats if repeats[n] > _MOST and not names.is_order(n)]
        )
    found = [name for name in found if len(pc.unique(keys[name])) >= _FEWEST_ENTITIES]
    if not found or all(map(names.is_of_the_entity, date_columns(sample))):
        return []
    per = min(found, key=lambda name: (not names.is_id(name), repeats[name]))
    return [
        f"This looks like a log of events, with several rows for one {per!r}. Its rows were "
        f"clustered. To cluster by {per!r} instead, add --per {shlex.quote(per)}."
    ]


def _may_be_key(column: pa.Array) -> bool:
    """Whether a column has single values, as IDs are."""
    return not pa.types.is_nested(column.type)

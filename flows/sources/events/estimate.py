"""What can be said of a log's entities before it is reduced, for the budget and for a dry run."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from swarmcluster.flows.sources.events.entities import Log
from swarmcluster.flows.sources.events.figures import may_be_figure
from swarmcluster.flows.sources.keys import as_keys, hashes
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.reader import evenly_spaced
from swarmcluster.storage.table.layout import Feature, Layout, find_column
from swarmcluster.storage.table.probe import Probe
from swarmcluster.storage.table.reading import Reading

_COUNTED_PORTIONS, _COUNTED_EVENTS = 4, 2**16  # of each
_LEADING_FIGURES = 4
_FIGURE_BYTES = 16  # among the totals, and in the table


def estimated(log: Log, joined_bytes: int) -> Probe:
    """Estimate the size of the entities' table, as if all figures that may be clustered were."""
    roles = log.roles
    width = _LEADING_FIGURES + len(roles.numbers) + log.n_shares
    n_rows = max(_n_entities(log), int(np.max(log.job.k or 0)))  # a guess must not refuse a k
    n_bytes = n_rows * (width + len(roles.kinds)) * _FIGURE_BYTES + joined_bytes
    layout = Layout([Feature(str(place), "number", 1) for place in range(width)], id=roles.per)
    return Probe(layout, n_rows, False, width, n_bytes, joined_bytes, n_classes=0, look=log.look)


def check_names(log: Log, joined: Sequence[str], earlier_exclude: Sequence[str]) -> None:
    """Refuse a name in an option that is no column, and cannot be that of a figure either."""
    job = log.job
    known = [*log.look.sample, *joined]
    named = {
        "--columns": job.columns or [],
        "--describe": job.describe,
        "--exclude": [name for name in job.exclude if name not in earlier_exclude],
        "--kind": [*job.kinds],
        "--truth": filter(None, [job.truth]),
        "--weight": filter(None, [job.weight]),
    }
    for flag, names in named.items():
        for name in names:
            is_taken = any(is_excluded(column, [name]) for column in log.look.excluded)
            if not (is_taken or may_be_figure(name)):
                find_column(name, known, flag, log.look.schema.name)


def _n_entities(log: Log) -> int:
    """Estimate the number of entities from the first events of a few portions.

    Chao's estimate tells from those seen once and twice how many were missed. Consecutive events of
    one entity count as one sighting, since a log may be sorted.
    """
    per, sightings, n_events = log.roles.per, [np.zeros(0, np.uint64)], 0
    for portion in evenly_spaced(log.portions, _COUNTED_PORTIONS):
        with closing(Reading(portion.sections, [per])) as reading:
            for part in reading.parts:
                if per in part.rows.column_names:
                    found = hashes(as_keys(part.rows[per]))
                    sightings.append(found[np.append(True, found[1:] != found[:-1])])
                n_events += len(part.rows)
                if sum(reading.rows_read) >= _COUNTED_EVENTS:
                    break
    counts = np.unique(np.concatenate(sightings), return_counts=True)[1]
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    missed = once * (once - 1) // (2 * twice + 2)
    return max(min(len(counts) + missed, len(counts) * log.look.n_rows // max(n_events, 1)), 1)

"""Choose the rows of a sample: check the request, leave rows out, and follow a strategy."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.job import suggestion
from swarmcluster.flows.preparation.reference import reference_of
from swarmcluster.flows.results.curation import duplicates
from swarmcluster.flows.results.curation.outliers import Scores, score_blocks, scoring_cost
from swarmcluster.flows.results.curation.pool import Pool
from swarmcluster.flows.results.curation.spreading import pilot_rows
from swarmcluster.flows.results.curation.strategies import SHUNS_OUTLIERS, STRATEGIES
from swarmcluster.flows.results.curation.working import working_on
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.runtime.workload import COPIES_OF_A_SAMPLE, MB, Workload
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.wording import count

_CHOSEN_BYTES = 8  # a position as it is drawn, and as it is sent to a task
_STRATA_BYTES = 64 * MB  # their sizes and quotas, or the search for the pilot's groups
_SCRATCH_BYTES = 16  # for each row: its leaf, up to three times, and its stratum


@dataclass(frozen=True)
class Sampling:
    """What is asked of a sample. The fields are parameters of `Run.sample`."""

    n: int
    strategy: str
    seed: int
    drop_duplicates: bool
    within: float | None
    drop_outliers: bool

    def check(self, run: StoredRun) -> None:
        """Raise InputError for what is wrong with it, as far as that shows before any work."""
        if not _is_whole(self.n) or self.n < 1:
            raise InputError(f"A sample takes a whole number of rows from 1, not {self.n!r}.")
        if not _is_whole(self.seed) or self.seed < 0:
            raise InputError(f"--seed takes a whole number from 0, not {self.seed!r}.")
        if self.strategy not in [*STRATEGIES]:
            hint = suggestion(str(self.strategy), STRATEGIES)
            raise InputError(f"There is no strategy {self.strategy!r}. {hint}")
        if not {type(self.drop_duplicates), type(self.drop_outliers)} <= {bool, np.bool_}:
            raise InputError("drop_duplicates and drop_outliers are True or False.")
        if self.within is not None:
            if not self.drop_duplicates:
                raise InputError("--within is the distance for --drop-duplicates. Give both.")
            duplicates.check_distance(self.within, duplicates.space_of(run._parts).metric)
        n_aside = run.metrics["set_aside"]
        self.check_room(run.table.n_rows - n_aside, ["the rows set aside"] if n_aside else [])

    def check_room(self, n_rows: int, left_out: list[str]) -> None:
        """Raise InputError unless so many rows are enough."""
        if self.n > n_rows:
            without = f" without {' and '.join(left_out)}" if left_out else ""
            raise InputError(f"Cannot draw {self.n:,} rows: the run has {n_rows:,}{without}.")


def _is_whole(value: Any) -> bool:
    """Whether a value is an integer, and no boolean."""
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@contextmanager
def sampled(
    run: StoredRun, asked: Sampling, resources: Mapping[str, Any]
) -> Iterator[tuple[Scores, list[Array]]]:
    """Yield the chosen rows' outlier scores, and their rising positions in each block."""
    are_copies = _duplicates(run, asked.within, resources) if asked.drop_duplicates else None
    with working_on(run._parts, "sample", partial(_cost, asked.n), resources) as workspace:
        pool, scores = Pool.of(run, workspace, int(asked.seed)), None
        if are_copies is not None:
            pool = pool.without("duplicates", are_copies, 0)
            asked.check_room(pool.sizes.sum(), ["duplicates"])
        if asked.drop_outliers or asked.strategy in SHUNS_OUTLIERS:
            limit = reference_of(run._parts)["limit"]
            scores = score_blocks(run, workspace)
            usual = pool.without("outliers", scores or [], limit)
            if asked.drop_outliers:
                left_out = ["duplicates", "outliers"] if asked.drop_duplicates else ["outliers"]
                asked.check_room(usual.sizes.sum(), left_out)
                n_far = count(int(pool.sizes.sum() - usual.sizes.sum()), "row")
                log.info("Left out %s with an outlier score over %.3g.", n_far, limit)
            if usual.sizes.sum() >= asked.n:
                pool = usual
        chosen = STRATEGIES[asked.strategy](pool, int(asked.n))
        yield scores or score_blocks(run, workspace, chosen), chosen


def _duplicates(
    run: StoredRun, within: float | None, resources: Mapping[str, Any]
) -> list[Readable]:
    """For each block, which of its rows `duplicates` does not keep."""
    table, space = run.table, duplicates.space_of(run._parts)
    rows = duplicates.pairs_in_run(run._parts, space, within, resources).rows
    blocks = np.split(
        (rows % table.block_rows).astype(np.int32), rows.searchsorted(table.starts[1:])
    )
    return [partial(_mask, *both) for both in zip(table.sizes, blocks, strict=True)]


def _mask(n_rows: int, positions: Array) -> Array:
    """A mask of so many rows that is true at these positions."""
    return np.bincount(positions, minlength=n_rows) > 0


def _cost(n: int, work: Workload) -> Cost:
    """Estimate the bytes for scoring, for the pilot and for n positions."""
    scoring = scoring_cost(work)
    pilot = 4 * work.width * min(pilot_rows(work.width), work.n_rows)
    driver = COPIES_OF_A_SAMPLE * pilot + _STRATA_BYTES + _CHOSEN_BYTES * n
    disk = scoring.disk + _SCRATCH_BYTES * work.n_rows
    return Cost(scoring.task + 2 * pilot, scoring.driver + driver, disk)

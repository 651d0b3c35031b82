"""Where an iteration starts: the caller's centres, an earlier run's, or a colony's."""

from typing import Any

import numpy as np

from swarmcluster.clustering.centres.colony import resize, search
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.estimator import CentreClusterer, KSearch
from swarmcluster.clustering.centres.k_range import ClusterCount
from swarmcluster.clustering.centres.kmeans import as_centres, lloyd
from swarmcluster.clustering.centres.sample_pca import to_all_columns
from swarmcluster.clustering.core import sphere
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.inputs import has_direction, to_kernel_form
from swarmcluster.clustering.core.rows import Rows, block_rng
from swarmcluster.clustering.core.workspace import Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array

SHARDS = 2
PATIENCE = 15
# The search for each k of a range only mends missed clusters. The one picked gets the full search.
_SCREENING_PATIENCE = 5
_SCREENING_PROGRESS = 0.25
# A warm start is kept unless the colony gains this share of one cluster's error, since users prefer
# their old segments. Finding a new cluster gains about 1.
WORTH_A_CHANGE = 0.05


class ColonyStarted(CentreClusterer):
    """A method that takes `init`, and otherwise finds k and its first centres by bee colony."""

    can_warm_start = True
    init: Any
    _previous: Array | None = None

    def start_from(self, centres: Array) -> None:
        """Make the next fit start from an earlier fit's centres, so that its clusters carry over.

        Unlike `init`, they do not fix k. They are ignored if `init` is given or the width differs.

        Parameters
        ----------
        centres : array-like of shape (n_centres, n_features)
            Usually an earlier fit's `cluster_centers_`.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(n_clusters=2)
        >>> model.start_from([[11], [1]])
        >>> model.fit_predict([[0], [2], [10], [12]]).tolist()
        [1, 1, 0, 0]
        """
        self._previous = np.asarray(centres, np.float64)

    @property
    def _given_k(self) -> ClusterCount:
        """The number of centres in `init` if that is given; otherwise `n_clusters`."""
        return self.n_clusters if self.init is None else len(self.init)

    def _check_init(self) -> None:
        """Raise DataError unless `init` is None, or finite centres that match `n_clusters`."""
        if self.init is None:
            return
        try:
            centres = np.asarray(self.init, np.float64)
        except (TypeError, ValueError):
            centres = np.empty(0)
        if centres.ndim != 2 or not centres.size or not np.isfinite(centres).all():
            raise DataError("init must be a table of finite numbers, with one centre a row.")
        if self.n_clusters not in (None, len(centres)):
            raise DataError(
                f"init has {len(centres)} centres, but n_clusters is {self.n_clusters}."
            )
        if self.metric == "cosine" and not has_direction(centres).all():
            raise DataError("init has a zero centre, which has no cosine with any row.")

    def _given_centres(self, width: int) -> Array | None:
        """The centres of `init` in the coordinates of prepared rows; None without `init`."""
        if self.init is None:
            return None
        centres = np.asarray(self.init, np.float64)
        if self.metric == "haversine":
            sphere.check_places(centres, 0, self._angle_unit)
            centres = sphere.to_sphere(centres, self._angle_unit)
        if centres.shape[1] != width:
            raise DataError(f"init has {centres.shape[1]} columns, but the rows have {width}.")
        return as_centres(to_kernel_form(centres, self.metric, self.offset_))

    def _choose_k(
        self, rows: Rows, k_search: KSearch, workspace: Workspace
    ) -> tuple[int, Array | None]:
        """Settle k, by a short colony search for each value if there is a range.

        Returns k with the centres that won; or, if k was given, with those of `init` or None.
        """

        def screen(ks: list[int]) -> list[Array]:
            """The centres of a short colony search for each k, on the principal components."""
            reduced = k_search.scorer.pca.reduced
            found = search(
                reduced,
                ks,
                self.seed_,
                shards=1,
                patience=_SCREENING_PATIENCE,
                progress=_SCREENING_PROGRESS,
            )
            sample = k_search.sample
            return [to_all_columns(sample, reduced, colony.best.centres) for colony in found]

        if len(k_search.ks) == 1:
            return k_search.ks[0], self._given_centres(rows.width)
        centres = self._choose(rows, k_search, screen, workspace)
        return len(centres), centres

    def _earlier_centres(self, width: int) -> Array | None:
        """The centres from `start_from` as prepared rows; None if unusable or `init` is set."""
        if self.init is not None or self._previous is None or self._previous.shape[1] != width:
            return None
        return as_centres(self._previous - self.offset_)

    def _callers_centres(self, width: int) -> Array | None:
        """The centres to start from: those of `init`, or else of `start_from`, or None."""
        return self._earlier_centres(width) if self.init is None else self._given_centres(width)

    def _first_guess(self, sample: Coreset, k: int, chosen: Array | None) -> Array | None:
        """k centres to start from: an earlier run's if there are any, or else the `chosen`."""
        if (earlier := self._earlier_centres(sample.x.shape[1])) is None:
            return chosen
        return lloyd(*sample, resize(sample, earlier, k, block_rng(self.seed_))).centres

    def _search(
        self,
        sample: Coreset,
        k: int,
        chosen: Array | None,
        workspace: Workspace,
        shards: int = SHARDS,
        patience: int = PATIENCE,
    ) -> tuple[Array, list[float]]:
        """Run the bee colony on the coreset; return its best centres and its error by cycle.

        An earlier run's centres are kept unless the colony is clearly better.
        """

        def run_colony() -> list[Any]:
            """Run the bee colony for this k; return its centres and its curve of errors."""
            start = self._first_guess(sample, k, chosen)
            (colony,) = search(
                sample, [k], self.seed_, shards=shards, patience=patience, start=start
            )
            gain = colony.curve[0] - colony.curve[-1]
            is_warm = self._earlier_centres(sample.x.shape[1]) is not None
            if is_warm and gain < WORTH_A_CHANGE * colony.curve[0] / k:
                return [start, colony.curve[:1]]
            return [colony.best.centres, colony.curve]

        centres, curve = checkpointed(workspace, "colony", run_colony)
        return as_centres(centres), list(curve)

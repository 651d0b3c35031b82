"""The estimator: a colony on a coreset or k-means by region, rare groups, and steps on all rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from swarmcluster.clustering.bee import paper
from swarmcluster.clustering.bee.rare import add_rare_groups, far_row_count
from swarmcluster.clustering.bee.shortcut import Shortcut, find_shortcut, label_by_shortcut
from swarmcluster.clustering.centres import many_centres
from swarmcluster.clustering.centres.coreset import Coreset, uniform_coreset
from swarmcluster.clustering.centres.estimator import (
    CentreModel,
    KSearch,
    convergence_chart,
    label_by_nearest,
)
from swarmcluster.clustering.centres.k_range import ClusterCount, check_cluster_count
from swarmcluster.clustering.centres.kmeans import (
    Solution,
    as_centres,
    lloyd,
    lloyd_over_rows,
    seed_centres,
    totals_over_rows,
)
from swarmcluster.clustering.centres.many_centres import MOST_MEASURED, ManyCentres, is_large
from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.centres.start import PATIENCE, SHARDS, WORTH_A_CHANGE, ColonyStarted
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_choice, check_number
from swarmcluster.clustering.core.passes import map_blocks
from swarmcluster.clustering.core.rows import Columns, Readable, Rows, block_rng
from swarmcluster.clustering.core.workspace import Workspace, checkpointed
from swarmcluster.clustering.kernels.jit import Array

_MOST_SHARDS = 64
_TOL = 1e-4
_ROW_BYTES = 8  # of the outputs
# With more values in the centres, a coreset is no longer small. A cluster then holds so few of the
# rows that squared error itself gives a distinct group its own.
_MOST_VALUES_FOR_RARE = 2**18


class BeeModel(CentreModel):
    """What a run stores of a `BeeKMeans`."""

    inertia_: float
    objective_: float
    n_iter_: int
    search_curve_: list[float]  # the least error after each cycle of the colony
    lloyd_curve_: list[float]  # the error after each of Lloyd's steps
    shortcut_: Shortcut | None  # spares a row most of very many centres


@dataclass(eq=False, repr=False)
class BeeKMeans(BeeModel, ColonyStarted):
    """k-means that escapes local minima by the moves of an artificial bee colony.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters k, or a range to choose it from. None finds it, up to 512.
    variant : {"colony", "lloyd", "abc", "kabc", "abck", "kabck"}, default="colony"
        The scalable colony; plain k-means; or one of the paper's four, for up to 20,000 rows.
    init : array-like of shape (n_clusters, n_features) or None, default=None
        Centres to start from, which also fix k.
    max_iter : int, default=100
        The most of Lloyd's steps on all rows.
    tol : float or None, default=None
        Those steps end when one gains under this share of the error. None is 1e-4, or up to 3e-3
        at a large k.
    n_shards : int, default=2
        Tasks that the colony's population is spread over, with two candidates each; one from
        k = 1,024 on.
    patience : int or None, default=None
        Cycles without progress that end the search. None is 15, or 100 in the paper's variants,
        and lets a large k be fitted by regions instead of by the colony.
    keep_rare : bool, default=True
        Whether the colony gives a small distinct population a cluster, even at a cost in error.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        How rows are compared. Under "haversine" a row is a latitude and a longitude.
    random_state : int, RandomState or None, default=0
        The seed. The same seed gives the same labels with any number of workers.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre; −2 for a zero row under cosine. Among more than 4,096 centres,
        up to 1% of the rows get one that is only nearly the nearest.
    distance_ : ndarray of shape (n_samples,)
        Each row's distance to that centre.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' centres.
    n_clusters_ : int
        The number of clusters.
    inertia_ : float
        The weighted sum of squared distances to the centres.
    objective_ : float
        What the variant lowers: the inertia, or in the paper's the sum of distances to the means.
    search_curve_ : list of float
        The least objective after each cycle of the colony.
    lloyd_curve_ : list of float
        The error before Lloyd's steps on all rows, and after each.
    n_iter_ : int
        The number of those steps, or of the cycles of a paper variant.
    k_scores_ : dict or None
        If k was chosen, lists of each `k` tried, its `inertia`, `silhouette` and `baseline`.
    notices_ : list of str
        What to know about this fit.

    Examples
    --------
    >>> from swarmcluster import BeeKMeans
    >>> model = BeeKMeans(n_clusters=2).fit([[0, 0], [0, 2], [10, 10], [10, 12]])
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [10.0, 11.0]]
    >>> model.inertia_
    4.0
    """

    n_clusters: ClusterCount = None
    _: KW_ONLY
    variant: str = "colony"
    init: Any = None
    max_iter: int = 100
    tol: float | None = None
    n_shards: int = SHARDS
    patience: int | None = None
    keep_rare: bool = True
    metric: str = "euclidean"
    random_state: Any = 0

    model_type = BeeModel
    start_parameters = ("init",)
    # Among records, a rare value of one column is no population.
    parameters_for: ClassVar[dict[str, dict[str, Any]]] = {"segments": {"keep_rare": False}}
    keeps_clusters = True

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Choose k, find the centres in the way that the variant and k call for, and store them."""
        self.search_curve_ = []
        self.lloyd_curve_ = []
        k_search = self._plan_k_search(rows, workspace)
        k, chosen = self._choose_k(rows, k_search, workspace)
        if self.variant in paper.VARIANTS:
            centres = self._paper_centres(k_search.sample, k, chosen)
            self.inertia_ = float(totals_over_rows("scoring centres", rows, centres).error)
            self.objective_ = self.search_curve_[-1]
            self.n_iter_ = len(self.search_curve_)
        else:
            if self._is_partitioned(k, rows.width):
                found = self._fit_by_region(rows, k, workspace)
            else:
                found = self._fit_from_coreset(rows, k_search, k, chosen, workspace)
            centres, _, self.lloyd_curve_ = found
            self.objective_ = self.inertia_ = self.lloyd_curve_[-1]
            self._notice_if_unconverged(self.lloyd_curve_, self.max_iter, self.tol != 0)
            self.n_iter_ = max(len(self.lloyd_curve_) - 1, 1)
        self._keep_centres(centres, self._allowed_ks(len(rows))[0])
        is_looked_up = self.variant == "colony" and len(centres) > MOST_MEASURED
        self.shortcut_ = find_shortcut(rows, centres, self.seed_) if is_looked_up else None

    def _is_partitioned(self, k: int, width: int) -> bool:
        """Whether k is so large that centres are fitted by region, and not by the colony."""
        return self.variant == "colony" and self.patience is None and is_large(k, width)

    def _tolerance(self, k: int, width: int) -> float:
        """The share of the error that a Lloyd's step must gain: `tol`, or its default."""
        if self.tol is not None:
            return self.tol
        return many_centres.tolerance(k, width) if self._is_partitioned(k, width) else _TOL

    def _fit_from_coreset(
        self, rows: Rows, k_search: KSearch, k: int, chosen: Array | None, workspace: Workspace
    ) -> Solution:
        """Run Lloyd's steps on all rows, from `init`, k-means++ seeds or the colony's best."""
        tol = self._tolerance(k, rows.width)
        if self.variant == "colony":
            sample = k_search.sample
            patience = self.patience or PATIENCE
            given = sample, k, chosen, workspace, self.n_shards, patience
            found, self.search_curve_ = self._search(*given)
            # Steps on the coreset are cheap, and spare steps on all rows.
            settled = lloyd(*sample, found, max_iter=100, tol=tol / 100, label="settling centres")
            start = self._with_rare_groups(rows, lambda: sample, settled.centres, workspace)
        elif self.init is not None and chosen is not None:
            start = chosen
        else:
            known = self._first_guess(k_search.sample, k, chosen)
            start = seed_centres(*k_search.sample, k, block_rng(self.seed_), known)
        return lloyd_over_rows(rows, start, workspace, max_iter=self.max_iter, tol=tol)

    def _fit_by_region(self, rows: Rows, k: int, workspace: Workspace) -> Solution:
        """Fit k centres region by region, and go on stepping if a rare group then gets one."""
        limits: dict[str, Any] = {"max_iter": self.max_iter, "tol": self._tolerance(k, rows.width)}
        search = ManyCentres(rows, k, self.seed_, workspace)
        found = search.fit(self._callers_centres(rows.width), **limits)
        if not _seeks_rare_groups(k, rows.width):
            return found
        # The far rows are gathered exactly, so a plain sample does for the rest.
        draw = partial(uniform_coreset, rows, self._sample_size(k, rows.width), self.seed_)
        start = self._with_rare_groups(rows, draw, found.centres, workspace)
        if np.array_equal(start, found.centres):
            return found
        limits["max_iter"] = max(self.max_iter - len(found.curve) + 1, 1)
        again = lloyd_over_rows(rows, start, workspace, **limits)
        return again._replace(curve=found.curve[:-1] + again.curve)

    def _with_rare_groups(
        self, rows: Rows, draw: Callable[[], Coreset], centres: Array, workspace: Workspace
    ) -> Array:
        """The centres, with one given to each small distinct group if `keep_rare` is set."""
        if not self.keep_rare:
            return centres
        most = self._allowed_ks(len(rows))[-1]
        work = partial(add_rare_groups, rows, draw, centres, most, self.seed_)
        return as_centres(checkpointed(workspace, "rare", work))

    def keep_clusters(
        self, rows: Rows, earlier: list[Readable], kept: Array, workspace: Workspace
    ) -> None:
        """Use the means of the `earlier` clusters as centres, unless the new fit is clearly better.

        Borders in a continuum can slide far for next to no gain. It applies only if all clusters
        are `kept` and k is the same.
        """
        k = len(kept)
        if self.variant != "colony" or not kept.all() or k != self.n_clusters_ or k > MOST_MEASURED:
            return
        centres = as_centres(cluster_means(rows.attach(labels=earlier), k)[0])
        error = float(totals_over_rows("scoring the earlier centres", rows, centres).error)
        # The earlier fit stopped short of gains under its tolerance, so those are no reason either.
        ignored = self._tolerance(k, rows.width) if self._is_partitioned(k, rows.width) else 0.0
        if error - self.inertia_ < max(WORTH_A_CHANGE / k, ignored) * error:
            self.objective_ = self.inertia_ = error
            self._keep_centres(centres, 0)

    def _paper_centres(self, sample: Coreset, k: int, chosen: Array | None) -> Array:
        """Run one of the paper's colonies on all rows, record its curve and return its centres."""
        rng = block_rng(self.seed_)
        patience = self.patience or paper.PATIENCE
        start = self._first_guess(sample, k, chosen)
        centres, self.search_curve_ = paper.run_colony(
            sample, k, self.variant, rng, patience=patience, start=start
        )
        return centres

    def _sample_size(self, k: int, width: int) -> int:
        """The size of the coreset; in the paper's variants, large enough for all rows."""
        return paper.MOST_ROWS if self.variant in paper.VARIANTS else super()._sample_size(k, width)

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give each row its nearest centre and the distance, by a lookup if there are very many."""
        centres = as_centres(self.centres_)
        if self.shortcut_ is not None:
            return label_by_shortcut(rows, centres, self.shortcut_, workspace)
        return map_blocks("labelling rows", rows, workspace, "outputs", label_by_nearest, centres)

    def _check_params(self) -> None:
        """Raise DataError if one of this method's parameters is invalid."""
        check_cluster_count(self.n_clusters)
        check_choice("variant", self.variant, ("colony", "lloyd", *paper.VARIANTS))
        self._check_init()
        check_number("max_iter", self.max_iter, 1, whole=True)
        if self.tol is not None:
            check_number("tol", self.tol, 0)
        check_number("n_shards", self.n_shards, 1, _MOST_SHARDS, whole=True)
        if self.patience is not None:
            check_number("patience", self.patience, 1, whole=True)
        check_choice("keep_rare", self.keep_rare, (True, False))

    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk of a fit; DataError if a paper variant has too many rows."""
        if self.variant in paper.VARIANTS and n_rows > paper.MOST_ROWS:
            raise DataError(
                f"variant={self.variant!r} is the paper's form and takes at most "
                f"{paper.MOST_ROWS:,} rows, not {n_rows:,}. Use the default, variant='colony'."
            )
        ks = self._allowed_ks(n_rows)
        vectors = max(max(self.n_shards, 2) * ks[-1], far_row_count(width)) // 2
        on_coreset = self._coreset_cost(n_rows, width, vectors=vectors, row_bytes=_ROW_BYTES)
        if self.variant in paper.VARIANTS:
            all_rows = 4 * 4 * n_rows * width  # with their copies
            return on_coreset._replace(driver=on_coreset.driver + all_rows)
        if not self._is_partitioned(ks[-1], width):
            return on_coreset
        by_region = many_centres.cost(n_rows, width, ks[-1])
        by_region = by_region._replace(disk=by_region.disk + _ROW_BYTES * n_rows)
        if len(ks) > 1 or _seeks_rare_groups(ks[0], width):  # both of which draw a coreset
            return Cost(*map(max, by_region, on_coreset))
        return by_region

    def scores(self) -> dict[str, Any]:
        """Figures that describe the fit.

        Returns
        -------
        figures : dict
            `inertia` and `iterations`. The paper's variants add `distance_to_means`. An approximate
            search among very many centres adds `nearest_share`: the share of rows that get their
            nearest. `by_k` is `k_scores_`, if k was chosen.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(n_clusters=2).fit([[0], [2], [10], [12]])
        >>> model.scores()
        {'inertia': 4.0, 'iterations': 1}
        """
        own = {"inertia": self.inertia_, "iterations": self.n_iter_}
        if self.variant in paper.VARIANTS:
            own["distance_to_means"] = self.objective_
        if self.shortcut_ is not None:
            own["nearest_share"] = self.shortcut_["accuracy"]
        return own | super().scores()

    def charts(self) -> list[Chart]:
        """A plot of the error by step, and one of the scores by k if k was chosen."""
        if self.variant in paper.VARIANTS:
            caption = "The best solution after each cycle."
            name = "distance to means"
        elif not self.search_curve_:
            caption = "The error after each k-means step."
            name = "squared error"
        else:
            name = "squared error"
            caption = (
                "Up to the mark, the colony's best after each cycle, estimated on a sample; "
                "from there, k-means steps on all rows. Sudden drops are mended clusters."
            )
        curves = (self.search_curve_, self.lloyd_curve_)
        return [convergence_chart(caption, name, *curves), *super().charts()]


def _seeks_rare_groups(k: int, width: int) -> bool:
    """Whether a fit by region has few enough centres to look for rare groups afterwards."""
    return k <= MOST_MEASURED and k * width <= _MOST_VALUES_FOR_RARE

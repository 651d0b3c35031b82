"""`OverlapClustering`: a tree of topics in which a row may belong to more than one."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.estimator import CentreClusterer, CentreModel
from swarmcluster.clustering.centres.k_range import ClusterCount, check_cluster_count
from swarmcluster.clustering.centres.kmeans import as_centres, totals_over_rows
from swarmcluster.clustering.core.descriptions import BroaderCluster, Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_choice, check_number
from swarmcluster.clustering.core.passes import map_blocks, materialise, take_rows
from swarmcluster.clustering.core.rows import Columns, Rows
from swarmcluster.clustering.core.tasks import one_blas_thread, run_tasks, task
from swarmcluster.clustering.core.workspace import Workspace, checkpointed
from swarmcluster.clustering.kernels.distances import nearest
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.overlap import centres, growth, hierarchy, leaves, levels
from swarmcluster.clustering.overlap.hierarchy import LINKAGES, Hierarchy
from swarmcluster.clustering.overlap.hierarchy_kernels import Rule
from swarmcluster.clustering.overlap.labels import (
    Space,
    distances_in_space,
    label_by_leaves,
    label_by_means,
)
from swarmcluster.clustering.overlap.memberships import Topics, least_joining_share
from swarmcluster.clustering.overlap.topic_count import topic_count
from swarmcluster.clustering.preprocessing.sparse import (
    DEFAULT_COMPONENTS,
    MOST_COMPONENTS,
    Reduction,
    fit_reduction,
)

_MOST_MEMBERSHIPS = 16
_CHARTED_STEPS = 50


class OverlapModel(CentreModel):
    """What a run stores of an `OverlapClustering`."""

    reduction_: Reduction | None
    sample_: list[Array]  # the coreset's rows and weights, so that any cut can be refined
    leaves_: Array | scipy.sparse.csr_array  # micro-clusters' means, or the distinct rows
    leaf_weights_: Array
    hierarchies_: list[Hierarchy]
    hierarchy_: Hierarchy
    cluster_weights_: Array
    least_share_: float  # the share of a further cluster that a row needs to join it
    other_cuts_: levels.OtherCuts | None  # None before format version 3


@dataclass(eq=False, repr=False)
class OverlapClustering(OverlapModel, CentreClusterer):
    """Agglomerative clustering in which clusters may share rows. Takes dense or sparse rows.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters k, or a range to choose it from. None finds it, up to 512.
    variant : {"micro", "paper"}, default="micro"
        "micro" agglomerates micro-clusters and then places each row by itself, at any size.
        "paper" agglomerates the rows as given, up to 6,000 of them.
    linkage : {"exclusive", "average", "osam", "single", "complete"}, default="exclusive"
        How two clusters are compared. "exclusive" is average linkage without the rows that they
        share, and "osam" the paper's estimate of average linkage. "single" and "complete" always
        agglomerate the rows as given.
    overlap : float, default=0.1
        The margin δ. A cluster that merges at similarity s also joins one that is more similar
        than s − δ|s|.
    max_memberships : int, default=2
        The most clusters that a row is in.
    threshold : float, default=0.95
        The share of a further cluster with which a row always joins it, where an even mix has 1.
        Less will do if clusters are clean. It is unused if rows are agglomerated.
    n_components : int, default=100
        The width to which wider sparse rows are reduced.
    osam_slope : float, default=0.1713
        The slope of the line by which the OSAM linkage estimates what shared rows add.
    osam_intercept : float, default=7.1809
        That line's intercept. Both defaults are the paper's.
    refit_osam : bool, default=False
        Whether to fit that line to these rows instead.
    from_words : bool, default=False
        Whether the rows are TF-IDF or its components, which have their own rules for k and for
        further clusters.
    metric : {"euclidean", "cosine", "haversine"}, default="cosine"
        How rows are compared. Under "haversine" a row is a latitude and a longitude.
    random_state : int, RandomState or None, default=0
        The seed. The same seed gives the same labels with any number of workers.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's main cluster; −1 for noise, and −2 for a zero row under cosine.
    levels_ : ndarray of shape (n_samples, 1 to 3)
        Each row's main cluster at nested levels, from coarse to fine. One column is `labels_`.
    distance_ : ndarray of shape (n_samples,)
        Each row's distance to that cluster's mean, or to its direction under cosine.
    member_of_ : ndarray of shape (n_samples, n_kept)
        All of each row's clusters, up to `max_memberships`, padded with −1.
    membership_ : ndarray of shape (n_samples, n_kept)
        Their weights, which sum to 1 for each row.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' means, among the components if the rows were reduced.
    n_clusters_ : int
        The number of clusters.
    hierarchy_ : dict
        The steps of the agglomeration, as `merges`, `heights` and the `osam` constants.
    k_scores_ : dict or None
        If k was chosen, lists of each `k` tried, its `inertia`, `silhouette` and `baseline`.
    notices_ : list of str
        What to know about this fit.

    Examples
    --------
    >>> from swarmcluster import OverlapClustering
    >>> X = [[9, 1, 0], [9, 0, 1], [1, 9, 0], [0, 9, 1]]
    >>> model = OverlapClustering(n_clusters=2).fit(X)
    >>> clusters = model.predict_outputs([[9, 0, 0], [9, 9, 0]])["member_of"]
    >>> (clusters >= 0).sum(axis=1).tolist()  # the second row is in both clusters
    [1, 2]
    """

    n_clusters: ClusterCount = None
    _: KW_ONLY
    variant: str = "micro"
    linkage: str = "exclusive"
    overlap: float = 0.1
    max_memberships: int = 2
    threshold: float = 0.95
    n_components: int = DEFAULT_COMPONENTS
    osam_slope: float = 0.1713
    osam_intercept: float = 7.1809
    refit_osam: bool = False
    from_words: bool = False
    metric: str = "cosine"
    random_state: Any = 0

    model_type = OverlapModel
    parameters_for: ClassVar[dict[str, dict[str, Any]]] = {"words": {"from_words": True}}
    accepts_sparse = True
    can_recut = True
    _sample_rows = 8192

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Agglomerate micro-clusters or rows into a hierarchy, choose k, and cut there."""
        dense = self._reduce(rows, workspace)
        k_search = self._plan_k_search(dense, workspace)
        ks = k_search.ks
        self.sample_ = list(k_search.sample)
        if self._on_rows:
            self._grow(*leaves.distinct_rows(rows if self.variant == "paper" else dense))
        else:
            self._grow(*checkpointed(workspace, "micro", partial(self._micro_clusters, dense, ks)))
        k = ks[0]
        if ks[1:]:
            means = self._choose(dense, k_search, self._means_of_cuts, workspace)
            k = len(means)
            if self.from_words and self.n_clusters is None and self.k_scores_:
                k = self._count_topics(dense, self.k_scores_, means, workspace)
        self._keep_cut(k, least=ks[0])

    def _count_topics(
        self, rows: Rows, scores: dict[str, list[float]], chosen: Array, workspace: Workspace
    ) -> int:
        """Choose k for rows made from words, and rebuild the hierarchy to suit that k."""
        k = topic_count(self._sample, scores, chosen, len(rows))
        if k != len(chosen):
            self.notices_ = [
                f"The number of topics, {k}, is how many stand out from differences in wording. "
                "Give k for another."
            ]
        if not self._on_rows:
            place = partial(self._micro_clusters, rows, range(k, k + 1))
            self._grow(*checkpointed(workspace, "topics", place))
        return k

    def _reduce(self, rows: Rows, workspace: Workspace) -> Rows:
        """Make the rows dense, fitting a truncated SVD first if they are sparse and wide."""
        self.reduction_ = None
        if not scipy.sparse.issparse(take_rows(rows, np.arange(1))[0]):
            return rows
        if rows.width > self.n_components:
            self.reduction_ = fit_reduction(rows, self.n_components, self.seed_)
            self.offset_ = np.zeros(1)  # sparse rows have none, and this fits either width
        return materialise("reducing rows", rows.viewed(self._space.view), workspace, "reduced")

    def _micro_clusters(self, rows: Rows, ks: range) -> list[Array]:
        """The micro-clusters' means and weights: fitted on the coreset, summed over all rows."""
        means, mass = self._place_micro_clusters(len(rows), ks)
        if self.from_words:  # moving them would lose the cut that they were chosen for
            return [means, mass]
        points = centres.as_points(means, self._cosine)
        totals = totals_over_rows("summing micro-clusters", rows, points)
        return [totals.means(), totals.mass[totals.mass > 0]]

    def _place_micro_clusters(self, n_rows: int, ks: range) -> tuple[Array, Array]:
        """Fit micro-clusters to the coreset for a range of k; return their means and weights."""
        count = leaves.micro_count(n_rows, ks[-1])
        middle = ks[len(ks) // 2]
        return growth.best_micro_clusters(self._sample, count, middle, self._settings, self.seed_)

    def _grow(self, x: Any, w: Array) -> None:
        """Store leaves x with weights w, and build the hierarchies over them in a task."""
        self.leaves_ = x
        self.leaf_weights_ = w
        (self.hierarchies_,) = run_tasks("agglomerating", [task(growth.grow, x, w, self._settings)])

    def _cut(self, k: int) -> tuple[Hierarchy, Array, Array]:
        """The hierarchy that gives the tightest k clusters, with their means and weights."""
        x, w = self._dense_leaves
        return growth.tightest_cut(self.hierarchies_, x, w, k, self._sample, self._settings)

    def _means_of_cuts(self, ks: list[int]) -> list[Array]:
        """The clusters' means in the cut of the hierarchy at each k."""
        return [self._cut(k)[1] for k in ks]

    def _keep_cut(self, k: int, least: int) -> None:
        """Cut the hierarchy at k and store the clusters, with a notice if under `least`."""
        self.hierarchy_, means, self.cluster_weights_ = self._cut(k)
        self._keep_centres(means, least)
        self.least_share_ = least_joining_share(self._sample, self._topics)
        self.other_cuts_ = self._cut_above_and_below()

    def _cut_above_and_below(self) -> levels.OtherCuts:
        """Find the coarse and the fine clusters around the stored ones."""
        k = self.n_clusters_
        if self._on_rows:
            sample = self._dense_leaves
            labels = hierarchy.partition(self.hierarchy_["merges"], k)
        else:
            sample = self._sample
            labels = nearest(sample.x, centres.as_points(self.centres_, self._cosine))[0]
        parents, points = levels.fine_points(
            self.hierarchy_, self._dense_leaves, sample, labels, k, self._cosine
        )
        coarse = levels.coarse_labels(self.centres_)
        return levels.OtherCuts(coarse=coarse, parents=parents, points=points)

    def level_parents(self) -> tuple[Array, Array] | None:
        """The coarse label of each label, and the label of each fine label."""
        cuts = self.other_cuts_
        return None if cuts is None else (cuts["coarse"], cuts["parents"])

    def recut(self, n_clusters: int, workspace: Workspace) -> None:
        """Cut again into `n_clusters`, placing more micro-clusters if there are too few."""
        check_number("n_clusters", n_clusters, 1, leaves.MOST_LEAVES, whole=True)
        if n_clusters > (known := len(np.unique(self._sample.x, axis=0))):
            raise DataError(
                f"{n_clusters} clusters were asked for, but this model holds only {known} distinct "
                "rows. Ask for fewer, or fit it anew."
            )
        self.n_clusters = n_clusters
        self.k_scores_ = None
        self.notices_ = []
        with one_blas_thread:
            if n_clusters > len(self.leaf_weights_) and not self._on_rows:
                ks = self._allowed_ks(known)
                self._grow(*self._place_micro_clusters(len(self._sample.w), ks))
            self._keep_cut(n_clusters, least=n_clusters)

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give each row its clusters, by its nearest leaf if those are rows, else by the means."""
        means = as_centres(self.centres_)
        most = min(self.max_memberships, self.n_clusters_)
        cuts = self.other_cuts_
        label = partial(map_blocks, "assigning rows", rows, workspace, "outputs")
        if self._on_rows:
            cover = hierarchy.cover(self.hierarchy_["merges"], len(means), self.max_memberships)
            return label(label_by_leaves, self._space, means, self.leaves_, cover[:, :most], cuts)
        return label(label_by_means, self._space, self._topics, self.least_share_, most, cuts)

    def transform(self, X: Any) -> Any:
        """Give each row's distance to every cluster's mean, or to its direction under cosine.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows with the same columns as in the fit.

        Returns
        -------
        distances : ndarray or Dask array of shape (n_samples, n_clusters)
            float32, among the components if the rows were reduced; NaN for a zero row under cosine.

        Examples
        --------
        >>> from swarmcluster import OverlapClustering
        >>> X = [[0], [1], [10], [12]]
        >>> model = OverlapClustering(2, variant="paper", metric="euclidean").fit(X)
        >>> model.transform([[3]]).tolist()
        [[2.5, 8.0]]
        """
        check_is_fitted(self, "n_clusters_")
        points = centres.as_points(as_centres(self.centres_), self._cosine)
        return self._by_block(X, distances_in_space, self._space, points)

    def warning_notices(self) -> list[str]:
        """All notices, or none if k was found for rows of words, where they are routine."""
        return [] if self.from_words and self.n_clusters is None else self.notices_

    def broader_clusters(self) -> list[BroaderCluster]:
        """The broader clusters above the present ones, bottom-up, ending with the root."""
        similarities = self._cosine - self.hierarchy_["heights"]
        return hierarchy.broader_clusters(self.hierarchy_["merges"], similarities, self.n_clusters_)

    def topic_tree(self) -> list[BroaderCluster]:
        """List the broader clusters into which the fitted ones merge, from the bottom up.

        Returns
        -------
        nodes : list of dict
            The last is the root. Each has its place in the list as `node`, its two `children`,
            their `similarity`, and the labels of all `clusters` below it.

        Examples
        --------
        >>> from swarmcluster import OverlapClustering
        >>> X = [[0], [1], [10], [12]]
        >>> model = OverlapClustering(2, variant="paper", metric="euclidean").fit(X)
        >>> root = model.topic_tree()[-1]
        >>> root["clusters"], root["children"]
        ([0, 1], [{'cluster': 1}, {'cluster': 0}])
        """
        return self.broader_clusters()

    def linkage_matrix(self) -> Array:
        """Give the hierarchy without its overlaps, in the form of `scipy.cluster.hierarchy`.

        Returns
        -------
        linkage : ndarray of shape (n_leaves - 1, 4)
            For each merge: its two clusters, their dissimilarity, and the number of their leaves.
            The leaves are micro-clusters, or the distinct rows if those were agglomerated.

        Examples
        --------
        >>> from swarmcluster import OverlapClustering
        >>> X = [[0], [1], [10], [12]]
        >>> model = OverlapClustering(2, variant="paper", metric="euclidean").fit(X)
        >>> model.linkage_matrix().tolist()
        [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 2.0, 2.0], [4.0, 5.0, 10.5, 4.0]]
        """
        return hierarchy.scipy_linkage(self.hierarchy_["merges"], self.hierarchy_["heights"])

    def _check_params(self) -> None:
        """Raise DataError if one of this method's parameters is invalid."""
        check_cluster_count(self.n_clusters, leaves.MOST_LEAVES)
        check_choice("variant", self.variant, ("micro", "paper"))
        check_choice("linkage", self.linkage, LINKAGES)
        check_choice("refit_osam", self.refit_osam, (False, True))
        check_choice("from_words", self.from_words, (False, True))
        check_number("overlap", self.overlap, 0, 1)
        check_number("max_memberships", self.max_memberships, 1, _MOST_MEMBERSHIPS, whole=True)
        check_number("threshold", self.threshold, 0, 1)
        check_number("n_components", self.n_components, 1, MOST_COMPONENTS, whole=True)
        check_number("osam_slope", self.osam_slope, -1, 1)
        check_number("osam_intercept", self.osam_intercept, -1e12, 1e12)
        if self.linkage == "osam" and not self._cosine:
            raise DataError("linkage='osam' estimates cosines, so it needs metric='cosine'.")

    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk of a fit; DataError if there are too many rows to pair."""
        if self._on_rows and n_rows > leaves.MOST_LEAVES:
            cause = "variant='paper'" if self.variant == "paper" else f"linkage={self.linkage!r}"
            raise DataError(
                f"{cause} compares all pairs of rows and takes at most {leaves.MOST_LEAVES:,}, not "
                f"{n_rows:,}. The default form (variant='micro', linkage='exclusive') takes any."
            )
        k = self._allowed_ks(n_rows)[-1]
        n = n_rows if self._on_rows else leaves.micro_count(n_rows, k)
        cost = self._coreset_cost(n_rows, width, vectors=n, row_bytes=16 + 8 * self.max_memberships)
        stored_coreset = min(2 * self._sample_size(n, width), n_rows) * (4 * width + 8)
        leaf_pairs = (hierarchy.BYTES_A_PAIR + 4) * n * n
        driver = cost.driver + levels.LINKAGE_BYTES * k * k
        return Cost(cost.task + leaf_pairs, driver, cost.disk + stored_coreset)

    def scores(self) -> dict[str, Any]:
        """Figures that describe the hierarchy.

        Returns
        -------
        figures : dict
            The number of `leaves` and of `overlapping_merges`, with `osam_slope` and
            `osam_intercept` under that linkage. `by_k` is `k_scores_`, if k was chosen.

        Examples
        --------
        >>> from swarmcluster import OverlapClustering
        >>> X = [[0], [1], [10], [12]]
        >>> model = OverlapClustering(2, variant="paper", metric="euclidean").fit(X)
        >>> model.scores()
        {'leaves': 4, 'overlapping_merges': 0}
        """
        found: dict[str, Any] = {
            "leaves": len(self.leaf_weights_),
            "overlapping_merges": int((self.hierarchy_["merges"][:, 2] >= 0).sum()),
        }
        if self.linkage == "osam":
            found |= zip(("osam_slope", "osam_intercept"), self.hierarchy_["osam"], strict=True)
        return super().scores() | found

    def charts(self) -> list[Chart]:
        """A plot of the last merges' dissimilarities, and one of the scores by k if chosen."""
        heights = self.hierarchy_["heights"][::-1][: max(_CHARTED_STEPS, 2 * self.n_clusters_)]
        merges = Chart(
            "lines",
            "Merges",
            "How unlike the two clusters are that merge next. A cut is clear where the line is "
            "high and then drops.",
            "clusters",
            "dissimilarity",
            [float(k) for k in range(2, len(heights) + 2)],
            {"dissimilarity": heights.tolist()},
            [float(self.n_clusters_)],
        )
        return [merges, *super().charts()] if len(heights) else super().charts()

    @property
    def _cosine(self) -> bool:
        """Whether the metric is cosine."""
        return self.metric == "cosine"

    @property
    def _on_rows(self) -> bool:
        """Whether the hierarchy's leaves are the rows themselves, and not micro-clusters.

        Single and complete linkage need each pair's distance.
        """
        return self.variant == "paper" or self.linkage in ("single", "complete")

    @property
    def _settings(self) -> growth.GrowthSettings:
        """The estimator's parameters in the form that the agglomeration takes."""
        rule = Rule(
            linkage=LINKAGES[self.linkage],
            overlap=float(self.overlap),
            top=float(self._cosine),
            cautious=self.variant != "paper",
            slope=float(self.osam_slope),
            intercept=float(self.osam_intercept),
        )
        most = int(self.max_memberships)
        return growth.GrowthSettings(
            rule, self._cosine, most, self.refit_osam, self._on_rows, self.from_words
        )

    @property
    def _space(self) -> Space:
        """The mapping from prepared rows to the coordinates of the clusters' means."""
        return Space(self.reduction_, self._cosine, self.offset_)

    @property
    def _topics(self) -> Topics:
        """The fitted clusters and thresholds in the form that soft assignment takes."""
        return Topics(
            self.centres_, self.cluster_weights_, self._cosine, self.threshold, self.from_words
        )

    @property
    def _dense_leaves(self) -> Coreset:
        """The leaves in the coordinates of the clusters' means, and their weights."""
        x = self._space.place(self.leaves_) if scipy.sparse.issparse(self.leaves_) else self.leaves_
        return Coreset(x, self.leaf_weights_)

    @property
    def _sample(self) -> Coreset:
        """The stored coreset, in the types that kernels take."""
        return Coreset(as_centres(self.sample_[0]), np.array(self.sample_[1], np.float64))

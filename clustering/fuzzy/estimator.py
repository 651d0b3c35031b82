"""The estimator: k-means centres, fuzzy c-means on a coreset and then all rows, a second stage."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from swarmcluster.clustering.centres.coreset import SLACK, Coreset
from swarmcluster.clustering.centres.estimator import CentreModel, KSearch, convergence_chart
from swarmcluster.clustering.centres.k_range import ClusterCount, check_cluster_count
from swarmcluster.clustering.centres.kmeans import Checkpoint, as_centres
from swarmcluster.clustering.centres.many_centres import is_large, many_centres_of
from swarmcluster.clustering.centres.start import ColonyStarted
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import check_choice, check_number
from swarmcluster.clustering.core.inputs import as_rows
from swarmcluster.clustering.core.passes import map_blocks, reduce_blocks
from swarmcluster.clustering.core.rows import Block, Columns, Rows
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.fuzzy import cmeans
from swarmcluster.clustering.fuzzy.kernels import top_memberships
from swarmcluster.clustering.fuzzy.refine import Rules, decide, learn_rules
from swarmcluster.clustering.kernels.jit import Array

# Steps on few rows are cheap, and go on to float32's precision. On many, each reads storage.
_FINE_TOL = 1e-6
_COARSE_TOL = 3e-3

_LARGE_K_TOL = 0.02  # among very many centres some move on after the objective has settled
_MOST_M = 20
_BINS = 20


class FuzzyModel(CentreModel):
    """What a run stores of a `FuzzyCMeans`."""

    m_: float
    rules_: Rules
    n_iter_: int
    curve_: list[float]  # the objective after each step
    objective_: float
    partition_coefficient_: float
    xie_beni_: float | None
    top_membership_shares_: Array  # a histogram of the rows' highest memberships
    ambiguous_share_: float
    moved_share_: float


@dataclass(eq=False, repr=False)
class FuzzyCMeans(FuzzyModel, ColonyStarted):
    """Fuzzy c-means, whose ambiguous rows are decided again along principal components.

    Parameters
    ----------
    n_clusters : int, (int, int) or None, default=None
        The number of clusters k, or a range to choose it from. None finds it, up to 512.
    m : "auto" or float, default="auto"
        The fuzzifier, above 1: the higher, the softer the memberships. "auto" is 2, or less where
        that would merge centres.
    refine : {"whitened", "paper"} or None, default="whitened"
        How an ambiguous row is decided between its top two clusters: by their whitened means, by
        the paper's second c-means along the first principal component, or by its top membership.
    threshold : float, default=0.75
        A row is ambiguous if its top membership is below this.
    max_memberships : int, default=8
        How many of each row's memberships are kept, the strongest first.
    init : array-like of shape (n_clusters, n_features) or None, default=None
        Centres to start from, which also fix k.
    max_iter : int, default=300
        The most steps.
    tol : float or None, default=None
        Steps end when the centres would move under this share of a cluster's radius. None is 1e-6
        for rows that fit the coreset, and otherwise 3e-3; at a large k it is 0.02.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        How rows are compared. Under "haversine" a row is a latitude and a longitude.
    random_state : int, RandomState or None, default=0
        The seed. The same seed gives the same labels with any number of workers.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster; −2 for a zero row under cosine.
    distance_ : ndarray of shape (n_samples,)
        Each row's distance to its nearest centre.
    member_of_ : ndarray of shape (n_samples, n_kept)
        Each row's strongest clusters, up to `max_memberships` of them.
    membership_ : ndarray of shape (n_samples, n_kept)
        Its memberships in those.
    moved_ : ndarray of shape (n_samples,)
        Whether `refine` gave the row another label than that of its top membership.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The clusters' centres.
    n_clusters_ : int
        The number of clusters.
    m_ : float
        The fuzzifier that was used.
    n_iter_ : int
        The number of steps.
    objective_ : float
        Σ w uᵐ d², over the rows' weights w, memberships u and distances d to the centres.
    curve_ : list of float
        The objective before the steps on all rows, and after each.
    partition_coefficient_ : float
        The mean of a row's Σ u²: 1 for crisp clusters, and 1/k for wholly fuzzy ones.
    xie_beni_ : float or None
        The mean objective over the least squared distance between two centres; lower is better.
    ambiguous_share_ : float
        The share of rows that are ambiguous.
    moved_share_ : float
        The share of rows that `refine` moved.
    k_scores_ : dict or None
        If k was chosen, lists of each `k` tried, its `inertia`, `silhouette` and `baseline`.
    notices_ : list of str
        What to know about this fit.

    Examples
    --------
    >>> from swarmcluster import FuzzyCMeans
    >>> model = FuzzyCMeans(n_clusters=2).fit([[0], [2], [10], [12]])
    >>> sorted(model.cluster_centers_.round(1).tolist())
    [[1.0], [11.0]]
    >>> [round(top, 2) for top in model.membership_[:, 0].tolist()]
    [0.99, 0.99, 0.99, 0.99]
    """

    n_clusters: ClusterCount = None
    _: KW_ONLY
    m: float | str = "auto"
    refine: str | None = "whitened"
    threshold: float = 0.75
    max_memberships: int = 8
    init: Any = None
    max_iter: int = 300
    tol: float | None = None
    metric: str = "euclidean"
    random_state: Any = 0

    model_type = FuzzyModel
    start_parameters = ("init",)

    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Start from k-means centres, run fuzzy c-means, and learn the rules for ambiguous rows."""
        k_search = self._plan_k_search(rows, workspace)
        sample = k_search.sample
        start = self._given_centres(rows.width)
        if start is None:
            start = self._crisp_centres(rows, k_search, workspace)
        self.m_ = cmeans.safe_fuzzifier(sample) if self.m == "auto" else float(self.m)
        while (fit := self._fit_at(self.m_, rows, k_search, start, workspace)) is None:
            self.m_ = 1 + (self.m_ - 1) / 2
        self.curve_ = fit.curve
        self._notice_if_unconverged(fit.curve, self.max_iter, self.tol != 0)
        self._keep_centres(fit.centres, self._allowed_ks(len(rows))[0])
        self.rules_ = learn_rules(sample, fit.centres, self.m_, self.refine, self.threshold)
        self._summarise(rows, sample, fit.squared_memberships)
        if cmeans.has_collapsed(sample, start, fit.centres):
            advice = "Ask for fewer clusters." if self.m == "auto" else "Use m='auto' or a lower m."
            self.notices_.append(f"With m = {self.m_:.3g} some centres have merged. {advice}")

    def _crisp_centres(self, rows: Rows, k_search: KSearch, workspace: Workspace) -> Array:
        """Choose k, and find k-means centres on the coreset for fuzzy c-means to start from."""
        k, chosen = self._choose_k(rows, k_search, workspace)
        if not is_large(k, rows.width):
            return self._search(k_search.sample, k, chosen, workspace)[0]
        earlier = self._earlier_centres(rows.width)
        return many_centres_of(k_search.sample, k, self.seed_, earlier).centres

    def _fit_at(
        self, m: float, rows: Rows, k_search: KSearch, start: Array, workspace: Workspace
    ) -> cmeans.Fit | None:
        """Run fuzzy c-means with this m on the coreset, and then on all rows.

        Returns None if centres merge and m may be lowered.
        """
        sample = k_search.sample

        def too_soft(centres: Array) -> bool:
            """Whether some centres have merged, and a lower m may still be tried."""
            may_lower = self.m == "auto" and m >= cmeans.LEAST_M
            return may_lower and cmeans.has_collapsed(sample, start, centres)

        few = len(rows) <= SLACK * self._sample_size(k_search.ks[-1], rows.width)
        large = is_large(len(start), rows.width)
        centres = start
        steps = 0
        if self.init is None:
            if large:  # a step on the coreset is then worth several tasks
                sums = partial(cmeans.sums_over_rows, as_rows(*sample), m=m)
                found = cmeans.iterate(sums, start, self.max_iter, self.tol or _LARGE_K_TOL)
            else:
                found = cmeans.fit_in_memory(sample, start, m, self.max_iter, self.tol or _FINE_TOL)
            centres = found.centres
            steps = len(found.curve) - 1
            if too_soft(centres):
                return None
        usual = _LARGE_K_TOL if large else _FINE_TOL if few else _COARSE_TOL
        tol = usual if self.tol is None else self.tol
        sweep = partial(cmeans.sums_over_rows, rows, m=m)
        checkpoint = Checkpoint(workspace, f"cmeans-{round(1e4 * m)}")
        fit = cmeans.iterate(sweep, centres, self.max_iter, tol, checkpoint)
        self.n_iter_ = max(len(fit.curve) - 1, steps, 1)
        return None if too_soft(fit.centres) else fit

    def _summarise(self, rows: Rows, sample: Coreset, squared_memberships: float) -> None:
        """Set the fit's figures: objective, validity indices and shares of ambiguous rows."""
        weighted = "w" in rows.sources
        mass = reduce_blocks("summing weights", rows, _mass) if weighted else len(rows)
        gap = cmeans.least_squared_gap(self.centres_)
        self.objective_ = self.curve_[-1]
        self.partition_coefficient_ = squared_memberships / mass
        self.xie_beni_ = self.objective_ / (mass * gap) if 0 < gap < np.inf else None
        outputs = _label(Block(0, 0, *sample, {}), *self._labelling())
        bins = np.minimum(outputs["membership"][:, 0] * _BINS, _BINS - 1).astype(int)
        shares = sample.w / sample.w.sum()
        self.top_membership_shares_ = np.bincount(bins, shares, _BINS)
        self.ambiguous_share_ = float(shares @ (outputs["membership"][:, 0] < self.threshold))
        self.moved_share_ = float(shares @ outputs["moved"])

    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Give each row its label, its distance and its strongest memberships."""
        return map_blocks("labelling rows", rows, workspace, "outputs", _label, *self._labelling())

    def predict_proba(self, X: Any) -> Any:
        """Give each row's membership in every cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the same columns as in the fit.

        Returns
        -------
        memberships : ndarray or Dask array of shape (n_samples, n_clusters)
            float32, with rows that sum to 1; NaN for a zero row under cosine.

        Examples
        --------
        >>> from swarmcluster import FuzzyCMeans
        >>> model = FuzzyCMeans(n_clusters=2).fit([[0], [2], [10], [12]])
        >>> model.predict_proba([[6]]).round(2).tolist()
        [[0.5, 0.5]]
        """
        check_is_fitted(self, "n_clusters_")
        return self._by_block(X, _all_memberships, as_centres(self.centres_), float(self.m_))

    def _labelling(self) -> tuple[Array, float, Rules, float, int]:
        """The arguments after the block that `_label` needs from the fitted model."""
        kept = min(self.max_memberships, self.n_clusters_)
        return as_centres(self.centres_), float(self.m_), self.rules_, self.threshold, int(kept)

    def _check_params(self) -> None:
        """Raise DataError if one of this method's parameters is invalid."""
        check_cluster_count(self.n_clusters)
        if self.m != "auto":
            check_number("m, unless it is 'auto',", self.m, 1, _MOST_M)
            if self.m == 1:
                raise DataError("m must be above 1. At 1 the method is k-means: use BeeKMeans.")
        check_choice("refine", self.refine, ("whitened", "paper", None))
        check_number("threshold", self.threshold, 0, 1)
        check_number("max_memberships", self.max_memberships, 1, whole=True)
        self._check_init()
        check_number("max_iter", self.max_iter, 1, whole=True)
        if self.tol is not None:
            check_number("tol", self.tol, 0)

    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk needed to fit and label data of this shape."""
        ks = self._allowed_ks(n_rows)
        row_bytes = 9 + 8 * min(self.max_memberships, ks[-1])
        return self._coreset_cost(n_rows, width, vectors=ks[-1], row_bytes=row_bytes)

    def scores(self) -> dict[str, Any]:
        """Figures that describe the fit.

        Returns
        -------
        figures : dict
            `m`, `objective`, `partition_coefficient`, `xie_beni`, `ambiguous_share` and
            `moved_share`, as in the attributes of those names, and the number of `iterations`.
            `by_k` is `k_scores_`, if k was chosen.

        Examples
        --------
        >>> from swarmcluster import FuzzyCMeans
        >>> model = FuzzyCMeans(n_clusters=2).fit([[0], [2], [10], [12]])
        >>> figures = model.scores()
        >>> figures["m"], round(figures["partition_coefficient"], 2)
        (2.0, 0.98)
        """
        return {
            "m": self.m_,
            "objective": self.objective_,
            "partition_coefficient": self.partition_coefficient_,
            "xie_beni": self.xie_beni_,
            "ambiguous_share": self.ambiguous_share_,
            "moved_share": self.moved_share_,
            "iterations": self.n_iter_,
        } | super().scores()

    def charts(self) -> list[Chart]:
        """Plots of the rows' top memberships, the objective by step, and the scores by k."""
        ambiguity = Chart(
            "bars",
            "Ambiguous rows",
            f"Rows left of the mark ({self.ambiguous_share_:.1%}) belong clearly to no cluster. "
            f"The second stage moved {self.moved_share_:.1%} of all rows to their second choice.",
            "top membership",
            "share of rows",
            ((np.arange(_BINS) + 0.5) / _BINS).tolist(),
            {"rows": np.asarray(self.top_membership_shares_).tolist()},
            [float(self.threshold)],
        )
        charts = [ambiguity]
        if len(self.curve_) > 2:
            caption = "The objective after each step on all rows."
            charts.append(convergence_chart(caption, "objective", self.curve_))
        return charts + super().charts()


def _mass(block: Block) -> float:
    """The total weight of a block's rows."""
    return float(block.w.sum())


def _all_memberships(block: Block, centres: Array, m: float) -> dict[str, Array]:
    """The membership of each of a block's rows in every cluster: (n, k)."""
    clusters, shares, _ = top_memberships(block.x, centres, m, len(centres))
    memberships = np.zeros_like(shares)
    np.put_along_axis(memberships, clusters, shares, axis=1)
    return {"memberships": memberships}


def _label(
    block: Block, centres: Array, m: float, rules: Rules, threshold: float, kept: int
) -> dict[str, Array]:
    """A block's labels and distances, and each row's `kept` strongest memberships.

    A row whose top membership is under `threshold` is decided by the second stage's `rules`.
    """
    k = len(centres)
    clusters, shares, squared = top_memberships(block.x, centres, m, max(kept, min(k, 2)))
    labels = decide(rules, block.x, clusters, shares[:, 0] < threshold, k)
    return {
        "labels": labels,
        "distance": np.sqrt(np.maximum(squared, 0)),
        "member_of": np.ascontiguousarray(clusters[:, :kept]),
        "membership": np.ascontiguousarray(shares[:, :kept]),
        "moved": labels != clusters[:, 0],
    }

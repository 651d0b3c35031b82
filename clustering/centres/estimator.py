"""What the estimators with centres share: the range of k, the coreset, labels and costs."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from swarmcluster.clustering.centres.coreset import SLACK, Coreset, coreset
from swarmcluster.clustering.centres.k_choice import BETWEEN, Proposer, choose, first_tries
from swarmcluster.clustering.centres.k_growth import range_end
from swarmcluster.clustering.centres.k_range import (
    FIRST_END,
    ROWS_A_CLUSTER,
    ClusterCount,
    allowed_ks,
)
from swarmcluster.clustering.centres.k_scores import Scorer
from swarmcluster.clustering.centres.kmeans import as_centres
from swarmcluster.clustering.core.descriptions import Chart, Cost
from swarmcluster.clustering.core.estimator import Clusterer, Model
from swarmcluster.clustering.core.passes import block_groups
from swarmcluster.clustering.core.rows import Block, Rows, rows_per_block
from swarmcluster.clustering.core.workspace import Workspace, checkpointed
from swarmcluster.clustering.kernels.distances import squared_distances
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.kernels.screening import find_nearest

# A coreset has 100 rows a centre, or down to 20 where that would pass either bound.
_ROWS_A_CENTRE = 100
_FEWEST_A_CENTRE = 20
_MOST_ROWS = 2**16
_MOST_VALUES = 2**22

_ROUGH_ROWS_A_CENTRE = 16  # enough to see whether the range of k must grow
COMPILER_BYTES = 150 * 2**20  # numba's memory in a process that has to compile the kernels


class KSearch:
    """The values of k that a fit chooses from, and a coreset large enough for the highest."""

    def __init__(self, ks: range, draw: Callable[[], Coreset], seed: int) -> None:
        """Take the range of k, and a function that draws the coreset when it is needed."""
        # Not a `cached_property`, whose lock in Python 3.11 would make jobs wait for each other.
        self.ks = ks
        self._draw = cache(draw)
        self._seed = seed

    @property
    def sample(self) -> Coreset:
        """The coreset. It is drawn on first use, since a fit at a large k may do without."""
        return self._draw()

    @cached_property
    def scorer(self) -> Scorer:
        """The `Scorer` that compares values of k on the coreset, made on first use."""
        return Scorer(self.sample, self._seed)


class CentreModel(Model):
    """What every method with centres stores."""

    centres_: Array  # float32, in the coordinates of prepared rows
    cluster_centers_: Array  # the same in the caller's coordinates
    k_scores_: dict[str, list[float]] | None  # of each k that was tried, if there was a choice


class CentreClusterer(CentreModel, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):  # type: ignore[misc]
    """A method whose clusters have centres, fitted on a coreset and finished on all rows."""

    n_clusters: ClusterCount
    k_scores_ = None  # unless `_choose` sets it

    _sample_rows = 5000  # the least size of the coreset

    def transform(self, X: Any) -> Any:
        """Give each row's distance to every centre.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the same columns as in the fit.

        Returns
        -------
        distances : ndarray or Dask array of shape (n_samples, n_clusters)
            float32; NaN for a zero row under cosine.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.transform([[3]]).tolist()
        [[2.0, 8.0]]
        """
        check_is_fitted(self, "n_clusters_")
        return self._by_block(X, distances_to, as_centres(self.centres_))

    @property
    def _n_features_out(self) -> int:
        """The number of columns that `transform` gives: one for each cluster."""
        return self.n_clusters_

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that `transform` gives float32."""
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _notice_if_unconverged(self, curve: list[float], max_iter: int, tol: float) -> None:
        """Add a notice if an iteration reached `max_iter` before it met its tolerance."""
        if tol and len(curve) > max_iter:
            self.notices_.append(f"The centres were still moving after max_iter={max_iter} steps.")

    @property
    def _given_k(self) -> ClusterCount:
        """The k, or the range of k, that the parameters ask for; None if it is to be found."""
        return self.n_clusters

    def _allowed_ks(self, n_rows: int) -> range:
        """The values of k that the parameters allow for so many rows."""
        return allowed_ks(self._given_k, n_rows)

    def _sample_size(self, k: int, width: int) -> int:
        """How many rows the coreset should have, for k centres of this width."""
        wanted = min(max(_ROWS_A_CENTRE * k, self._sample_rows), _MOST_ROWS, _MOST_VALUES // width)
        # Without k, memory is reserved for the highest possible one, so that gets fewer rows.
        certain = min(k, FIRST_END) if self._given_k is None else k
        return max(wanted, _FEWEST_A_CENTRE * certain, ROWS_A_CLUSTER * k)

    def _plan_k_search(self, rows: Rows, workspace: Workspace) -> KSearch:
        """Settle the range of k to try, and the coreset to try it on.

        If no k was given, the range grows for as long as quick k-means trials score better.
        """
        bounds = self._allowed_ks(len(rows))

        def draw(ks: range) -> KSearch:
            """A search over these values of k, with a coreset sized for the highest."""
            return KSearch(ks, partial(self._draw_sample, rows, ks[-1], workspace), self.seed_)

        if self._given_k is not None or FIRST_END not in bounds[:-1]:
            return draw(bounds)
        search = draw(bounds[:FIRST_END])
        size = self._sample_size(FIRST_END, rows.width)

        def no_larger_for(k: int) -> bool:
            """Whether a coreset drawn for k would hold no more rows than the first."""
            return len(rows) <= SLACK * size or self._sample_size(k, rows.width) == size

        def scorer_for(k: int) -> Scorer:
            """A scorer whose coreset has enough rows for k centres."""
            enough = size >= _ROUGH_ROWS_A_CENTRE * k or no_larger_for(k)
            return (search if enough else draw(bounds[:k])).scorer

        end = checkpointed(workspace, "range", lambda: range_end(scorer_for, bounds[-1], len(rows)))
        search.ks = bounds[:end]
        return search if no_larger_for(end) else draw(search.ks)

    def _draw_sample(self, rows: Rows, k: int, workspace: Workspace) -> Coreset:
        """Draw the coreset for k centres, or load it from its checkpoint."""
        size = self._sample_size(k, rows.width)
        x, w = checkpointed(workspace, f"coreset-{k}", lambda: coreset(rows, k, size, self.seed_))
        return Coreset(np.require(x, np.float32, ["C", "W"]), np.require(w, np.float64, ["C", "W"]))

    def _choose(
        self, rows: Rows, search: KSearch, propose: Proposer, workspace: Workspace
    ) -> Array:
        """Choose k: score the centres that `propose` gives for each k, and return the best.

        The scores go to `k_scores_`, and any warning about the choice to `notices_`.
        """
        first = first_tries(search.ks, given=self._given_k is not None)
        bounds = self._allowed_ks(len(rows))
        centres, self.k_scores_, notices = checkpointed(
            workspace, "chosen", lambda: choose(rows, search.scorer, propose, first, bounds)
        )
        self.notices_ += notices
        return as_centres(centres)

    def _keep_centres(self, centres: Array, least: int, units: str = "distinct rows") -> None:
        """Set the model's centres and `n_clusters_`, with a notice if under `least`."""
        self.centres_ = centres
        self.n_clusters_ = len(centres)
        self.cluster_centers_ = self._in_callers_terms(centres)
        if len(centres) < least:
            self.notices_.append(
                f"Only {len(centres)} of the {least} clusters asked for could be filled: "
                f"there are too few {units}."
            )

    def _coreset_cost(self, n_rows: int, width: int, *, vectors: int, row_bytes: int) -> Cost:
        """The memory and disk to choose k on a coreset and then pass over all rows.

        A task of such a pass returns `vectors` float64 rows. A row's outputs take `row_bytes`.
        """
        ks = self._allowed_ks(n_rows)
        k = ks[-1]
        block_rows = rows_per_block(width)
        n_tasks = len(block_groups(-(-n_rows // block_rows)))
        n_candidates = 0  # centres that one pass scores together, to choose k
        if len(ks) > 1:
            n_candidates = max(sum(first_tries(ks, given=self._given_k is not None)), BETWEEN * k)

        sample = min(SLACK * self._sample_size(k, width), n_rows) * (4 * width + 32)
        block = min(block_rows, n_rows) * (4 * width + 64 + row_bytes)
        sums = vectors * (8 * width + 8)
        candidates = 2 * 4 * width * n_candidates
        result = max(sums, 5 * 8 * n_candidates)  # a candidate is scored by five sums
        covariance = 40 * min(width, n_rows) ** 2
        return Cost(
            task=COMPILER_BYTES + 4 * block + 5 * sample + 20 * sums + 1024 * k + candidates,
            driver=COMPILER_BYTES + 10 * sample + (n_tasks + 40) * result + candidates + covariance,
            disk=3 * sample + 4 * sums + n_rows * row_bytes,  # a range that grows draws again
        )

    def scores(self) -> dict[str, Any]:
        """The scores of each k that was tried, as `by_k`; nothing if k was not chosen."""
        return {"by_k": self.k_scores_} if self.k_scores_ else {}

    def charts(self) -> list[Chart]:
        """A plot of the silhouette of each k against that of noise, if k was chosen."""
        if not self.k_scores_:
            return []
        return [
            Chart(
                "lines",
                "Scores by number of clusters",
                "The best k is where the rows' silhouette stands highest above that of uniform "
                "noise with the same spread. More clusters must earn their number, and a k that "
                "leaves nearly all rows in one cluster counts for less.",
                "clusters",
                "silhouette by centres",
                [float(k) for k in self.k_scores_["k"]],
                {"rows": self.k_scores_["silhouette"], "noise": self.k_scores_["baseline"]},
                [float(self.n_clusters_)],
            )
        ]


def convergence_chart(caption: str, y_label: str, *stages: list[float]) -> Chart:
    """A chart of an objective by step, with a mark where each of the later `stages` begins."""
    curve = [float(value) for stage in stages for value in stage]
    marks = np.cumsum([len(stage) for stage in stages if stage], dtype=float)[:-1].tolist()
    steps = [float(step) for step in range(len(curve))]
    return Chart("lines", "Convergence", caption, "step", y_label, steps, {y_label: curve}, marks)


def distances_to(block: Block, centres: Array) -> dict[str, Array]:
    """The Euclidean distance from each row of a block to every centre, as `distances`."""
    return {"distances": np.sqrt(squared_distances(block.x, centres))}


def label_by_nearest(block: Block, centres: Array) -> dict[str, Array]:
    """For each row of a block, its nearest centre as `labels` and the `distance` to it."""
    labels, squared = find_nearest(block.x, centres)
    return {"labels": labels, "distance": np.sqrt(squared)}

"""Whether a sample's clusters are natural groups, and good k-means segments if they are not."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.centres.colony import search
from swarmcluster.clustering.centres.coreset import Coreset
from swarmcluster.clustering.centres.means import means_by_label, safe_divide
from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream
from swarmcluster.clustering.kernels.distances import nearest, squared_distances
from swarmcluster.clustering.kernels.jit import Array

_COMPARED_ROWS = 1500  # all their pairs; this fixes a mean silhouette to 0.005
_SEGMENTED_ROWS = 5000
_PATIENCE = 5
_NEIGHBOURS = 5
_ALONG, _SMOOTHING = np.linspace(0, 1, 21), 0.1  # in units of the distance between two centres


class Segmentation(NamedTuple):
    """A k-means partition of a sample, with its clusters' shares and its silhouette."""

    centres: Array
    labels: Array
    shares: Array
    silhouette: float


class Separation:
    """Measures how well any labelling, from 0 up, separates a weighted sample."""

    def __init__(self, x: Array, w: Array, seed: int) -> None:
        """Take rows x with weights w, and draw the few whose pairs are all compared."""
        self.x = x
        self.w = w
        self._seed = seed
        self._order = block_rng(seed, Stream.SEPARATION_SAMPLE).permutation(len(x))
        self._few = self._order[:_COMPARED_ROWS]

    @cached_property
    def _distances(self) -> Array:
        """The matrix of distances between all of the few compared rows."""
        distances = np.sqrt(squared_distances(self.x[self._few], self.x[self._few]))
        np.fill_diagonal(distances, 0)
        return np.asarray(distances, np.float64)  # or every silhouette would convert them

    def shares(self, labels: Array) -> Array:
        """Each cluster's share of the weight, largest first."""
        return np.asarray(np.sort(np.bincount(labels, self.w))[::-1] / self.w.sum())

    def explained(self, labels: Array) -> float:
        """The share of the variance that lies between the clusters."""
        means, mass = means_by_label(self.x, self.w, labels, int(labels.max()) + 1)
        mean = np.average(means, 0, mass)
        total = self.w @ np.square(self.x - mean).sum(axis=1)
        return float(mass @ np.square(means - mean).sum(axis=1) / (total or 1))

    def silhouette(self, labels: Array) -> float:
        """The weighted mean silhouette of a labelling on the compared rows; 0 for one cluster."""
        labels = np.unique(labels[self._few], return_inverse=True)[1]
        w = self.w[self._few]
        if not labels.any():
            return 0.0
        members = w[:, None] * (labels[:, None] == np.arange(labels.max() + 1))
        sums = self._distances @ members
        mass = members.sum(axis=0)
        own = (np.arange(len(w)), labels)
        others = mass[labels] - np.minimum(w, 1)
        a = safe_divide(sums[own], others)
        sums[own] = np.inf
        b = (sums / mass).min(axis=1)
        return float(np.average(safe_divide(b - a, np.maximum(a, b)) * (others > 0), weights=w))

    def crossing(self, labels: Array) -> float:
        """The share of rows' nearest neighbours that are in another cluster.

        Only the rows outside the largest cluster count.
        """
        labels = labels[self._few]
        last = min(_NEIGHBOURS, len(self._few) - 1)
        outside = labels != np.bincount(labels).argmax()
        near = np.argpartition(self._distances[outside], last, axis=1)[:, : last + 1]
        return float(np.mean(labels[near] != labels[outside, None])) if outside.any() else 1.0

    def highest_pass(self, cut: Segmentation, columns: Array) -> float:
        """How dense the densest border of a cut is in some columns, as a share of its sides.

        Two bordering clusters are projected on the line through their centres. The least density
        between them is compared with the lower of the two peaks. Without a valley it is near 1.
        """
        x, centres = self.x[:, columns], cut.centres[:, columns]
        two_nearest = np.argsort(squared_distances(self.x, cut.centres), axis=1)[:, :2]
        highest = 0.0
        for a, b in np.unique(np.sort(two_nearest, axis=1), axis=0):
            own = (cut.labels == a) | (cut.labels == b)
            line = centres[b] - centres[a]
            along = (x[own] - centres[a]) @ line / (line @ line or 1)
            near = np.exp(-0.5 * np.square((along[:, None] - _ALONG) / _SMOOTHING))
            density = self.w[own] @ near + self.w.mean()  # one row more, or a few make a peak
            quarter = len(_ALONG) // 4
            low = quarter + int(density[quarter:-quarter].argmin())
            highest = max(
                highest, density[low] / min(density[: low + 1].max(), density[low:].max())
            )
        return highest

    def in_columns(self, columns: Array) -> "Separation":
        """The sample with only the columns that a mask marks."""
        return Separation(self.x.compress(columns, axis=1), self.w, self._seed)

    def shuffled(self, groups: Array) -> "Separation":
        """The sample with each group of columns in an order of its own, so that none are related.

        `groups` (d,) has the same number for columns that go together, such as a category's levels.
        """
        rng = block_rng(self._seed, Stream.SHUFFLED_COLUMNS)
        x = self.x.copy()
        for group in dict.fromkeys(groups.tolist()):
            x[:, groups == group] = x[:, groups == group][rng.permutation(len(x))]
        return Separation(x, self.w, self._seed)

    def segmentations(self, ks: list[int]) -> list[Segmentation]:
        """Run k-means for each k by a short colony search, and score each result.

        One may have fewer clusters, for lack of rows.
        """
        some = self._order[:_SEGMENTED_ROWS]
        colonies = search(
            Coreset(self.x[some], self.w[some]), ks, self._seed, shards=1, patience=_PATIENCE
        )
        found = [(one.best.centres, nearest(self.x, one.best.centres)[0]) for one in colonies]
        return [
            Segmentation(c, labels, self.shares(labels), self.silhouette(labels))
            for c, labels in found
        ]

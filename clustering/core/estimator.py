"""The base of all estimators: scikit-learn's interface on one side, the stages' on the other."""

import copy
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import silhouette_samples
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from swarmcluster.clustering.core import sphere
from swarmcluster.clustering.core.descriptions import BroaderCluster, Chart, Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.fit_warnings import warn_of, warn_of_scales
from swarmcluster.clustering.core.inputs import (
    METRICS,
    NOISE,
    SET_ASIDE,
    as_rows,
    is_lazy,
    prepare,
    to_caller,
    unit_of_angles,
)
from swarmcluster.clustering.core.levels import COARSE, FINE, distinct_levels
from swarmcluster.clustering.core.passes import map_blocks, sample_rows
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Columns, Readable, Rows
from swarmcluster.clustering.core.tasks import one_blas_thread
from swarmcluster.clustering.core.workspace import MemoryWorkspace, Workspace
from swarmcluster.clustering.kernels.jit import Array

_SCORED_ROWS = 4000  # all their pairs are measured


class Model:
    """What a run stores of a fitted estimator: exactly the fields that are annotated here.

    Each method declares its own in a subclass, and inherits from that. A field holds a *nested
    value*, as `Workspace` defines it. Changing a field changes the stored format.
    """

    n_clusters_: int
    offset_: Array  # prepared rows are the caller's less this
    seed_: int
    notices_: list[str]  # what the user should know about this fit


class Clusterer(Model, ClusterMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base class of all clustering methods.

    A method works on prepared `Rows`: finite float32, of unit length under cosine. Under haversine
    they are points on a sphere, which the method treats as Euclidean.

    Labelling gives `Columns` with these names, of which `fit` makes attributes such as `labels_`:

    - `labels`: int32 (n,), from 0 to `n_clusters_` − 1, or −1 for noise;
    - `distance`: float32 (n,), to the nearest thing that the model knows, such as a centre;
    - `member_of` and `membership`, if clusters overlap: int32 and float32 (n, m), the strongest
      first, padded with −1 and 0;
    - `cluster_coarse` and `cluster_fine`, if the model has `level_parents`: int32 (n,), counted
      from 0, and −1 for noise. Each fine cluster lies in one cluster, and each of those in one
      coarse cluster. Either level may equal `labels`. `fit` makes the one attribute `levels_`;
    - any others of the method's own, with one value a row.
    """

    model_type: ClassVar[type[Model]] = Model
    accepts_sparse: ClassVar[bool] = False
    has_graph: ClassVar[bool] = False  # it implements `build_graph`
    can_recut: ClassVar[bool] = False  # it implements `recut`
    can_warm_start: ClassVar[bool] = False  # it implements `start_from`
    keeps_clusters: ClassVar[bool] = False  # it implements `keep_clusters`
    # The parameters that suit a purpose: "segments" of records, or rows that come from "words".
    parameters_for: ClassVar[dict[str, dict[str, Any]]] = {}
    start_parameters: ClassVar[tuple[str, ...]] = ()  # those that give a start, and so fix k
    # What a row that was set aside has in an output; zero in any output not named here.
    output_fills: ClassVar[dict[str, int]] = {
        "labels": SET_ASIDE,
        COARSE: SET_ASIDE,
        FINE: SET_ASIDE,
        "member_of": NOISE,
    }

    metric: str
    random_state: Any
    _angle_unit = sphere.DEGREES  # as in every stored run; `fit` also takes radians

    # What a method implements.

    @abstractmethod
    def _check_params(self) -> None:
        """Raise DataError if one of the method's own parameters is invalid."""

    @abstractmethod
    def _fit(self, rows: Rows, workspace: Workspace) -> None:
        """Fit prepared rows: set each model field but `offset_`, `seed_` and `notices_`."""

    @abstractmethod
    def label_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """Compute each row's label and other outputs, and write them to the workspace."""

    @abstractmethod
    def cost(self, n_rows: int, width: int) -> Cost:
        """Estimate the memory and disk needed to fit and label data of this shape.

        Raises DataError if the method, with its parameters, cannot take so many rows, or so few.
        """

    def build_graph(self, rows: Rows, workspace: Workspace) -> None:
        """Build the neighbour graph ahead of the fit, if the method has one.

        It is saved as checkpoints in the workspace, where the fit then finds it.
        """

    def label_fitted_rows(self, rows: Rows, workspace: Workspace) -> Columns:
        """`label_rows` for the rows of the fit, whose outputs a method may already know."""
        return self.label_rows(rows, workspace)

    def recut(self, n_clusters: int, workspace: Workspace) -> None:
        """Change the fitted model to another number of clusters, without the data."""
        raise DataError(f"{type(self).__name__} keeps no hierarchy to cut again. Fit it anew.")

    def level_parents(self) -> tuple[Array, Array] | None:
        """The coarse label of each label, and the label of each fine label; None without levels."""
        return None

    def start_from(self, centres: Array) -> None:
        """Make the next fit start from an earlier fit's centres, if the method can.

        They are in the coordinates of the input. By default they are ignored.
        """

    def keep_clusters(
        self, rows: Rows, earlier: list[Readable], kept: Array, workspace: Workspace
    ) -> None:
        """Adjust the fitted model so that an earlier run's clusters stay, where it can.

        `earlier` has each row's earlier label, by block, and the mask `kept` says which of those
        clusters should stay. By default nothing changes.
        """

    @property
    def most_refit_rows(self) -> float:
        """The most rows to refit when stability is measured; finite for a slow variant."""
        return np.inf

    @property
    def output_bytes(self) -> int:
        """The most bytes of one row's outputs: four numbers, any levels, and two a membership."""
        n_levels = 2 if self.can_recut else 0
        return 4 * (4 + n_levels + 2 * int(getattr(self, "max_memberships", 0)))

    def scores(self) -> dict[str, Any]:
        """The figures that the method reports about its fit, by name, in types that JSON holds."""
        return {}

    def warning_notices(self) -> list[str]:
        """The notices that suggest a poor fit, and so are also issued as warnings."""
        return self.notices_

    def summary_lines(self) -> dict[str, str]:
        """Extra lines that the method adds to a run's summary, by heading."""
        return {}

    def broader_clusters(self) -> list[BroaderCluster]:
        """The clusters above the present ones, bottom-up, if the method knows any."""
        return []

    def charts(self) -> list[Chart]:
        """The plots that the method adds to a run's report."""
        return []

    # What the stages call.

    def check_params(self) -> None:
        """Raise DataError if a parameter, common or the method's own, is invalid."""
        check_choice("metric", self.metric, METRICS)
        if isinstance(self.random_state, str | float | numbers.Integral):
            check_number("random_state", self.random_state, 0, 2**32 - 1, whole=True)
        self._check_params()

    def begin(self, rows: Rows, offset: Array) -> None:
        """Start a fit: check the parameters and size, clear any earlier fit, set the seed."""
        self.check_params()
        self.cost(len(rows), rows.width)
        for name in [*get_type_hints(self.model_type), *self.__dict__.pop("_row_attributes", ())]:
            self.__dict__.pop(name, None)
        self.offset_ = offset
        self.notices_ = []
        self.seed_ = int(check_random_state(self.random_state).randint(2**31))

    def fit_rows(self, rows: Rows, workspace: Workspace, offset: Array) -> None:
        """Fit the model to prepared rows, from which `offset` has been subtracted."""
        self.begin(rows, offset)
        with one_blas_thread:
            self._fit(rows, workspace)

    def get_model(self) -> dict[str, Any]:
        """The fitted state to store: the fields that `model_type` declares, by name."""
        return {name: getattr(self, name) for name in get_type_hints(self.model_type)}

    def set_model(self, model: dict[str, Any]) -> Self:
        """Restore the fitted state from what `get_model` returned."""
        self.__dict__.update({name: model[name] for name in get_type_hints(self.model_type)})
        self.n_features_in_ = 2 if self.metric == "haversine" else len(self.offset_)
        return self

    # What scikit-learn's users call.

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, angle_unit: str | None = None
    ) -> Self:
        """Cluster the rows of X, and set `labels_` and the other fitted attributes.

        `levels_`, of shape (n_samples, 1 to 3), has each row's cluster at nested levels, from
        coarse to fine. One column is `labels_`, and it is the only one without a hierarchy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A NumPy, pandas, Dask or Zarr array of finite numbers. It is not rescaled.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights. A weight of 3 counts as three copies.
        angle_unit : {"degrees", "radians"} or None, default=None
            The unit of X under "haversine". None is degrees, and refuses X that could be radians.

        Returns
        -------
        self : object
            The fitted estimator.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(n_clusters=1).fit([[0], [4]], sample_weight=[3, 1])
        >>> model.cluster_centers_.tolist()
        [[1.0]]
        """
        self.check_params()
        given = self._prepare(X, sample_weight, fitting=True, unit=angle_unit)
        workspace = MemoryWorkspace()
        self.fit_rows(given.rows, workspace, given.offset)
        outputs = self._for_caller(self.label_fitted_rows(given.rows, workspace), given, is_lazy(X))
        outputs["levels"] = distinct_levels(outputs, self.level_parents())
        outputs = {name: values for name, values in outputs.items() if name not in (COARSE, FINE)}
        self._row_attributes = [f"{name}_" for name in outputs]
        for name, values in outputs.items():
            setattr(self, f"{name}_", values)
        if self.metric == "euclidean":
            warn_of_scales(given.rows)
        warn_of(self.warning_notices())
        return self

    def predict(self, X: Any) -> Any:
        """Assign rows to the fitted clusters. Rows of the fit get the labels that they had.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the same columns as in the fit.

        Returns
        -------
        labels : ndarray or Dask array of shape (n_samples,)
            Each row's cluster; −1 for noise, and −2 for a zero row under cosine.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.predict([[3], [9]]).tolist()
        [0, 1]
        """
        return self.predict_outputs(X)["labels"]

    def predict_outputs(self, X: Any) -> dict[str, Any]:
        """Give everything that the method says about each row, by name.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the same columns as in the fit.

        Returns
        -------
        outputs : dict of ndarray or of Dask array
            `labels`, `distance` and the method's own outputs, such as `membership`. A method with
            a hierarchy adds `cluster_coarse` and `cluster_fine`.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> outputs = model.predict_outputs([[3], [10]])
        >>> outputs["labels"].tolist(), outputs["distance"].tolist()
        ([0, 1], [2.0, 1.0])
        """
        given = self._prepare(X, None, fitting=False)
        return self._for_caller(self.label_rows(given.rows, MemoryWorkspace()), given, is_lazy(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean silhouette of the clusters that `predict` gives up to 4,000 rows of X.

        Unlike an error, it does not improve with every further cluster, so it can choose k.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the same columns as in the fit.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights. A weight of 3 counts as three copies.

        Returns
        -------
        silhouette : float
            From −1 to 1, the higher the better; 0 for only one cluster. Noise is left out.

        Examples
        --------
        >>> from swarmcluster import BeeKMeans
        >>> model = BeeKMeans(n_clusters=2).fit([[0], [2], [10], [12]])
        >>> round(model.score([[0], [2], [10], [12]]), 2)
        0.8
        """
        rows = self._prepare(X, sample_weight, fitting=False).rows
        x, w = sample_rows(rows, _SCORED_ROWS, 0)
        pieces = self.label_rows(as_rows(x), MemoryWorkspace())["labels"]
        labels = np.concatenate([piece[:] for piece in pieces])
        counted = np.flatnonzero((labels >= 0) & (w > 0))
        if not 1 < len(np.unique(labels[counted])) < len(counted):
            return 0.0
        metric = "cosine" if self.metric == "cosine" else "euclidean"
        scores = silhouette_samples(x[counted], labels[counted], metric=metric)
        return float(np.average(scores, weights=w[counted]))

    @staticmethod
    def labelling_bytes(n_rows: int, width: int) -> int:
        """The extra memory that a task needs to label new rows, beyond a block and `cost`."""
        return 0

    def _by_block(self, x: Any, function: Callable[..., dict[str, Array]], *arguments: Any) -> Any:
        """Apply `function` to each block of the user's array x, and join the results.

        The function returns one array. Rows that were set aside get NaN.
        """
        given = self._prepare(x, None, fitting=False)
        (pieces,) = map_blocks(
            "measuring rows", given.rows, MemoryWorkspace(), "", function, *arguments
        ).values()
        return to_caller(pieces, given, np.nan, lazy=is_lazy(x))

    def with_n_clusters(self, n_clusters: int) -> Self:
        """Copy the fitted estimator, with its hierarchy cut into another number of clusters.

        It needs no data. `AntClustering`, `ChainSOM` and `OverlapClustering` have a hierarchy;
        the others raise ValueError.

        Parameters
        ----------
        n_clusters : int
            The new number of clusters.

        Returns
        -------
        estimator : object
            The copy. It has no `labels_` or `levels_`; its `predict` gives the labels.

        Examples
        --------
        >>> from sklearn.datasets import make_blobs
        >>> from swarmcluster import AntClustering
        >>> X, _ = make_blobs(300, centers=[[9, 0], [0, 9], [-9, -9]], random_state=0)
        >>> coarser = AntClustering().fit(X).with_n_clusters(2)
        >>> sorted(set(coarser.predict(X).tolist()))
        [0, 1]
        """
        check_is_fitted(self, "n_clusters_")
        other = copy.copy(self)
        for name in other.__dict__.pop("_row_attributes", ()):
            delattr(other, name)
        other.recut(n_clusters, MemoryWorkspace())
        return other

    def _prepare(self, x: Any, weights: Any, *, fitting: bool, unit: str | None = None) -> Prepared:
        """Validate the user's array and weights, and convert them to prepared rows."""
        if not fitting:
            check_is_fitted(self, "n_clusters_")
        if hasattr(x, "map_partitions"):  # scikit-learn checks the column names of pandas' frames
            x = x.compute()
        x = validate_data(
            self,
            x,
            reset=fitting,
            skip_check_array=is_lazy(x),  # and with it the three options below
            accept_sparse="csr" if self.accepts_sparse else False,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
        )
        if fitting:
            self._angle_unit = unit_of_angles(x, self.metric, unit)
        return prepare(x, weights, self.metric, None if fitting else self.offset_, self._angle_unit)

    def _in_callers_terms(self, points: Array) -> Array:
        """Convert prepared points, such as centres, back to the coordinates of the input."""
        moved = points + self.offset_.astype(np.float64)
        return sphere.to_places(moved, self._angle_unit) if self.metric == "haversine" else moved

    def _for_caller(self, outputs: Columns, given: Prepared, lazy: bool) -> dict[str, Any]:
        """Join each output's blocks into one NumPy or Dask array over all input rows."""
        return {
            name: to_caller(pieces, given, self.output_fills.get(name, 0), lazy=lazy)
            for name, pieces in outputs.items()
        }

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn whether the method takes sparse input."""
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.accepts_sparse
        return tags


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise DataError unless a parameter is one of its choices."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise DataError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float, high: float = np.inf, *, whole: bool = False
) -> None:
    """Raise DataError unless a parameter is a number from `low` to `high`."""
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= float(value) <= high:
        limits = f"at least {low}" if high == np.inf else f"from {low} to {high}"
        noun = "whole number" if whole else "number"
        raise DataError(f"{name} must be a {noun} {limits}, not {value!r}.")


def check_enough_rows(n_clusters: int, n_rows: int, kind: str = "rows") -> None:
    """Raise DataError if there are more clusters than rows; `kind` is what to call those."""
    if n_clusters > n_rows:
        raise DataError(
            f"{n_clusters} clusters were asked for, but the number of {kind} is {n_rows} "
            f"(n_samples={n_rows}). Ask for fewer."
        )

"""All that a run stores beside its table and its rows' outputs: format version 3.

A change here, or to a method's `Model`, changes the format. It then needs a step in
`storage/store/migrations`.
"""

from __future__ import annotations

from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NotRequired,
    TypedDict,
    final,
)

from swarmcluster.flows.record.origin import Origin
from swarmcluster.storage.store.arrays import Array, StoredArray

if TYPE_CHECKING:  # opening a run must not wait for numba and scikit-learn
    from swarmcluster.clustering.core.workspace import Piece
    from swarmcluster.clustering.metrics.drift import Distributions
    from swarmcluster.clustering.text.tfidf import Vocabulary

Finding = Literal["groups", "cuts", "arbitrary cuts", "topics"]
Change = Literal[
    "gaps", "new values", "zeroed", "zeros", "constant", "rescaled", "swapped", "higher", "lower",
    "spread", "mix", "terms", "moved",
]  # fmt: skip

# Hennig's bands for a cluster's stability.
DOUBTFUL = 0.6
STABLE = 0.75


class Record(TypedDict):
    """How a run was made. It is the generation's own attributes."""

    key: str  # a hash of all that the result depends on
    kind: str  # the verb that made it; a refit is a "fit"
    fitted_rows: bool  # whether its rows are the ones that its model was fitted to
    settings: dict[str, Any]  # a `Job`'s
    fingerprint: str  # of the input
    versions: dict[str, str]
    created: str
    stages: dict[str, float]  # the seconds of each finished stage
    origin: NotRequired[Origin]  # in a prediction, unless it holds its model


class StoredObject(TypedDict):
    """An encoder or a step: its key in `KINDS` or `STEPS`, and the fields of its dataclass."""

    name: str
    fields: dict[str, Any]


class StoredTransform(TypedDict):
    """What turns a table into the rows that the model knows: a `Transform` as plain values."""

    layout: dict[str, Any]  # the columns that it needs: a `Layout` as JSON
    encoders: list[StoredObject]
    weights: dict[str, float]  # of the columns that are no measurements
    codes: dict[str, list[float]]  # the numbers that stand for a missing value, by column
    met_codes: dict[str, list[float]]  # those of them that a fit has met in that column
    metric: str
    filling: dict[str, Any] | None  # the fields of a `Filling`
    steps: list[StoredObject]
    offset: Array
    keywords: Vocabulary | None


class PreparationSummary(TypedDict):
    """The columns that were used and left out, and what was done to them."""

    columns: list[str]
    left_out: dict[str, str]  # with the reason for each
    scaling: str
    steps: list[str]


class Preparation(TypedDict):
    """What the transform did to this run's table, in words."""

    summary: PreparationSummary
    notices: list[str]
    kept: bool  # whether the transform is the previous run's


class Shapes(TypedDict):
    """Some clusters' numbers, means, root mean square radii and counts of rows."""

    numbers: Array
    centres: Array
    spreads: Array
    sizes: Array


class Choice(TypedDict):
    """The method that is fitted, and why."""

    method: str
    k: int | tuple[int, int] | None  # as the estimator gets it
    parameters: dict[str, Any]  # those that `auto` set; the job's own come on top
    finding: Finding | None  # what `auto` took the clusters to be
    reason: str  # empty if the user chose
    # The previous run's unedited clusters that have not changed, as they were when they last did.
    settled: Shapes | None


class StoredModel(TypedDict):
    """An estimator. All its parameters are kept, so that a later default cannot change it."""

    parameters: dict[str, Any]
    fields: dict[str, Any]  # those that the method's `Model` declares


@final
class Merge(TypedDict):
    """An edit that joins clusters."""

    merged: list[int]  # rising; all get the first number


@final
class Split(TypedDict):
    """An edit that divides a cluster by a model of its own."""

    cluster: int
    method: str
    model: StoredModel  # fitted to the cluster's prepared rows
    numbers: Array  # for each of its labels


def numbers_of(edit: Merge | Split) -> dict[str, list[int]]:
    """The cluster numbers that an edit went `from` and `to`."""
    if "merged" in edit:
        return {"from": list(edit["merged"]), "to": edit["merged"][:1]}
    return {"from": [edit["cluster"]], "to": sorted(edit["numbers"].tolist())}


class Edits(TypedDict):
    """What turns the model's clusters into the run's."""

    unedited: Shapes  # by the model's labels
    steps: list[Merge | Split]


class Sighting(TypedDict):
    """Where a run's unedited clusters lay, in the last run that had those that are now absent."""

    transform: StoredTransform | None  # that run's; None if this run has kept it
    numbers: Array
    points: Array  # each one's mean, and then its radius
    reaches: Array  # how far from its point a cluster is still the same
    is_absent: Array


class Absent(TypedDict):
    """The clusters that earlier runs of a chain had, and that may come back."""

    sightings: list[Sighting]  # the latest first
    names: dict[str, str]  # by cluster number


class Space(TypedDict):
    """The part of a transform that is needed to show results."""

    metric: str
    places: list[list[str]]
    offset: Array


class ModelSummary(TypedDict):
    """What results need of the transform, the model and the edits, without any training row."""

    space: Space
    numbers: Array  # for each of the model's labels
    edits: list[dict[str, list[int]]]  # the numbers that each step went `from` and `to`


class FitCost(TypedDict):
    """The `Cost` of the fit. Applying the model needs no more."""

    task: int
    driver: int
    disk: int


class Levels(TypedDict):
    """The table of a run's fine clusters, sorted by cluster and fine label.

    An entry stands for the rows of one cluster that have one of the model's fine labels.
    """

    clusters: Array  # the cluster's number
    fine_labels: Array
    numbers: dict[str, Array]  # the entry's stable number in each level, by the output's name


class Family(TypedDict):
    """A coarse cluster as results show it, as JSON. It is made when it is asked for."""

    title: str
    rows: int
    clusters: list[int]  # the numbers of those that have rows, largest first


class Numbering(TypedDict):
    """How labels appear in the run. They are the model's, or what any `edits` make of them."""

    numbers: Array  # the stable number for each label
    next_number: int  # the first that neither this run nor an earlier one has used
    levels: Levels | None
    next_level_numbers: dict[str, int]  # like `next_number`, by the output's name
    names: dict[str, str]  # by cluster number, those that the user has given
    far_distance: float  # in a refit, a row further than this from the model counts for no cluster
    notices: list[str]


class Metrics(TypedDict):
    """A run's counts and measures, as JSON. A figure is None where it is undefined.

    Those that need `--truth` are absent without it.
    """

    n_rows: int
    n_clusters: int
    noise: int
    set_aside: int
    sizes: dict[str, int]  # by cluster number
    method: dict[str, Any]  # the estimator's `scores()`
    silhouette: float | None
    davies_bouldin: float | None
    dunn: float | None
    spread: float | None
    f_measure: NotRequired[float]
    ari: NotRequired[float]
    nmi: NotRequired[float]
    bcubed_precision: NotRequired[float]
    bcubed_recall: NotRequired[float]
    bcubed_f: NotRequired[float]


class Notation(TypedDict, total=False):
    """How the values of a column are written for a reader, if they are no plain numbers."""

    before: str  # a currency
    after: str  # a unit, with any space before it
    labels: list[str]  # the names of the whole values from `first` on
    first: int
    period: float  # of a circle, whose profile is stored as a cosine and a sine
    is_clock: bool  # whether the values are hours of the day


class Profiles(TypedDict):
    """Each cluster in the input's units. Arrays are (clusters, columns)."""

    columns: list[str]
    features: list[tuple[str, str, int]]  # each input column's name, kind and count of `columns`
    means: Array
    sds: Array
    medians: Array | None
    notations: NotRequired[dict[str, Notation]]  # of the input columns that are no plain numbers


class Described(Profiles):
    """The profiles of the columns that were not clustered, from all their known values."""

    known: Array  # (clusters, features): the weight of the rows that have a value


class Amounts(TypedDict):
    """Each cluster's share of the columns that add up, such as spend. Noise has the rest."""

    columns: list[str]
    shares: Array  # (clusters, columns)
    weight_shares: Array  # its share of the rows, by weight


class CommonestClasses(TypedDict):
    """For each cluster, the class of `--truth` that it has most of."""

    names: list[str]
    shares: Array


class MapSample(TypedDict):
    """The rows that the report's map shows."""

    points: Array
    labels: Array
    plain: bool  # whether the points are the user's own one or two columns; a longitude is first


class Scores(TypedDict):
    """All that the score stage finds. Arrays are indexed by label."""

    metrics: Metrics
    numbers: Array
    sizes: Array
    weights: Array | None
    members: Array | None  # rows that belong to a cluster at all, where clusters overlap
    centres: Array
    spreads: Array
    silhouettes: Array
    nearest: Array  # the cluster with the nearest centre
    typical: Array  # (clusters, 3) positions in the table, padded with −1
    profiles: Profiles | None
    filled: Array | None  # like the profiles' means: the share of weight whose value was filled in
    described: Described | None
    amounts: Amounts | None
    files: Array | None  # (clusters + 1, files) counts of rows; the last are of noise
    classes: CommonestClasses | None
    map: MapSample


class TypicalDocument(TypedDict):
    """The opening of a document near its cluster's centre."""

    row: int
    id: str
    text: str


class Topic(TypedDict):
    """What one cluster of documents is about."""

    cluster: int
    size: int
    members: int
    keywords: list[str]
    typical: list[TypicalDocument]
    parents: list[int]  # places in the tree


class BroaderTopic(TypedDict):
    """A node of the tree above the clusters of documents."""

    node: int  # its place in the tree
    children: list[dict[str, int]]  # each is {"cluster": number} or {"node": place}
    clusters: list[int]
    similarity: float
    size: int
    keywords: list[str]
    parents: list[int]


class Topics(TypedDict):
    """The keywords and typical documents of all clusters, and the tree above, as JSON."""

    topics: list[Topic]
    tree: list[BroaderTopic]  # bottom-up
    families: dict[str, list[str]]  # the keywords of each coarse cluster, by its number


class ColumnSummaries(TypedDict):
    """How the columns of a sample of rows are distributed."""

    series: Distributions
    terms: dict[str, int]  # how many rows have each of the commonest words or sparse columns


class Baseline(TypedDict):
    """What later tables are compared with, to find the columns that have drifted."""

    rows: ColumnSummaries
    first: ColumnSummaries | None  # of the rows that a kept transform was fitted to


class ColumnDrift(TypedDict):
    """What has happened to a column, and the pair of shares that shows it."""

    column: str
    form: str
    notation: Notation
    change: Change
    size: float  # Cohen's h
    before: float
    now: float
    value: float | None  # that the shares lie beyond, or that every row has
    label: str | None  # the level, the term, the other column, or the side of the value
    factor: float | None
    dimensions: list[int] | None  # of a vector: how many have moved, of how many, and which most


class Drift(TypedDict):
    """A cluster that has moved since the previous run."""

    cluster: int
    shift: float  # of its mean, as a share of its previous radius
    columns: list[str]  # that have drifted within it, the most changed first


Transition = TypedDict("Transition", {"from": int, "to": int, "count": int})


class IdChanges(TypedDict):
    """How many IDs two runs share, and how many changed their cluster."""

    shared: int
    moved: int
    added: int
    dropped: int
    moves: list[Transition]  # the largest


class Changes(TypedDict):
    """The differences from the previous run, by cluster number, as JSON."""

    previous: str
    appeared: list[int]
    vanished: list[int]
    drifted: list[Drift]
    columns: list[ColumnDrift]  # that have drifted in the table as a whole
    ids: IdChanges | None
    notices: list[str]


class Monitoring(TypedDict):
    """How a prediction's rows differ from those of its model's run."""

    model: str
    numbers: Array  # of the clusters, then −1 and −2
    before: Array  # each one's share of the rows
    now: Array
    changed: Array  # whether the difference is beyond chance, and matters
    drifted: list[ColumnDrift]
    ids: IdChanges | None


# What stages leave for later stages. It is deleted when the run is published.


class PreparedBlocks(TypedDict):
    """A transform's result, for each block of a table."""

    x: list[Piece | None] | None  # None as a whole if the table's own features will do
    set_aside: list[Piece | None]  # positions within the block
    filled: list[Piece | None]  # likewise


class Labelled(TypedDict):
    """What the model says about the prepared rows."""

    outputs: dict[str, list[Piece]]
    n_clusters: int
    level_parents: list[Array] | None
    notices: list[str]


class Numbered(TypedDict):
    """The same after all edits, with the part of the `Numbering` that is known by then."""

    outputs: dict[str, list[Piece]]
    numbers: Array
    next_number: int
    levels: Levels | None
    next_level_numbers: dict[str, int]
    names: dict[str, str]
    notices: list[str]


class PreviousLabels(TypedDict):
    """This run's rows as the previous run prepares and labels them."""

    table: str  # its path within the generation
    prepared: PreparedBlocks
    labels: list[Piece]  # of its model, without edits; −1 for a far row
    fine: list[Piece] | None  # the numbers of its fine clusters, with edits; −1 for a far row
    parts: list[list[Piece] | None]  # for each of its edits, what `Editing.apply` gives


class SharedIds(TypedDict):
    """The join of two runs by ID."""

    pairs: Any  # `count_pairs` of the two models' labels
    dropped: int
    added: int
    previous_clusters: StoredArray  # for each row of the table

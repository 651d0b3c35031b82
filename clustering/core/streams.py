"""The names of all random streams."""

from enum import IntEnum


class Stream(IntEnum):
    """What some random numbers are for: the first key of `block_rng`.

    Streams of one seed are independent if their keys differ. A new purpose takes a new value, and
    a value never changes, since labels follow from it. A single draw, such as that of a uniform
    sample, may use `block_rng(seed)` without any key.
    """

    # The neighbour graph.
    PARTITION_PLANES = 0
    INDEX_CELLS = 1
    RECALL_PROBES = 2

    # The ant method.
    ANT_WALKS = 3
    MICROCLUSTER_SEEDS = 6
    LAYER_JITTER = 7
    LAYER_SAMPLE = 8
    FLOW_TREE = 9

    # The coreset, the choice of k and the bee colony.
    ROUGH_CENTRES = 101
    CORESET_DRAW = 102
    UNIFORM_NOISE = 111
    TRIAL_KMEANS = 112
    COLONY = 121
    RARE_GROUPS = 122

    # k-means with very many centres.
    LOOKUP_CELLS = 141
    REGION_PLAN = 142
    REGION_THINNING = 143
    REGION_SAMPLE = 144
    MANY_CENTRES_SEEDS = 145
    DRAW_BY_ERROR = 146

    # Results.
    EXPLORER_SAMPLE = 751

    # The other methods.
    SOM_JITTER = 131
    OVERLAP_MICROCLUSTERS = 501

    # The map.
    MAP_NODES = 701
    MAP_DESCENT = 702

    REFERENCE_SAMPLE = 601  # for outlier scores
    SHUFFLED_COLUMNS = 602
    DRIFT_SAMPLE = 651

    # `Run.sample`.
    SAMPLE_PILOT = 612
    SAMPLE_CELLS = 613
    SAMPLE_QUOTAS = 614
    SAMPLE_DRAW = 615
    SAMPLE_GROUPS = 616

    # Scoring. All but the first share a value with a stream above, which draws other things.
    STABILITY_SAMPLE = 132
    STABILITY_REFITS = SOM_JITTER
    CLUSTER_SAMPLE = PARTITION_PLANES
    BCUBED_SAMPLE = INDEX_CELLS
    MEASURED_CLUSTERS = RECALL_PROBES
    SEPARATION_SAMPLE = LOOKUP_CELLS

from numpy.random import SeedSequence, default_rng

from swarmcluster.clustering.core.rows import block_rng
from swarmcluster.clustering.core.streams import Stream


def test_only_the_known_purposes_share_a_stream():
    shared = {name: one.name for name, one in Stream.__members__.items() if name != one.name}
    assert shared == {
        "STABILITY_REFITS": "SOM_JITTER",
        "CLUSTER_SAMPLE": "PARTITION_PLANES",
        "BCUBED_SAMPLE": "INDEX_CELLS",
        "MEASURED_CLUSTERS": "RECALL_PROBES",
        "SEPARATION_SAMPLE": "LOOKUP_CELLS",
    }


def test_a_stream_draws_what_its_number_does():
    expected = default_rng(SeedSequence(5, spawn_key=(121, 2))).random()
    assert block_rng(5, Stream.COLONY, 2).random() == expected

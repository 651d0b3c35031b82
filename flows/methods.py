"""The table of methods. A method is an estimator and one line here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from swarmcluster.clustering.core.estimator import Clusterer

AUTO = "auto"
"""No method, but the wish that one be chosen."""
FOR_GROUPS, FOR_CUTS, FOR_TOPICS = "ant", "bee", "overlap"

# Named, not imported, so that the command line starts at once.
METHODS = {
    "ant": "swarmcluster.clustering.ant:AntClustering",
    "bee": "swarmcluster.clustering.bee:BeeKMeans",
    "fuzzy": "swarmcluster.clustering.fuzzy:FuzzyCMeans",
    "som": "swarmcluster.clustering.som:ChainSOM",
    "overlap": "swarmcluster.clustering.overlap:OverlapClustering",
}


def estimator_class(method: str) -> "type[Clusterer]":
    """Import the estimator of one of the `METHODS`."""
    return resolve_name(METHODS[method])  # type: ignore[no-any-return]

"""The table of methods. A method is an estimator and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmcluster.clustering.core.estimator import Clusterer

METHODS = {
    "ant": "swarmcluster.clustering.ant:AntClustering",
    "bee": "swarmcluster.clustering.bee:BeeKMeans",
    "fuzzy": "swarmcluster.clustering.fuzzy:FuzzyCMeans",
    "som": "swarmcluster.clustering.som:ChainSOM",
    "overlap": "swarmcluster.clustering.overlap:OverlapClustering",
}


def estimator_class(method: str) -> "type[Clusterer]":
    """A method's estimator, imported only now so that the command line starts at once."""
    module, name = METHODS[method].split(":")
    found: Any = getattr(import_module(module), name)
    return found  # type: ignore[no-any-return]

"""Clustering for tables, embeddings and documents that outgrow one machine."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmcluster.clustering.ant import AntClustering as AntClustering
    from swarmcluster.clustering.bee import BeeKMeans as BeeKMeans
    from swarmcluster.clustering.fuzzy import FuzzyCMeans as FuzzyCMeans
    from swarmcluster.clustering.layout import layout as layout
    from swarmcluster.clustering.neighbors import knn_graph as knn_graph
    from swarmcluster.clustering.overlap import OverlapClustering as OverlapClustering
    from swarmcluster.clustering.som import ChainSOM as ChainSOM
    from swarmcluster.flows.run import cluster as cluster
    from swarmcluster.flows.run import open_run as open_run

# In a checkout, clustering/, flows/ and storage/ lie beside src/. A wheel has them in here.
_source, _ = os.path.split(__path__[0])
if os.path.basename(_source) == "src":
    __path__.append(os.path.dirname(_source))

# Names load on first use, so that `import swarmcluster` and `--help` stay instant.
_MODULES = {
    "AntClustering": "clustering.ant",
    "BeeKMeans": "clustering.bee",
    "ChainSOM": "clustering.som",
    "FuzzyCMeans": "clustering.fuzzy",
    "OverlapClustering": "clustering.overlap",
    "cluster": "flows.run",
    "knn_graph": "clustering.neighbors",
    "layout": "clustering.layout",
    "open_run": "flows.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

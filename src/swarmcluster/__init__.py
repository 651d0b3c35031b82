"""Clustering for tables, embeddings and documents that outgrow one machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmcluster.clustering.ant import AntClustering as AntClustering
    from swarmcluster.clustering.neighbors import knn_graph as knn_graph

# Names load on first use, so that `import swarmcluster` and `--help` stay instant.
_HOMES = {
    "AntClustering": "clustering.ant",
    "BeeKMeans": "clustering.bee",
    "ChainSOM": "clustering.som",
    "FuzzyCMeans": "clustering.fuzzy",
    "OverlapClustering": "clustering.overlap",
    "knn_graph": "clustering.neighbors",
    "open_run": "flows.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Bring what an earlier format version stored into the current format, as it is read.

The values here are facts about released versions. They must not follow later defaults.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from swarmcluster.storage.store.migrations.korean_of_version_1 import ignored_pattern
from swarmcluster.storage.store.migrations.transform_of_version_2 import transform_from_2

FORMAT_VERSION = 3
ADDED_IN = {"choice": 2, "edits": 2, "stability": 2, "absent": 3, "reference": 3}
ADDED_IN |= {"baseline": 3, "id_hashes": 3}
"""The version that first stored a part. For an earlier run, the part is migrated from None."""

_PARTS_BEFORE_3 = {"model_summary": "digest"}
_RENAMED_STAGES = {"recall": "previous", "borrow": "reuse"}
# The function words of version 1 that look like the plural of a word that it kept.
_NOT_PLURALS_IN_VERSION_1 = {"always", "does", "this", "thus", "themselves"}
# Version 1 stored only the parameters that the user had set. The others had these values.
_DEFAULTS_OF_VERSION_1: dict[str, dict[str, Any]] = {
    "ant": {
        "variant": "flow",
        "noise": False,
        "min_cluster_size": None,
        "n_neighbors": None,
        "max_nodes": 12_000_000,
        "alpha": 1.0,
        "beta": 1.0,
    },
    "bee": {
        "variant": "colony",
        "init": None,
        "max_iter": 100,
        "tol": 1e-4,
        "n_shards": 2,
        "patience": None,
        "keep_rare": True,
    },
    "fuzzy": {
        "m": "auto",
        "refine": "whitened",
        "threshold": 0.75,
        "max_memberships": 8,
        "init": None,
        "max_iter": 300,
        "tol": None,
    },
    "som": {"variant": "batch", "cut": None, "n_nodes": None, "max_iter": 30},
    "overlap": {
        "variant": "micro",
        "linkage": "exclusive",
        "overlap": 0.1,
        "max_memberships": 2,
        "threshold": 0.95,
        "n_components": 100,
        "osam_slope": 0.1713,
        "osam_intercept": 7.1809,
        "refit_osam": False,
    },
}


def version_of_finished(record: dict[str, Any]) -> int:
    """The format of a finished generation, for when the root no longer says."""
    if "choose" not in record["stages"]:
        return 1
    return 2 if record["versions"]["swarmcluster"].startswith("0.2.") else FORMAT_VERSION


def stored_name(part: str, version: int) -> str:
    """The name under which a format version stored a part."""
    return _PARTS_BEFORE_3.get(part, part) if version < 3 else part


def migrate_record(record: dict[str, Any], version: int) -> dict[str, Any]:
    """A generation's record in the current format."""
    if version < 2:
        record["stages"] = {_RENAMED_STAGES.get(k, k): v for k, v in record["stages"].items()}
    return record


def migrate_part(name: str, value: Any, record: Callable[[], dict[str, Any]], version: int) -> Any:
    """A part in the current format. `record` reads the record of its generation."""
    if version < 2:
        match name:
            case "model":
                value = _model_from_1(value, record()["settings"])
            case "cost":
                value = dict(zip(("task", "driver", "disk"), map(int, value), strict=True))
            case "numbering":
                value["far_distance"], value["names"] = value.pop("reach"), {}
            case "choice":
                given = {name: record()["settings"][name] for name in ("method", "k")}
                value = given | {"parameters": {}, "finding": None, "reason": "", "settled": None}
            case "scores":
                value |= {"described": None, "amounts": None, "files": None}
            case "preparation":
                value["kept"] = False
            case "transform":
                value = _transform_from_1(value)
                for holder in (value, value["embedding"] or {}):
                    if holder.get("vocabulary") is not None:
                        holder["vocabulary"] = _vocabulary_from_1(holder["vocabulary"])
    if version < 3 and name == "model":
        _fields_from_2(value["fields"])
    if version < 3 and name == "edits" and value is not None:
        for split in (edit for edit in value["steps"] if "model" in edit):
            _fields_from_2(split["model"]["fields"])
    if version < 3 and name == "transform":
        value = transform_from_2(value)
    if version < 3 and name == "numbering":
        value |= {"levels": None, "next_level_numbers": {"cluster_coarse": 0, "cluster_fine": 0}}
    if version < 3 and name == "scores":
        value["filled"] = None
    if version < 3 and name == "topics" and value is not None:
        value["families"] = {}
    if version < 3 and name == "changes":
        value["columns"] = []
        value["drifted"] = [one | {"columns": []} for one in value["drifted"]]
    return value


def _fields_from_2(fields: dict[str, Any]) -> None:
    """Version 2 measured every centre and candidate, and had one level above micro-clusters.

    Its models have no coarse and fine clusters.
    """
    if "node_gaps_" in fields:
        fields["node_levels_"] = {}
    if "hierarchies_" in fields:
        fields["other_cuts_"] = None
    if "lloyd_curve_" in fields:
        fields["shortcut_"] = None
    if "tree_" in fields and "graph_" in fields:
        _ant_from_2(fields)
        margin = fields["graph_"].pop("search_margin")
        margin = np.inf if margin is None else margin
        fields["graph_"]["query_effort"] = {"margin": margin, "screened": False}
    if (micro := fields.get("micro_")) is not None:
        level = {"points": micro["regions"], "starts": micro["starts"]}
        lookup: dict[str, Any] = {"levels": [level], "parts": [micro["centres"]]}
        lookup |= {"probes": 4, "reach": np.inf, "doubtful": np.inf}
        fields["micro_"] = {
            "lookup": lookup,
            "weights": [micro["weights"]],
            "voters": micro["voters"],
        }


def _ant_from_2(fields: dict[str, Any]) -> None:
    """In version 2 the two kinds of tree had different fields, and a cut listed its branches."""
    tree, cut = fields["tree_"], fields["cut_"]
    del fields["nodes_"]["dimension"]
    cut |= {"n_clusters": len(cut.pop("branches")), "levels": None}
    if "n_clusters" in tree:
        zeros = np.zeros(len(tree["parents"]))
        tree |= {"kind": "community", "splits_at": zeros, "depths": zeros}
    else:
        del tree["sizes"], tree["isolated"]
        tree |= {"kind": "density", "splits_at": tree["level_shares"][tree["ends"]]}
        tree["n_clusters"] = next(iter(fields["cuts_"]), 1)
    tree["n_clear"] = tree["n_clusters"]


def _transform_from_1(transform: dict[str, Any]) -> dict[str, Any]:
    """A transform of version 1 as version 2 would have stored it."""
    fill, cofactor = transform["fill"], transform.pop("cofactor")
    return transform | {
        "fill": None if fill is None else fill[None],
        "most_gaps": float(fill is not None),
        "cofactors": np.array([cofactor if transform["function"] == "arcsinh" else 1.0]),
        "fences": None,
        "weights": {},
        "places": [],
        "place_scales": [],
        "encoder": None,
    }


def _vocabulary_from_1(vocabulary: dict[str, Any]) -> dict[str, Any]:
    """Version 1 took an unknown word in -s for the plural of a known one. Those are now listed.

    It needs no stop list, since the function words that it dropped are not among its terms.
    """
    columns = dict(zip(vocabulary["terms"], vocabulary["columns"].tolist(), strict=True))
    for term, column in list(columns.items()):
        if len(term) > 2 and term[-1] != "s" and f"{term}s" not in _NOT_PLURALS_IN_VERSION_1:
            columns.setdefault(f"{term}s", column)
    return {
        "terms": list(columns),
        "columns": np.array(list(columns.values()), np.int32),
        "weights": vocabulary["weights"],
        "languages": [{"code": "en", "function_words": []}],
        "opening_weight": 1.0,
        "ignored": ignored_pattern() if any("가" <= term[0] <= "힣" for term in columns) else None,
    }


def _model_from_1(fields: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """A model of version 1, with the parameters that its job's settings and defaults gave it."""
    method = settings["method"]
    parameters = _DEFAULTS_OF_VERSION_1[method] | settings["set"]
    parameters |= {
        "n_clusters": settings["k"],
        "metric": settings["metric"],
        "random_state": settings["seed"],
    }
    if method == "ant":
        fields["repaired_"] = None
        fields["graph_"]["search_margin"] = fields["graph_"].pop("reach")
        fields["cut_"]["level_shares"] = fields["cut_"].pop("tree")["level_shares"]
        fields["nodes_"]["outer_dimension"] = fields["nodes_"]["dimension"]
        if fields["micro_"] is not None:
            fields["micro_"]["voters"] = 1
    if method == "overlap":
        fields["least_share_"] = fields.pop("bar_")
        parameters["from_words"] = False  # its texts were treated as any other rows
    return {"parameters": parameters, "fields": fields}

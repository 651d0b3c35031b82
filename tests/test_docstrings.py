"""Every public name lists its parameters, and has an example that runs."""

import doctest
import inspect
import re
from pkgutil import resolve_name

import pytest

import swarmcluster
from swarmcluster.flows import Job

ESTIMATORS = ["AntClustering", "BeeKMeans", "ChainSOM", "FuzzyCMeans", "OverlapClustering"]
SHARED_METHODS = ["fit", "predict", "predict_outputs", "score", "scores"]
OWN_METHODS = {
    "AntClustering": ["hierarchy", "with_n_clusters"],
    "BeeKMeans": ["start_from", "transform"],
    "FuzzyCMeans": ["predict_proba"],
    "OverlapClustering": ["linkage_matrix", "topic_tree"],
}
RUN_METHODS = (
    "apply duplicates explore export merge plot plots predict recut rename report sample save "
    "similar split"
)
PUBLIC = [
    *(f"swarmcluster:{name}" for name in swarmcluster.__all__),
    *(f"swarmcluster.flows:{name}" for name in swarmcluster.flows.__all__),
    *(f"swarmcluster:{name}.{method}" for name in ESTIMATORS for method in SHARED_METHODS),
    *(f"swarmcluster:{name}.{method}" for name, own in OWN_METHODS.items() for method in own),
    *(f"swarmcluster.clustering.metrics:{name}" for name in ("bcubed", "evaluate", "f_measure")),
    *(f"swarmcluster.flows.export:{name}" for name in ("export", "export_profiles")),
    *(f"swarmcluster.flows.run:Run.{name}" for name in RUN_METHODS.split()),
    *(f"swarmcluster.flows.run:Run{name}" for name in ("", ".to_pandas", ".to_xarray")),
    "swarmcluster.storage.errors:StoreError",
]
MADE_BY_US = ("Run", "StoreError")  # users never call their constructors


def documented(path):
    found = resolve_name(path)
    return getattr(found, "fn", found)  # a Prefect flow wraps its function


@pytest.mark.parametrize("path", [one for one in PUBLIC if not one.endswith(MADE_BY_US)])
def test_every_parameter_is_listed(path):
    found = documented(path)
    headings = re.findall(r"^([*\w, ]+) : ", inspect.getdoc(found), re.MULTILINE)
    listed = {name.strip("* ") for heading in headings for name in heading.split(",")}
    assert set(inspect.signature(found).parameters) - {"self"} <= listed


@pytest.mark.parametrize("path", PUBLIC)
def test_the_example_runs(path):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(documented(path)), {}, path, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_cluster_takes_every_setting_of_a_job():
    taken = set(inspect.signature(swarmcluster.cluster).parameters)
    assert taken == Job.model_fields.keys() - {"inputs"} | {"data", "misspelt"}

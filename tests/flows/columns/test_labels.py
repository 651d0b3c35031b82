"""From any form of a file to the clean file's labels, with every method."""

import numpy as np
import pytest
from input_forms import MATRICES, TABLES, clean, customers
from samples import blobs, same_partition

from swarmcluster.flows import Job, run_job
from swarmcluster.flows.methods import METHODS

FORMS = TABLES | MATRICES
# Methods see only prepared rows, so each form needs but one. A form of each reader gets them all.
OF_EACH_READER = ["decimal commas", "partitions", "JSON Lines", "workbook", "npy", "CSR", "Zarr"]
CASES = [
    (form, method)
    for place, form in enumerate(FORMS)
    for turn, method in enumerate(METHODS)
    if form in OF_EACH_READER or place % len(METHODS) == turn
]


def labels(path, folder, method, **options):
    job = Job(inputs=path, output=folder / ".run", method=method, k=3, **options)
    return run_job(job).labels


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    found = {}
    for method in METHODS:
        folder = tmp_path_factory.mktemp(method)
        (folder / "clean.csv").write_text(clean(customers()), encoding="utf-8")
        found[method] = labels(folder / "clean.csv", folder, method)
    return found


@pytest.mark.parametrize("method", METHODS)
def test_the_clean_file_gives_its_groups(method, expected):
    assert same_partition(expected[method], blobs(300, d=3, k=3, seed=3)[1])


@pytest.mark.parametrize(("form", "method"), CASES)
def test_every_form_gives_the_clean_labels(form, method, expected, tmp_path):
    scale = "auto" if form in TABLES else "standard"  # arrays are left alone unless it is asked for
    found = labels(FORMS[form](customers(), tmp_path), tmp_path, method, scale=scale)
    np.testing.assert_array_equal(found, expected[method])

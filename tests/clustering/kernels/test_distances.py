import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from benchmarks import avx2
from swarmcluster.clustering.centres.kmeans_kernels import assign_and_sum
from swarmcluster.clustering.fuzzy.kernels import fuzzy_sums
from swarmcluster.clustering.kernels import distances as kernels
from swarmcluster.clustering.kernels.grouping import sums_by_label
from swarmcluster.clustering.kernels.simd import CPU_FEATURES, LANES


def draw(n, d, k, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d), np.float32), rng.standard_normal((k, d), np.float32)


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 11))
def test_distances_match_scipy_at_any_shape(n, d, k):
    x, centres = draw(n, d, k)
    expected = cdist(x, centres, "sqeuclidean")
    assert_allclose(kernels.squared_distances(centres, x).T, expected, rtol=1e-5)
    labels, least = kernels.nearest(x, centres)
    assert_array_equal(labels, expected.argmin(axis=1))
    assert_allclose(least, expected.min(axis=1), rtol=1e-5)
    *first, second = kernels.two_nearest(x, centres)
    assert_array_equal(first, [labels, least])
    assert_allclose(second, np.sort(expected)[:, 1] if k > 1 else np.inf, rtol=1e-5)


@pytest.mark.parametrize("d", [1, 7, 8, 9, 16, 21])
@pytest.mark.parametrize("rows", [1, 15, 16, LANES])
def test_a_panel_is_the_transposed_rows_padded_with_infinity(rows, d):
    x, _ = draw(rows + 3, d, 1)
    panels = np.zeros(5 + d * LANES + 5, np.float32)
    kernels.fill_panel(x, 3, 3 + rows, panels, 5)
    expected = np.full((d, LANES), np.inf)
    expected[:, :rows] = x[3:].T
    assert_array_equal(panels, np.pad(expected.ravel(), 5))


def test_the_first_of_equal_centres_wins():
    x, centres = draw(70, 3, 1)
    labels, least, second = kernels.two_nearest(x, centres.repeat(6, axis=0))
    assert not labels.any()
    assert not kernels.nearest(x, centres.repeat(6, axis=0))[0].any()
    assert_array_equal(least, second)


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 11))
def test_sums_match_numpy(n, d, k):
    x, centres = draw(n, d, k)
    w = np.random.default_rng(1).random(n)
    squared = cdist(x, centres, "sqeuclidean")
    labels = squared.argmin(axis=1).astype(np.int32)
    shares = (labels == np.arange(k)[:, None]) * w
    *fused, error = assign_and_sum(x, w, centres)
    for sums, mass in (fused, sums_by_label(x, w, labels, k)):
        assert_allclose(sums, shares @ x, atol=1e-10)
        assert_allclose(mass, shares.sum(axis=1))
    assert_allclose(error, w @ squared.min(axis=1), rtol=1e-5)


def test_the_inner_loops_are_vector_instructions():
    x, centres = draw(10, 3, 2)
    for function, given_ in [
        (assign_and_sum, (x, np.ones(10), centres)),
        (fuzzy_sums, (x, np.ones(10), centres, 1.5)),
    ]:
        # Code that was loaded from the cache cannot be inspected.
        options = {k: v for k, v in function.targetoptions.items() if k != "nopython"}
        fresh = numba.njit(**options)(function.py_func)
        fresh(*given_)
        code = fresh.inspect_asm(fresh.signatures[0])
        assert len(re.findall(r"vfmadd\d+ps|mulps|fmla\S*\s+v", code)) >= 8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unit_rows(dtype):
    x = draw(50, 37, 1)[0].astype(dtype) * dtype(1e25)
    expected = x / np.linalg.norm(x.astype(float), axis=1, keepdims=True)
    assert_allclose(kernels.unit_rows(x), expected, rtol=1e-6)


@pytest.mark.skipif("+avx2" not in CPU_FEATURES, reason="runs code for AVX2")
@pytest.mark.parametrize(
    ("target", "stack", "products"),
    [
        (
            ["x86_64-linux-gnu", "znver3"],
            "%rsp",
            {"floats": ("vfmadd", 12), "shorts": ("vpmadd", 8)},
        ),
        (
            ["aarch64-linux-gnu", "neoverse-n1"],
            "[sp",
            {"floats": ("fmla", 24), "shorts": ("smlal", 32)},
        ),
    ],
    ids=["AVX2", "NEON"],
)
def test_the_innermost_loops_keep_their_sums_in_registers(target, stack, products):
    line = [sys.executable, Path(__file__).with_name("assembly.py"), *target]
    loops = json.loads(subprocess.check_output(line, env=os.environ | avx2.ENVIRONMENT))
    for name, (product, count) in products.items():
        assert sum(one.startswith(product) for one in loops[name]) == count
        assert not any(stack in one for one in loops[name])

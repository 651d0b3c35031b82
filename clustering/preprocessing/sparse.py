"""Truncated SVD of wide sparse rows, in three passes and bounded memory.

The rows are not centred, which would make them dense and change their cosines.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypedDict

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import block_groups, reduce_blocks, sample_rows
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.tasks import one_blas_thread, run_tasks, task
from swarmcluster.clustering.kernels.jit import Array

DEFAULT_COMPONENTS = 100
MOST_COLUMNS = 2**16
"""The basis is dense over the columns that it uses: 26 MB for these at 100 components."""
MOST_COMPONENTS = 1000

# The sample that the iterations run on, in stored values and in rows: one task's worth.
_SAMPLE_VALUES = 2**21
_SAMPLE_ROWS = 2**15
# Subspace iteration, with a few spare directions so that the last wanted ones converge too.
_ITERATIONS = 5
_SPARE = 10
# Directions with less than this share of the leading one's energy are rounding error.
_NEGLIGIBLE = 1e-10


class Reduction(TypedDict):
    """A fitted truncated SVD: the rising numbers of the columns used, and a basis over them."""

    columns: Array  # int64 (c,)
    basis: Array  # float32 (c, components); as fitted, orthonormal and the strongest first


def fit_reduction(rows: Rows, n_components: int | None = None, seed: int = 0) -> Reduction:
    """Fit a truncated SVD to sparse rows. Rows of low rank get fewer than `n_components`."""
    wanted = n_components or DEFAULT_COMPONENTS
    if not 1 <= wanted <= MOST_COMPONENTS:
        raise DataError(f"Sparse rows reduce to 1 to {MOST_COMPONENTS} components, not {wanted}.")
    columns, n_values = _choose_columns(rows)
    narrow = in_columns(rows, columns)
    size = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES * len(rows) // n_values), wanted + _SPARE)
    sample = sample_rows(narrow, size, seed)
    (basis,) = run_tasks("finding components", [task(_iterate, *sample, wanted + _SPARE, seed)])
    if size < len(rows):
        # One more iteration, on all rows, gives a place to the columns that the sample lacks.
        with one_blas_thread:
            basis = _orthonormal(sum_over_blocks("refining components", narrow, _product, basis))
    return Reduction(columns=columns, basis=np.ascontiguousarray(basis[:, :wanted], np.float32))


def reduce_rows(x: Any, reduction: Reduction) -> Array:
    """Project CSR rows on a fitted SVD's basis, as float32 (n, components).

    A row with none of the basis's columns becomes zero.
    """
    narrow = _select(x, reduction["columns"]).astype(np.float32, copy=False)
    return np.asarray(narrow @ reduction["basis"])


def in_columns(rows: Rows, columns: Array) -> Rows:
    """A view of CSR rows that has only these columns, whose numbers are sorted."""
    return rows.viewed(partial(_narrow, columns), len(columns))


def _choose_columns(rows: Rows) -> tuple[Array, int]:
    """Pick the sparse columns that link rows most, and count all non-zero values.

    A column adds (Σ|x|)² − Σx² to the products of different rows.
    """
    sums, squares, n_values = reduce_blocks("measuring columns", rows, _column_sums)
    if not sums.nnz:
        raise DataError("Every value is zero, so there is nothing to cluster.")
    own = squares[:, sums.indices].toarray()[0] if squares.nnz < sums.nnz else squares.data
    best = np.lexsort((-own, own - sums.data**2))[:MOST_COLUMNS]
    return np.sort(sums.indices[best]).astype(np.int64), n_values


def _column_sums(block: Block) -> tuple[Any, Any, int]:
    """Each column's Σ|x| and Σx² in a sparse block, and the block's count of non-zero values.

    The sums are sparse rows themselves, so that no array is as long as the width.
    """
    stored = block.x.data != 0
    values = np.abs(block.x.data[stored], dtype=np.float64)
    columns, place = np.unique(block.x.indices[stored], return_inverse=True)
    sums, squares = (
        scipy.sparse.csr_array(
            (np.bincount(place, terms), columns, [0, len(columns)]), (1, block.x.shape[1])
        )
        for terms in (values, values**2)
    )
    return sums, squares, len(values)


def _narrow(columns: Array, block: Block) -> Block:
    """The sparse block with only these columns."""
    return block._replace(x=_select(block.x, columns))


def _select(x: Any, columns: Array) -> Any:
    """The CSR matrix x with only these sorted columns, renumbered from 0."""
    if len(columns) == x.shape[1]:
        return x
    place = np.minimum(np.searchsorted(columns, x.indices), len(columns) - 1)
    kept = columns[place] == x.indices
    starts = np.concatenate([[0], np.cumsum(kept)])[x.indptr]
    return scipy.sparse.csr_array((x.data[kept], place[kept], starts), (x.shape[0], len(columns)))


def _iterate(x: Any, w: Array, count: int, seed: int) -> Array:
    """The leading `count` right singular vectors of weighted sparse rows, by subspace iteration."""
    x = scipy.sparse.diags_array(np.sqrt(w)) @ x.astype(np.float64)
    x = x / (abs(x).max() or 1.0)
    # Orthonormalising costs more than the products, so it is done on the shorter side.
    tall = x if x.shape[0] >= x.shape[1] else x.T
    basis = block_rng(seed).standard_normal((tall.shape[1], min(count, tall.shape[1])))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(tall.T @ (tall @ basis))[0]
    return _orthonormal(x.T @ (_orthonormal(x @ basis) if tall is x else basis)).astype(np.float32)


def _orthonormal(vectors: Array) -> Array:
    """The left singular vectors of a tall matrix, the strongest first."""
    energy, turn = np.linalg.eigh(vectors.T @ vectors)
    if energy[-1] <= 0:
        raise DataError("Nearly every row is zero or has no weight, so there are no components.")
    order = np.flatnonzero(energy > _NEGLIGIBLE * energy[-1])[::-1]
    return np.asarray(vectors @ (turn[:, order] / np.sqrt(energy[order])))


def sum_over_blocks(
    name: str, rows: Rows, function: Callable[[Iterator[Block], Array], Array], basis: Array
) -> Array:
    """Run `function(blocks, basis)` in each task of a pass, and sum the results.

    They are large, so workers add them in pairs.
    """
    parts = rows.tasks(function, block_groups(len(rows.sizes)), basis)
    while len(parts) > 1:
        parts = [task(_total, needs=parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return np.asarray(run_tasks(name, parts)[0])


def _product(blocks: Iterator[Block], basis: Array) -> Array:
    """One step of subspace iteration on some blocks: Xᵀ W X · basis, for rows X and weights W."""
    total = np.zeros(basis.shape)
    basis = basis.astype(np.float64)
    for block in blocks:
        total += block.x.T @ (block.w[:, None] * (block.x @ basis))
    return total


def _total(*parts: Array) -> Array:
    """The sum of the given arrays."""
    return np.asarray(sum(parts))

"""Principal components of dense rows, in passes that never hold more than a block."""

from typing import TypedDict

import numpy as np
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Rows, block_rng
from swarmcluster.clustering.core.tasks import one_blas_thread
from swarmcluster.clustering.kernels.jit import Array

# Up to this width the whole covariance (2 MB) is a small result, and the components are exact.
EXACT_WIDTH = 512
# Wider rows take subspace iteration, whose spare axes and passes separate close eigenvalues.
_SPARE_AXES = 20
_PASSES = 6


class Components(TypedDict):
    """A fitted PCA."""

    mean: Array  # (d,)
    axes: Array  # (count, d), orthonormal, by falling variance
    variances: Array  # (count,) along the axes
    total_variance: float


def fit_pca(rows: Rows, count: int, seed: int = 0) -> Components:
    """Fit the leading `count` principal components of weighted, finite, dense rows."""
    if not 1 <= count <= rows.width:
        raise DataError(
            f"{count} components were asked for, but it must be from 1 to the number of columns, "
            f"{rows.width}."
        )
    sums, mass = reduce_blocks("finding the mean", rows, _sums)
    mean = sums / mass
    basis = None
    with one_blas_thread:
        if rows.width > max(EXACT_WIDTH, count + _SPARE_AXES):
            product = block_rng(seed).standard_normal((rows.width, count + _SPARE_AXES))
            for _ in range(_PASSES):
                basis = np.linalg.qr(product)[0]
                product, total = reduce_blocks("finding components", rows, _scatter, mean, basis)
            # Nyström's approximation, product (basisᵀ product)⁻¹ productᵀ, is worth one more pass.
            inner, turn = np.linalg.eigh(basis.T @ product)  # type: ignore[union-attr]
            floor = max(inner[-1] * 1e-12, np.finfo(float).tiny)
            axes, roots, _ = np.linalg.svd(
                product @ turn / np.sqrt(np.maximum(inner, floor)), full_matrices=False
            )
            values = roots**2
        else:
            scatter, total = reduce_blocks("finding components", rows, _scatter, mean, None)
            values, axes = (part[..., ::-1] for part in np.linalg.eigh(scatter))
    axes = axes[:, :count].T
    # An axis has no sign of its own; fix it, so that refits give like coordinates.
    signs = np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])
    return Components(
        mean=mean,
        axes=np.ascontiguousarray(axes * signs[:, None]),
        variances=np.maximum(values[:count], 0) / mass,
        total_variance=float(total / mass),
    )


def project(components: Components, x: Array) -> Array:
    """The coordinates of rows x along the principal axes, as float32 (n, count)."""
    return np.asarray((x - components["mean"]) @ components["axes"].T, np.float32)


def leading_axis(x: Array, w: Array) -> tuple[float, Array]:
    """The top eigenvalue and eigenvector of the weighted mean of the rows' outer products."""
    _, roots, axes = randomized_svd(x * np.sqrt(w / w.sum())[:, None], 1, random_state=0)
    return float(roots[0] ** 2), axes[0]


def _sums(block: Block) -> tuple[Array, float]:
    """A block's weighted sum of rows, and its total weight."""
    return block.w @ block.x, block.w.sum()


def _scatter(block: Block, mean: Array, basis: Array | None) -> tuple[Array, float]:
    """A block's scatter matrix Σ w (x − mean)(x − mean)ᵀ, times `basis` if given; its trace."""
    centred = block.x - mean
    centred *= np.sqrt(block.w)[:, None]
    return centred.T @ (centred if basis is None else centred @ basis), np.vdot(centred, centred)

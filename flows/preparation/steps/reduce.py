"""Steps that reduce rows to their leading components."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import normalize

from swarmcluster.clustering.core.inputs import has_direction
from swarmcluster.clustering.core.rows import Block
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.preprocessing.pca import Components, fit_pca, project
from swarmcluster.clustering.preprocessing.sparse import Reduction, fit_reduction, reduce_rows
from swarmcluster.flows.columns.encoder import Content
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.preparation.fitting import Fitting
from swarmcluster.flows.preparation.step import Phase, Step


@dataclass(frozen=True)
class PrincipalComponents(Step):
    """Projects dense rows on as many principal components as `--components` asks for."""

    phase = Phase.REDUCE
    applies_to = (Content.TABLE, Content.EMBEDDED)

    components: Components
    of_directions: bool  # under cosine, rows are first given unit length

    @classmethod
    def fit(cls, fitting: Fitting) -> Self | None:
        job, is_cosine = fitting.job, fitting.transform.metric == "cosine"
        if not job.components:
            return None
        rows = fitting.rows()
        if is_cosine or fitting.encoding.content.is_text:
            rows = rows.viewed(partial(_without_zero_rows, is_cosine))
        return cls(fit_pca(rows, job.components, job.seed), is_cosine)

    def transform(self, x: Array) -> Array:
        return project(self.components, normalize(x) if self.of_directions else x)

    def describe(self, encoding: Encoding) -> list[str]:
        kept, total = self.components["variances"], self.components["total_variance"]
        share = kept.sum() / total if total else 1
        return [f"reduced to {len(kept)} components, which keep {share:.0%} of the variance"]

    def width_after(self, width: int) -> int:
        return len(self.components["axes"])


@dataclass(frozen=True)
class SparseComponents(Step):
    """Makes sparse rows dense by a truncated SVD."""

    phase = Phase.REDUCE
    applies_to = (Content.SPARSE,)

    reduction: Reduction
    of_directions: bool  # under cosine, rows are first given unit length

    @classmethod
    def fit(cls, fitting: Fitting) -> Self:
        job, is_cosine = fitting.job, fitting.transform.metric == "cosine"
        rows = fitting.rows().viewed(_sparse_directions) if is_cosine else fitting.rows()
        return cls(fit_reduction(rows, job.components, job.seed), is_cosine)

    def transform(self, x: Any) -> Array:
        x = normalize(x.astype(np.float64)) if self.of_directions else x
        return reduce_rows(x, self.reduction)

    def describe(self, encoding: Encoding) -> list[str]:
        return [f"reduced to {self.width_after(encoding.width)} components"]

    def width_after(self, width: int) -> int:
        return int(self.reduction["basis"].shape[1])


def _without_zero_rows(to_unit_length: bool, block: Block) -> Block:
    """Give a dense block's rows of zeros no weight, and perhaps the others unit length."""
    x = normalize(block.x) if to_unit_length else block.x
    return block._replace(x=x, w=block.w * has_direction(block.x))


def _sparse_directions(block: Block) -> Block:
    """Give a sparse block's rows unit length."""
    return block._replace(x=normalize(block.x.astype(np.float64)))

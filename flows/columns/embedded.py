"""Documents that are compared by a sentence model's vectors."""

from dataclasses import dataclass
from typing import Self

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Content, Encoder, Role, Source, Training
from swarmcluster.flows.embedder.model import Embedder, notices
from swarmcluster.flows.embedder.vectors import vector_blocks
from swarmcluster.storage.table.stored import Table

_SHOWN_OF_REVISION = 12


@dataclass(frozen=True)
class Embedded(Encoder):
    """Takes the vectors that the embed stage has written for the documents."""

    role = Role.VECTOR
    content = Content.EMBEDDED
    can_be_given = False
    why_zero = "no text"

    embedder: Embedder

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        assert training.embedder is not None
        return cls(columns, training.embedder)

    def transform(self, values: Array) -> Array:
        return values

    def names(self) -> list[str]:
        return [f"embedding[{place}]" for place in range(self.embedder["width"])]

    def describe(self) -> str:
        revision = self.embedder["revision"][:_SHOWN_OF_REVISION]
        phrase = f"embedded by {self.embedder['name']} at revision {revision}"
        if self.embedder["shared_passages"]:
            return f"{phrase}, without the passages that many documents share"
        return phrase

    def source(self, table: Table, columns: list[str]) -> Source:
        return Source("vectors", vector_blocks(table))

    def advice(self, table: Table) -> list[str]:
        return notices(self.embedder)

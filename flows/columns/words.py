"""Documents that are compared by their words."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from swarmcluster.clustering.core.rows import Block, Rows
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.embedding import Embedding, embed, fit_embedding
from swarmcluster.clustering.text.tfidf import tfidf
from swarmcluster.flows.columns.encoder import Content, Encoder, Role, Source, Training
from swarmcluster.storage.table.stored import Table

_UNKNOWN_COLUMNS = 2**20  # so that two unknown words seldom share one
_SHORT_CHARACTERS = 200  # a sentence or two, which seldom share a word with others on their subject


@dataclass(frozen=True)
class Words(Encoder):
    """Weighs each document's terms by TF-IDF, and reduces those to their leading components."""

    role = Role.VECTOR
    content = Content.WORDS
    can_be_given = False
    why_zero = "no text or no known word"

    embedding: Embedding

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        table, job = training.table, training.job
        texts = Rows.without_features(table.sizes, text=table.texts or [])
        if table.weights:
            texts = texts.attach(w=table.weights).viewed(_without_missing_weights)
        settings = job.components, job.seed, job.stop_words
        return cls(columns, fit_embedding(texts, training.workspace, *settings))

    def transform(self, values: Any) -> Array:
        return embed(values, self.embedding)

    def in_full(self, values: Any) -> Any:
        return tfidf(values, self.embedding["vocabulary"], _UNKNOWN_COLUMNS)

    def names(self) -> list[str]:
        return [f"component {place}" for place in range(self.width)]

    @property
    def width(self) -> int:
        return int(self.embedding["reduction"]["basis"].shape[1])

    def describe(self) -> str:
        vocabulary = self.embedding["vocabulary"]
        n_terms = len(vocabulary["weights"])
        phrase = f"TF-IDF of {n_terms:,} terms, reduced to {self.width} components"
        if vocabulary["passages"]:
            return f"{phrase}, without the passages that many documents share"
        return phrase

    def source(self, table: Table, columns: list[str]) -> Source:
        return Source("documents", table.texts or [])

    def advice(self, table: Table) -> list[str]:
        """Suggest `--embed` if the first block's texts are short."""
        assert table.texts is not None
        lengths = [len(text) for text in table.texts[0]() if text]
        if not lengths or np.median(lengths) >= _SHORT_CHARACTERS:
            return []
        return [
            "These texts are short, and were compared by their words. To compare their "
            "meaning, add --embed with a model, such as sentence-transformers/all-MiniLM-L6-v2."
        ]


def _without_missing_weights(block: Block) -> Block:
    """Give no weight to the rows whose weight is missing."""
    return block._replace(w=np.nan_to_num(block.w))

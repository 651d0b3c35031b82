"""What clusters of documents are about: keywords, typical documents and the tree of topics."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.core.descriptions import BroaderCluster
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Columns, block_rng
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.text.keywords import Keywords
from swarmcluster.clustering.text.tfidf import Vocabulary, own_words, tfidf
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import (
    BroaderTopic,
    Topic,
    Topics,
    TypicalDocument,
)
from swarmcluster.flows.record.outputs import cluster_outputs
from swarmcluster.storage.table.stored import Table

# Keywords come from a sample of each cluster: this many documents, or a share of the total.
_MOST_READ, _FEWEST_READ, _READ_IN_ALL = 4096, 16, 2**16
# They are spelt from the openings of some of those: so many characters, or a share of the total.
_MOST_QUOTED, _QUOTED_IN_ALL, _OPENING_CHARACTERS = 2**15, 2**20, 1000
_SHOWN, _SHOWN_CHARACTERS = 3, 200  # typical documents


class _Example(NamedTuple):
    """The opening of one document, which may be shown or quoted."""

    rank: float  # the lowest are kept
    position: int
    text: str


class _TermSums(NamedTuple):
    """What some blocks tell about each cluster's words."""

    terms: Any  # CSR (clusters, columns): Σ weight · TF-IDF over the documents that were read
    mass: Array  # their weight
    typical: dict[int, list[_Example]]  # ranked by their distance from the cluster's mean
    quoted: dict[int, list[_Example]]  # ranked at random


def describe_topics(
    table: Table,
    transform: Transform,
    prepared: Prepared,
    outputs: Columns,
    numbers: Array,
    hierarchy: list[BroaderCluster],
    families: dict[int, Array],
) -> Topics | None:
    """Each cluster's keywords and typical documents, and the tree above; None without text.

    `outputs` are the model's for the prepared rows, and `numbers` the run's for its labels.
    `families` has the labels in each coarse cluster, by its number.
    """
    vocabulary = transform.vocabulary
    if not table.texts or vocabulary is None:
        return None
    k = len(numbers)
    rows = prepared.rows.attach(**cluster_outputs(outputs))
    (means, mass), counts = cluster_means(rows, k), count_rows(rows, k)
    sizes = counts.sizes[:k]
    chance = np.clip(_READ_IN_ALL // k, _FEWEST_READ, _MOST_READ) / np.maximum(sizes, 1)
    n_characters = min(max(_QUOTED_IN_ALL // k, _OPENING_CHARACTERS), _MOST_QUOTED)
    sums = reduce_blocks(
        "finding keywords",
        rows.attach(text=prepared.selection.select(table.texts)),
        _sum_terms,
        *(vocabulary, means.astype(np.float32), chance, n_characters),
        combine=partial(_merge, n_characters),
    )
    describe = _Describer(sums, mass, Keywords(vocabulary), n_characters)
    typical = _typical(table, prepared.selection, sums.typical)
    topics = [
        Topic(
            cluster=int(numbers[label]),
            size=int(sizes[label]),
            members=int(counts.members[label]),
            keywords=describe([label]),
            typical=typical.get(label, []),
            parents=[],
        )
        for label in range(k)
    ]
    tree: list[BroaderTopic] = []
    for broader in hierarchy:
        labels, children = broader["clusters"], []
        for child in broader["children"]:
            if "cluster" in child:
                topics[child["cluster"]]["parents"].append(broader["node"])
                children.append({"cluster": int(numbers[child["cluster"]])})
            else:
                tree[child["node"]]["parents"].append(broader["node"])
                children.append(child)
        tree.append(
            BroaderTopic(
                node=broader["node"],
                children=children,
                clusters=sorted(numbers[labels].tolist()),
                similarity=broader["similarity"],
                size=int(sizes[labels].sum()),
                keywords=describe(labels),
                parents=[],
            )
        )
    return Topics(
        topics=sorted(topics, key=lambda topic: topic["cluster"]),
        tree=tree,
        families={str(number): describe(labels.tolist()) for number, labels in families.items()},
    )


def _sum_terms(
    block: Block, vocabulary: Vocabulary, means: Array, chance: Array, n_characters: int
) -> _TermSums:
    """Sum the TF-IDF of a block's sampled documents by cluster, and pick its examples."""
    labels, texts = block.columns["labels"], block.columns["text"]
    draws = block_rng(0, block.number).random(len(labels))
    drawn = np.flatnonzero((labels >= 0) & (draws < chance[labels]))
    shares = scipy.sparse.csr_array(
        (block.w[drawn], (labels[drawn], np.arange(len(drawn)))), (len(means), len(drawn))
    )
    terms = (
        shares @ tfidf(texts[drawn], vocabulary)
        if len(drawn)
        else scipy.sparse.csr_array((len(means), len(vocabulary["weights"])))
    )
    gaps = block.x - means[labels]
    distances = np.einsum("ij,ij->i", gaps, gaps)
    nearest = _ranked(block, np.flatnonzero(labels >= 0), distances, texts)
    typical = {label: _first_distinct(some) for label, some in nearest}
    own = texts.copy()
    own[drawn] = own_words(texts[drawn], vocabulary)
    read = _ranked(block, drawn, draws, own)
    quoted = {label: _first_characters(some, n_characters) for label, some in read}
    return _TermSums(terms, shares.sum(axis=1), typical, quoted)


def _ranked(
    block: Block, rows: Array, ranks: Array, texts: Array
) -> Iterator[tuple[int, Iterator[_Example]]]:
    """Each cluster's label and its documents among some of a block's rows, by rising rank."""
    labels = block.columns["labels"]

    def example(i: int) -> _Example:
        """The block's document i as an example."""
        return _Example(float(ranks[i]), block.start + i, (texts[i] or "")[:_OPENING_CHARACTERS])

    order = rows[np.lexsort((ranks[rows], labels[rows]))]
    for group in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(group):
            yield int(labels[group[0]]), map(example, group.tolist())


def _merge(n_characters: int, a: _TermSums, b: _TermSums) -> _TermSums:
    """Add two sets of sums, and keep the best examples of both."""
    typical, quoted = a.typical | b.typical, a.quoted | b.quoted
    for label in a.typical.keys() & b.typical.keys():
        typical[label] = _first_distinct(heapq.merge(a.typical[label], b.typical[label]))
    for label in a.quoted.keys() & b.quoted.keys():
        both = heapq.merge(a.quoted[label], b.quoted[label])
        quoted[label] = _first_characters(both, n_characters)
    return _TermSums(a.terms + b.terms, a.mass + b.mass, typical, quoted)


def _first_distinct(examples: Iterable[_Example]) -> list[_Example]:
    """The first few examples whose text is no copy of an earlier one's."""
    kept: dict[str, _Example] = {}
    for one in examples:
        kept.setdefault(one.text, one)
        if len(kept) == _SHOWN:
            break
    return list(kept.values())


def _first_characters(examples: Iterable[_Example], n_characters: int) -> list[_Example]:
    """As many of the first examples as it takes to have so many characters."""
    kept = []
    for one in examples:
        kept.append(one)
        if (n_characters := n_characters - len(one.text) - 1) <= 0:
            break
    return kept


class _Describer:
    """The keywords of any set of clusters, against all the others."""

    def __init__(self, sums: _TermSums, mass: Array, keywords: Keywords, n_characters: int) -> None:
        read = sums.mass > 0
        self._mass, self._quoted = mass * read, sums.quoted
        self._keywords, self._n_characters = keywords, n_characters
        scale = self._mass / np.where(read, sums.mass, 1)
        self._terms = scipy.sparse.diags_array(scale) @ sums.terms
        self._all = self._terms.sum(axis=0)

    def __call__(self, labels: list[int]) -> list[str]:
        if not (inside := self._mass[labels].sum()):
            return []
        terms, outside = self._terms[labels].sum(axis=0), np.delete(self._mass, labels).sum()
        others = np.maximum(self._all - terms, 0) / (outside or np.inf)
        # The lowest draws of all these clusters are a fair sample of their union.
        quoted = heapq.merge(*(self._quoted.get(label, []) for label in labels))
        texts = [one.text for one in _first_characters(quoted, self._n_characters)]
        return self._keywords(terms / inside, others, texts)


def _typical(
    table: Table, selection: Selection, examples: dict[int, list[_Example]]
) -> dict[int, list[TypicalDocument]]:
    """Give each cluster's examples their rows and IDs in the table, and shorten them."""
    shown = [(label, one) for label, some in examples.items() for one in some]
    places = selection.given_positions(np.array([one.position for _, one in shown], np.int64))
    typical: dict[int, list[TypicalDocument]] = {}
    for (label, one), row, name in zip(shown, places.tolist(), table.ids_at(places), strict=True):
        text = " ".join(one.text.split())[:_SHOWN_CHARACTERS]
        typical.setdefault(label, []).append(TypicalDocument(row=row, id=name, text=text))
    return typical

"""What clusters of documents are about: keywords, typical documents and the tree of topics."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.prepared import Prepared, Selection
from swarmcluster.clustering.core.rows import Block, Columns, block_rng
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.text.keywords import keywords
from swarmcluster.clustering.text.tfidf import Vocabulary, column_names, tfidf
from swarmcluster.flows.parts import BroaderTopic, Topic, Topics, Transform, TypicalDocument
from swarmcluster.storage.table.stored import Table

# Keywords come from a sample of each cluster: this many documents, or a share of the total.
_MOST_READ, _FEWEST_READ, _READ_IN_ALL = 4096, 16, 2**16
# Typical documents: a few are shown, and more are kept to spell out keywords from.
_SHOWN, _MOST_KEPT, _KEPT_IN_ALL = 3, 30, 10_000
_SHOWN_CHARACTERS, _KEPT_CHARACTERS = 200, 2000


class _Example(NamedTuple):
    distance: float  # squared, from its cluster's mean
    position: int
    text: str


class _TermSums(NamedTuple):
    terms: Any  # CSR (clusters, columns): Σ weight · TF-IDF over the documents that were read
    mass: Array  # their weight
    examples: dict[int, list[_Example]]


def describe_topics(
    table: Table,
    transform: Transform,
    prepared: Prepared,
    outputs: Columns,
    numbers: Array,
    estimator: Clusterer,
) -> Topics | None:
    """Each cluster's keywords and typical documents, and the tree above; None without text.

    `outputs` are the model's for the prepared rows, and `numbers` the run's for its labels.
    """
    embedding = transform["embedding"]
    vocabulary = transform["vocabulary"] if embedding is None else embedding["vocabulary"]
    if not table.texts or vocabulary is None:
        return None
    k = len(numbers)
    rows = prepared.rows.attach(**{n: outputs[n] for n in ("labels", "member_of") if n in outputs})
    (means, mass), counts = cluster_means(rows, k), count_rows(rows, k)
    sizes = counts.sizes[:k]
    chance = np.clip(_READ_IN_ALL // k, _FEWEST_READ, _MOST_READ) / np.maximum(sizes, 1)
    n_kept = min(max(_KEPT_IN_ALL // k, _SHOWN), _MOST_KEPT)
    sums = reduce_blocks(
        "finding keywords",
        rows.attach(text=prepared.selection.select(table.texts)),
        _sum_terms,
        *(vocabulary, means.astype(np.float32), chance, n_kept),
        combine=partial(_merge, n_kept),
    )
    describe = _Describer(sums, mass, column_names(vocabulary))
    typical = _typical(table, prepared.selection, sums.examples)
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
    for broader in estimator.broader_clusters():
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
    return Topics(topics=sorted(topics, key=lambda topic: topic["cluster"]), tree=tree)


def _sum_terms(
    block: Block, vocabulary: Vocabulary, means: Array, chance: Array, n_kept: int
) -> _TermSums:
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
    distances, examples = np.einsum("ij,ij->i", gaps, gaps), {}
    order = np.lexsort((distances, labels))
    for group in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if (label := int(labels[group[0]])) >= 0:
            nearest_first = (
                _Example(float(distances[i]), block.start + i, texts[i][:_KEPT_CHARACTERS])
                for i in group.tolist()
            )
            examples[label] = _distinct(nearest_first, n_kept)
    return _TermSums(terms, shares.sum(axis=1), examples)


def _merge(n_kept: int, a: _TermSums, b: _TermSums) -> _TermSums:
    examples = a.examples | b.examples
    for label in a.examples.keys() & b.examples.keys():
        examples[label] = _distinct(sorted(a.examples[label] + b.examples[label]), n_kept)
    return _TermSums(a.terms + b.terms, a.mass + b.mass, examples)


def _distinct(examples: Iterable[_Example], count: int) -> list[_Example]:
    """The first so many that are no copies of an earlier one."""
    kept: dict[str, _Example] = {}
    for one in examples:
        kept.setdefault(one.text, one)
        if len(kept) == count:
            break
    return list(kept.values())


class _Describer:
    """The keywords of any set of clusters, against all the others."""

    def __init__(self, sums: _TermSums, mass: Array, names: list[str]) -> None:
        read = sums.mass > 0
        self._mass, self._names, self._examples = mass * read, names, sums.examples
        scale = self._mass / np.where(read, sums.mass, 1)
        self._terms = scipy.sparse.diags_array(scale) @ sums.terms
        self._all = self._terms.sum(axis=0)

    def __call__(self, labels: list[int]) -> list[str]:
        if not (inside := self._mass[labels].sum()):
            return []
        terms, outside = self._terms[labels].sum(axis=0), np.delete(self._mass, labels).sum()
        others = np.maximum(self._all - terms, 0) / (outside or np.inf)
        largest = sorted(labels, key=lambda label: -self._mass[label])[:_MOST_KEPT]
        each = max(_MOST_KEPT // len(largest), _SHOWN)
        texts = [one.text for label in largest for one in self._examples.get(label, [])[:each]]
        return keywords(terms / inside, others, self._names, texts)


def _typical(
    table: Table, selection: Selection, examples: dict[int, list[_Example]]
) -> dict[int, list[TypicalDocument]]:
    shown = [(label, one) for label, some in examples.items() for one in some[:_SHOWN]]
    places = selection.given_positions(np.array([one.position for _, one in shown], np.int64))
    typical: dict[int, list[TypicalDocument]] = {}
    for (label, one), row, name in zip(shown, places.tolist(), table.ids_at(places), strict=True):
        text = " ".join(one.text.split())[:_SHOWN_CHARACTERS]
        typical.setdefault(label, []).append(TypicalDocument(row=row, id=name, text=text))
    return typical

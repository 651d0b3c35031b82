"""What clusters of documents are about: keywords, typical documents and the tree of topics."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import scipy.sparse

from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import reduce_blocks
from swarmcluster.clustering.core.rows import Block, Columns, block_rng
from swarmcluster.clustering.kernels.distances import sums_by_label
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.text.keywords import keywords
from swarmcluster.clustering.text.tfidf import Vocabulary, column_names, tfidf
from swarmcluster.flows.prepare.rows import Prepared
from swarmcluster.flows.prepare.transform import vocabulary_of
from swarmcluster.storage.table.stored import Table

# Keywords come from a sample of each cluster: this many documents, or a share of the total.
_MOST_READ, _FEWEST_READ, _READ_IN_ALL = 4096, 16, 2**16
# Typical documents: a few are shown, and more are kept to spell out keywords from.
_SHOWN, _MOST_KEPT, _KEPT_IN_ALL = 3, 30, 10_000
_SHOWN_CHARACTERS, _KEPT_CHARACTERS = 200, 2000


@runtime_checkable
class HasTopicTree(Protocol):
    """An estimator that knows the broader clusters above its own."""

    def topic_tree(self) -> list[dict[str, Any]]: ...


class _Example(NamedTuple):
    distance: float  # squared, from its cluster's mean
    position: int
    text: str


class _Reading(NamedTuple):
    terms: Any  # CSR (clusters, columns): Σ weight · TF-IDF over the documents that were read
    mass: Array  # their weight
    examples: dict[int, list[_Example]]


def describe_topics(
    table: Table, prepared: Prepared, outputs: Columns, estimator: Clusterer, numbers: Array
) -> dict[str, Any] | None:
    """`topics` and the `tree` above them as JSON, in two passes; None if the rows are not text.

    `numbers` gives each of the model's labels its number in the run.
    """
    if not table.texts or (vocabulary := vocabulary_of(prepared.transform)) is None:
        return None
    k = len(numbers)
    rows = prepared.rows.attach(**{n: outputs[n] for n in ("labels", "member_of") if n in outputs})
    sums, mass, sizes, members = reduce_blocks("measuring topics", rows, _measure, k)
    means = (sums / np.where(mass > 0, mass, 1)[:, None]).astype(np.float32)
    chance = np.clip(_READ_IN_ALL // k, _FEWEST_READ, _MOST_READ) / np.maximum(sizes, 1)
    n_kept = min(max(_KEPT_IN_ALL // k, _SHOWN), _MOST_KEPT)
    reading = reduce_blocks(
        "finding keywords",
        rows.attach(text=prepared.select(table.texts)),
        _read,
        *(vocabulary, means, chance, n_kept),
        combine=partial(_merge, n_kept),
    )
    describe = _Describer(reading, mass, column_names(vocabulary))
    typical = _typical(table, prepared, reading.examples)
    topics = [
        {
            "cluster": int(numbers[label]),
            "size": int(sizes[label]),
            "members": int(members[label]),
            "keywords": describe([label]),
            "typical": typical.get(label, []),
            "parents": [],
        }
        for label in range(k)
    ]
    tree = estimator.topic_tree() if isinstance(estimator, HasTopicTree) else []
    for node in tree:
        labels = node["clusters"]
        node.update(clusters=sorted(numbers[labels].tolist()), size=int(sizes[labels].sum()))
        node.update(keywords=describe(labels), parents=[])
        for child in node["children"]:
            below = topics[child["cluster"]] if "cluster" in child else tree[child["node"]]
            below["parents"].append(node["node"])
        node["children"] = [
            {"cluster": topics[child["cluster"]]["cluster"]} if "cluster" in child else child
            for child in node["children"]
        ]
    return {"topics": sorted(topics, key=lambda topic: topic["cluster"]), "tree": tree}


def _measure(block: Block, k: int) -> tuple[Array, ...]:
    labels = np.array(block.columns["labels"], np.int32)
    member_of = block.columns.get("member_of", labels)
    counts = (np.bincount(some[some >= 0], minlength=k) for some in (labels, member_of))
    return *sums_by_label(block.x, block.w, labels, k), *counts


def _read(
    block: Block, vocabulary: Vocabulary, means: Array, chance: Array, n_kept: int
) -> _Reading:
    labels, texts = block.columns["labels"], block.columns["text"]
    luck = block_rng(0, block.number).random(len(labels))
    drawn = np.flatnonzero((labels >= 0) & (luck < chance[labels]))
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
    return _Reading(terms, shares.sum(axis=1), examples)


def _merge(n_kept: int, a: _Reading, b: _Reading) -> _Reading:
    examples = a.examples | b.examples
    for label in a.examples.keys() & b.examples.keys():
        examples[label] = _distinct(sorted(a.examples[label] + b.examples[label]), n_kept)
    return _Reading(a.terms + b.terms, a.mass + b.mass, examples)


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

    def __init__(self, reading: _Reading, mass: Array, names: list[str]) -> None:
        read = reading.mass > 0
        self._mass, self._names, self._examples = mass * read, names, reading.examples
        scale = self._mass / np.where(read, reading.mass, 1)
        self._terms = scipy.sparse.diags_array(scale) @ reading.terms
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
    table: Table, prepared: Prepared, examples: dict[int, list[_Example]]
) -> dict[int, list[dict[str, Any]]]:
    shown = [(label, one) for label, some in examples.items() for one in some[:_SHOWN]]
    places = prepared.positions(np.array([one.position for _, one in shown], np.int64))
    typical: dict[int, list[dict[str, Any]]] = {}
    for (label, one), row, name in zip(shown, places.tolist(), table.ids_at(places), strict=True):
        text = " ".join(one.text.split())[:_SHOWN_CHARACTERS]
        typical.setdefault(label, []).append({"row": row, "id": name, "text": text})
    return typical

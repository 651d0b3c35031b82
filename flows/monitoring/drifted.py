"""Compare a watched sample with the summary of an earlier one, and find what has happened."""

import heapq
from itertools import combinations
from typing import Any

import numpy as np

from swarmcluster.clustering.metrics import drift
from swarmcluster.clustering.metrics.drift import SMALL_EFFECT, Difference
from swarmcluster.flows.monitoring.watched import Column, Watched
from swarmcluster.flows.record.declared import Change, ColumnDrift, ColumnSummaries

_MOST_TERMS = 1000
_LEAST_FOR_A_TERM = 0.05  # of the rows; rarer words come and go in any stream of texts
_LEAST_FACTOR = 1.1  # nearer to 1, a factor cannot be told from a shift
_UNEXPLAINED = 1 / 3  # of a difference, at most, may be left once its cause is undone
_MOST_PAIRED = 20  # columns, among which swaps are sought
_FEW_DIMENSIONS = 2  # if no more of a vector have changed, the worst is told as a column is
_LEVELLED = "category", "tags"


def summarise(watched: Watched) -> ColumnSummaries:
    """What later samples are compared with."""
    series = drift.summarise(watched.values)
    for column in watched.columns:
        if column.form == "category":
            # As Good and Turing found, new values are as likely as those that were seen only once.
            n_once = np.sum((series["known"] - series["zeros"])[column.series] == 1)
            new = column.series[-1]
            series["zeros"][new] = max(series["zeros"][new] - int(n_once * watched.sampled), 0)
    return ColumnSummaries(series=series, terms=_commonest(watched.terms))


def drifted_columns(before: ColumnSummaries, now: Watched) -> list[ColumnDrift]:
    """The columns that have drifted, the most changed first."""
    return _Comparison(before, now).drifted()


def share_outside(before: ColumnSummaries, now: Watched, column: Column) -> float:
    """The share of a column's values that lie outside its usual range, or in no known level."""
    if column.form == "category":
        return float(np.mean(now.values[:, column.series[-1]] == 1))
    series = drift.select(before["series"], column.series)
    return drift.share_outside(series, now.values[:, column.series])


def _commonest(terms: dict[str, int]) -> dict[str, int]:
    """The terms that most rows have, with their counts."""
    return dict(heapq.nsmallest(_MOST_TERMS, terms.items(), key=lambda one: (-one[1], one[0])))


class _Comparison:
    """All differences between a summary and a sample, and their likeliest causes."""

    def __init__(self, before: ColumnSummaries, now: Watched) -> None:
        """Compare all series at once. Each column has an equal part of the risk of an alarm."""
        self.before = before["series"]
        self.terms = before["terms"]
        self.now = now
        widths = np.array([len(column.series) for column in now.columns])
        self.n_series = np.repeat(len(widths) * widths, widths)
        self.found = drift.compare(self.before, now.values, self.n_series)
        self.sizes = self.found.in_values

    def drifted(self) -> list[ColumnDrift]:
        """One finding for each column that has drifted."""
        findings = [(one, its) for one in self.now.columns if (its := self._finding(one))]
        findings.sort(key=lambda pair: -pair[1]["size"])
        numbers = [(one, its) for one, its in findings if one.form == "number"]
        for (a, of_a), (b, of_b) in combinations(numbers[:_MOST_PAIRED], 2):
            if self._is_like(a.series, b.series) and self._is_like(b.series, a.series):
                of_a.update({"change": "swapped", "label": b.name})
                of_b.update({"change": "swapped", "label": a.name})
        return [finding for _, finding in findings]

    def _finding(self, column: Column) -> ColumnDrift | None:
        """The largest change in a column, if it matters."""
        candidates = []
        if self.found.gaps.size[column.series[0]]:
            candidates.append(_made(column, "gaps", self.found.gaps, column.series[0]))
        if self.sizes[column.series].any():
            candidates.append(self._in_values(column))
        if self.terms or self.now.terms:
            candidates.append(self._in_terms(column))
        # A rare flag that is never set any more is broken, however small the difference is.
        lost = [one for one in candidates if one["change"] in ("zeroed", "constant")]
        mattering = lost or [one for one in candidates if one["size"] >= SMALL_EFFECT]
        return max(mattering, key=lambda one: one["size"], default=None)

    def _in_values(self, column: Column) -> ColumnDrift:
        """What has happened to a column's known values."""
        if column.form in _LEVELLED:
            return self._in_levels(column)
        finding = self._in_series(column, column.series)
        moved = [j for j in column.series[1:] if self.sizes[j] >= SMALL_EFFECT]
        if not moved or finding["change"] in ("zeroed", "zeros", "rescaled", "constant"):
            return finding
        worst = max(moved, key=self.sizes.__getitem__)
        finding = self._in_series(column, [worst])
        finding["dimensions"] = [len(moved), len(column.series) - 1, worst - column.series[1]]
        if len(moved) > _FEW_DIMENSIONS:
            finding["change"] = "moved"
        return finding

    def _in_levels(self, column: Column) -> ColumnDrift:
        """The level or the tag whose share has changed most, or else the values that are new."""
        absent = self.found.zeros
        present = Difference(1 - absent.before, 1 - absent.now, absent.size)
        last = column.series[-1]
        has_new = column.form == "category" and present.now[last] > present.before[last]
        if has_new and present.size[last] >= max(self.sizes[column.series].max() / 2, SMALL_EFFECT):
            return _made(column, "new values", present, last)
        levels = column.series[: len(column.labels)]
        is_constant = present.now[levels].max() == 1 and present.now[levels].sum() == 1
        at = int(np.argmax((present.now if is_constant else present.size)[levels]))
        is_constant = is_constant and present.size[levels[at]] > 0
        finding = _made(column, "constant" if is_constant else "mix", present, levels[at])
        finding["label"] = column.labels[at]
        return finding

    def _in_series(self, column: Column, series: list[int]) -> ColumnDrift:
        """What has happened to the first of some series. A factor must explain them all."""
        j = series[0]
        found = self.found
        higher = int(found.higher.size[:, j].argmax()), j
        lower = int(found.lower.size[:, j].argmax()), j
        is_higher = found.higher.size[higher] >= found.lower.size[lower]
        beyond, at = (found.higher, higher) if is_higher else (found.lower, lower)
        finding = _made(column, "higher" if is_higher else "lower", beyond, at)
        finding["value"] = float(self.before["knots"][at])
        if min(found.higher.size[higher], found.lower.size[lower]) > beyond.size[at] / 2:
            finding["change"] = "spread"
            finding["label"] = "above" if is_higher else "below"

        values = self.now.values[:, series]
        known = values[~np.isnan(values).any(axis=1)]
        is_constant = len(known) > 1 and (known == known[0]).all()
        was_constant = not (self.before["below"][:, j].any() or self.before["above"][:, j].any())
        has_more_zeros = found.zeros.now[j] > found.zeros.before[j]
        rival = self.sizes[series].max() / 2 if has_more_zeros else 2 * beyond.size[at]
        if found.zeros.size[j] > 0 and found.zeros.now[j] == 1:
            finding = _made(column, "zeroed", found.zeros, j)
        elif is_constant and not was_constant:
            finding.update({"change": "constant", "value": float(known[0, 0]), "label": None})
        elif column.has_unit and (factor := self._factor(series)):
            finding.update({"change": "rescaled", "factor": factor, "label": None})
        elif found.zeros.size[j] > rival:
            finding = _made(column, "zeros", found.zeros, j)
        finding["size"] = float(self.sizes[series].max())
        return finding

    def _factor(self, series: list[int]) -> float | None:
        """The factor that turns the earlier values of some series into today's, if one does."""
        before = self.before["knots"][:, series[0]].astype(np.float64)
        now = drift.summarise(self.now.values[:, series[:1]])["knots"][:, 0]
        if not (before.all() and now.all()):
            return None
        factor = float(np.median(np.abs(now / before)))
        is_clear = _LEAST_FACTOR <= max(factor, 1 / factor) < np.inf
        return factor if is_clear and self._is_like(series, series, factor) else None

    def _is_like(self, series: list[int], earlier: list[int], factor: float = 1.0) -> bool:
        """Whether some drifted series, divided by a factor, are much as the `earlier` ones were."""
        values = self.now.values[:, series] / np.float64(factor)
        summary = drift.select(self.before, earlier)
        left = drift.compare(summary, values, self.n_series[series]).in_values.max()
        is_comparable = summary["known"].all() and self.sizes[series].any()
        return bool(is_comparable and left <= _UNEXPLAINED * self.sizes[series].max())

    def _in_terms(self, column: Column) -> ColumnDrift:
        """The word, or the column of a sparse matrix, whose share of the rows has changed most."""
        terms = [*(self.terms | _commonest(self.now.terms))]
        # A term that the summary lacks may have been as common as the rarest that it has.
        unlisted = min(self.terms.values()) if len(self.terms) == _MOST_TERMS else 0
        now = np.array([self.now.terms.get(term, 0) for term in terms])
        before = np.array([self.terms.get(term, unlisted) for term in terms])
        n_before = max(self.before["known"][0], before.max())
        n_now = max(np.sum(~np.isnan(self.now.values)), now.max())
        found = drift.difference(before, n_before, now, n_now, len(terms))
        change = found.now - found.before
        is_listed = np.arange(len(terms)) < len(self.terms)  # any other is only known to rise
        found.size[np.where(is_listed, np.abs(change), change) < _LEAST_FOR_A_TERM] = 0
        at = int(found.size.argmax())
        finding = _made(column, "terms", found, at)
        finding["label"] = terms[at]
        return finding


def _made(column: Column, change: Change, found: Difference, at: Any) -> ColumnDrift:
    """A finding that rests on the difference at one place."""
    return ColumnDrift(
        column=column.name,
        form=column.form,
        notation=column.notation,
        change=change,
        size=float(found.size[at]),
        before=float(found.before[at]),
        now=float(found.now[at]),
        value=None,
        label=None,
        factor=None,
        dimensions=None,
    )

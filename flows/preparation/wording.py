"""What the prepare stage tells the user."""

from collections import Counter

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.infer import level_key
from swarmcluster.flows.preparation.fit_transform import Fitted
from swarmcluster.flows.preparation.transform import feature_names, is_from_words, needed_layout
from swarmcluster.flows.record.declared import PreparationSummary, Transform
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count, listed

_MOST_NAMED = 100
# Why a row is set aside.
MISSING, INFINITE = "a missing value", "an infinite value"
_TOO_MANY = "missing values that are not filled in"
_SHORT_CHARACTERS = 200  # a sentence or two, which seldom share a word with others on their subject
_SHOWN_OF_REVISION = 12


def why_no_direction(transform: Transform) -> str:
    """Why a row of zeros is set aside."""
    if transform["encoder"] is not None:
        return "no text"
    return (
        "no text or no known word"
        if is_from_words(transform)
        else "only zeros, and so no direction"
    )


def counted(causes: Counter[str]) -> str:
    """How many rows have each cause, as a phrase."""
    return ", ".join(f"{n:,} {'has' if n == 1 else 'have'} {cause}" for cause, n in causes.items())


def left_out_notices(left_out: dict[str, str]) -> list[str]:
    """One notice for each reason, so that no guess which drops a column goes unnamed."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        names.setdefault(reason, []).append(repr(name))
    return [
        f"The column {its[0]} is {why}, and was left out."
        if len(its) == 1
        else f"The columns {listed(its, _MOST_NAMED)} were left out: each is {why}."
        for why, its in names.items()
    ]


def missing_notices(
    table: Table, transform: Transform, causes: Counter[str], n_missing: Array, n_imputed: int
) -> list[str]:
    """Notices of the rows that were filled in or set aside. `n_missing` is by encoded column."""
    worst = np.argsort(-n_missing, kind="stable")[: np.count_nonzero(n_missing)]
    names = feature_names(transform) if len(worst) else []
    owners = [f.name for f in needed_layout(transform).features if f.form != "number"]
    counts: dict[str, int] = {}
    for place in worst:
        starts = (name for name in owners if names[place].startswith((f"{name}[", f"{name}=")))
        counts.setdefault(next(starts, names[place]), int(n_missing[place]))
    columns = listed(f"{name!r} ({n:,})" for name, n in counts.items())
    filled = f"Missing values were filled in {count(n_imputed, 'row')}, marked `filled`: {columns}."
    notices = [filled] if n_imputed else []
    if total := causes.total():
        said = causes.copy()
        if causes[MISSING] and transform["most_gaps"] and not transform["places"]:
            said[_TOO_MANY] = said.pop(MISSING)
        most = "Most rows, " * (2 * total > table.n_rows)
        notice = (
            f"{most}{total:,} of {table.n_rows:,}{',' if most else ' rows'} "
            f"{'was' if total == 1 else 'were'} set aside as cluster -2: {counted(said)}."
        )
        if causes[MISSING] and counts and transform["most_gaps"] < 1 and not transform["places"]:
            notice += f" Values are missing in {columns}; a run with --impute fills them."
        notices.append(notice)
    return notices


def text_notices(table: Table, transform: Transform) -> list[str]:
    """Advice on how the text became rows. The first block stands for all."""
    if (encoder := transform["encoder"]) is not None and encoder["pooling"] is None:
        return [f"{encoder['name']} does not say how to pool its tokens, so their mean was taken."]
    if is_from_words(transform) and table.texts:
        lengths = [len(text) for text in table.texts[0]() if text]
        if lengths and np.median(lengths) < _SHORT_CHARACTERS:
            return [
                "These texts are short, and were compared by their words. To compare their "
                "meaning, add --embed with a model, such as sentence-transformers/all-MiniLM-L6-v2."
            ]
    return []


def unseen_levels(table: Table, transform: Transform) -> list[str]:
    """Notices of the categories that a stored transform does not know."""
    notices, names = [], needed_layout(transform).categories
    names = names if set(names) <= set(table.layout.categories) else table.layout.categories
    for name, levels in zip(names, transform["levels"], strict=True):
        known = set(map(level_key, levels))
        if unseen := [level for level in table.levels(name) if level_key(level) not in known]:
            notices.append(
                f"{name!r} has values that the fit never saw: {listed(map(repr, unseen))}. "
                "They count as none of the known ones."
            )
    return notices


def _column_steps(transform: Transform) -> list[str]:
    layout, weights, steps = needed_layout(transform), transform["weights"], []
    names = np.array([] if layout.sparse else feature_names(transform), object)
    if plain := [name for name in layout.categories if name not in weights]:
        steps.append(f"encoded {listed(plain)} as 0 and 1")
    if transform["most_gaps"] == 1:
        steps.append(f"filled missing values with {'0' if layout.sparse else 'medians'}")
    if transform["function"] == "log1p":
        steps.append("log1p")
    elif (
        transform["function"] == "arcsinh"
        and transform["cofactors"].all()
        and len(transform["cofactors"]) == 1
    ):
        steps.append(f"arcsinh(x / {transform['cofactors'][0]:g})")
    elif transform["function"] == "arcsinh":
        steps.append(
            f"evened out the skewed {listed(names[transform['cofactors'] > 0])} by arcsinh"
        )
    if transform["fences"] is not None:
        steps.append(
            f"pulled in stray values of {listed(names[np.isfinite(transform['fences'][0])])}"
        )
    if transform["scaling"] != "none":
        robust = transform["scaling"] == "robust"
        steps.append("scaled by median and quartiles" if robust else "standardised")
    if weights:
        heaviest = sorted(weights, key=lambda name: -weights[name])
        each = listed(f"{name} {weights[name]:.0%}" for name in heaviest)
        steps.append(f"weighed by how well other columns explain them: {each}")
    return steps + [f"took {' and '.join(pair)} as a place" for pair in transform["places"]]


def summary(table: Table, fitted: Fitted) -> PreparationSummary:
    """The columns that were used, and the transform's steps."""
    transform, layout = fitted.transform, needed_layout(fitted.transform)
    width, pca = len(transform["offset"]), transform["components"]
    steps = table.layout.steps + _column_steps(transform)
    if transform["embedding"] is not None:
        steps.append(f"TF-IDF of {len(transform['embedding']['vocabulary']['weights']):,} terms")
    if (encoder := transform["encoder"]) is not None:
        revision = encoder["revision"][:_SHOWN_OF_REVISION]
        steps.append(f"embedded by {encoder['name']} at revision {revision}")
    if pca is not None:
        share = pca["variances"].sum() / pca["total_variance"] if pca["total_variance"] else 1
        steps.append(f"reduced to {width} components, which keep {share:.0%} of the variance")
    elif is_from_words(transform) or layout.sparse:
        steps.append(f"reduced to {width} components")
    return {
        "columns": [feature.name for feature in layout.features] or [str(layout.text)],
        "left_out": table.layout.left_out | fitted.left_out,
        "scaling": transform["scaling"],
        "steps": steps,
    }

"""Put a prediction's monitoring and a refit's drifted columns into words.

A finding's `text` holds no value of any cell, so it may go to Prefect. Its `detail` may hold one.
"""

import math
from typing import Any

from swarmcluster.flows.record.declared import ColumnDrift, Monitoring
from swarmcluster.flows.results.notations import written
from swarmcluster.flows.results.wording import clip, number, percent
from swarmcluster.storage.wording import count

_MOST_TOLD = 5
_NEAR_A_POWER = 0.06  # in powers of ten: about 15%
_NO_CLUSTER = {-1: "noise", -2: "set aside"}
_PHRASES = {
    "gaps": "is missing in {now} of the rows, against {before} before",
    "new values": "has new values in {now} of the rows",
    "zeroed": "is 0 in every row",
    "zeros": "is 0 in {now} of the rows, against {before} before",
    "constant": "has the same value in every row",
    "rescaled": "is about {factor} as large as before",
    "swapped": "seems to be swapped with {label!r}",
    "higher": "is higher than before",
    "lower": "is lower than before",
    "spread": "is spread differently than before",
    "mix": "has another mix of values",
    "terms": "has its entries in other columns",
    "moved": "has moved in {n_moved:,} of its {width:,} dimensions",
}
# Where a form of column needs other words. A text's or a vector's own series is its length.
_LENGTHS = {
    "higher": "is longer than before",
    "lower": "is shorter than before",
    "spread": "has other lengths than before",
}
_OF_FORMS = {
    "text": _LENGTHS | {"terms": "uses other words", "constant": "has one length in every row"},
    "vector": _LENGTHS,
    "sparse": _LENGTHS | {"constant": "has one length in every row"},
    "circle": dict.fromkeys(_LENGTHS, "has shifted around its circle"),
}


def monitoring_as_json(found: Monitoring) -> dict[str, Any]:
    """A prediction's monitoring. It lists the shares that are not 0 in both runs."""
    figures = (found[key].tolist() for key in ("numbers", "before", "now", "changed"))
    shares = [
        {"cluster": cluster, "before": before, "now": now, "changed": changed}
        for cluster, before, now, changed in zip(*figures, strict=True)
        if before or now
    ]
    shares.sort(key=lambda one: (one["cluster"] < 0, abs(one["cluster"])))
    drifted = list(map(drift_as_json, found["drifted"]))
    # The model's other IDs were not dropped, and may not even have been counted.
    ids = found["ids"] and {key: one for key, one in found["ids"].items() if key != "dropped"}
    return {"model": found["model"], "shares": shares, "drifted": drifted, "ids": ids}


def drift_as_json(found: ColumnDrift) -> dict[str, Any]:
    """A drifted column, with what happened to it in words."""
    facts = {key: dict(found)[key] for key in ("column", "change", "size", "factor")}
    return facts | {"text": _text(found), "detail": _detail(found)}


def largest_changes(shares: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The shares that have changed, and then the others, each by their falling difference."""
    return sorted(shares, key=lambda one: (not one["changed"], -abs(one["now"] - one["before"])))


def changed_shares(shares: list[dict[str, Any]]) -> str:
    """The largest of the changed shares as a phrase; "" if none has changed."""
    return _first_few(
        [
            f"{_NO_CLUSTER.get(one['cluster'], 'cluster ' + str(one['cluster']))} from "
            f"{percent(one['before'])} to {percent(one['now'])}"
            for one in largest_changes([one for one in shares if one["changed"]])
        ]
    )


def drift_lines(drifted: list[dict[str, Any]]) -> list[str]:
    """A line for each of the most changed columns, with its detail."""
    lines = [
        f"{clip(one['column'])} {one['text']}" + (f": {one['detail']}" if one["detail"] else "")
        for one in drifted[: 2 * _MOST_TOLD]
    ]
    if len(drifted) > len(lines):
        lines.append(f"and {len(drifted) - len(lines):,} more")
    return lines


def drift_notices(drifted: list[dict[str, Any]], since: str) -> list[str]:
    """The notice that names the drifted columns, if there are any."""
    if not drifted:
        return []
    told = _first_few([f"{one['column']!r} {one['text']}" for one in drifted])
    verb = "has" if len(drifted) == 1 else "have"
    return [f"{count(len(drifted), 'column')} {verb} drifted since {since}: {told}."]


def monitoring_notices(monitoring: dict[str, Any]) -> list[str]:
    """The notices about a prediction's drifted columns and changed shares."""
    notices = drift_notices(monitoring["drifted"], "the model's run")
    if changed := changed_shares(monitoring["shares"]):
        notices.append(f"Shares of the rows have changed since the model's run: {changed}.")
    return notices


def _first_few(phrases: list[str]) -> str:
    """Join the first phrases, which may hold commas, and count the rest."""
    told = "; ".join(phrases[:_MOST_TOLD])
    return told if len(phrases) <= _MOST_TOLD else f"{told}; and {len(phrases) - _MOST_TOLD:,} more"


def _text(found: ColumnDrift) -> str:
    """What happened to a column, as the words that follow its name."""
    change = found["change"]
    n_moved, width, worst = found["dimensions"] or (0, 0, 0)
    phrases = _PHRASES if n_moved else _PHRASES | _OF_FORMS.get(found["form"], {})
    text = phrases[change].format(
        before=percent(found["before"]),
        now=percent(found["now"]),
        factor=_factor(found["factor"] or 1),
        label=found["label"],
        n_moved=n_moved,
        width=width,
    )
    if n_moved and change != "moved":
        moved = _PHRASES["moved"].format(n_moved=n_moved, width=width)
        return f"{moved}, of which number {worst} {text}"
    return text


def _factor(factor: float) -> str:
    """Write a factor as "1.2 times" or "1/100", and as a power of ten if it is near one."""
    power = abs(math.log10(factor))
    if power > 0.5 and abs(power - round(power)) < _NEAR_A_POWER:
        power = round(power)
    if factor > 1:
        return f"{number(float(f'{10**power:.2g}'))} times"
    return f"1/{number(float(f'{10**power:.2g}'))}" if factor < 0.5 else f"{factor:.2g} times"


def _detail(found: ColumnDrift) -> str:
    """The figures behind a finding that its text leaves out; "" if there are none."""
    change, label, value = found["change"], found["label"], found["value"]
    shares = f"{percent(found['now'])} of the rows, against {percent(found['before'])} before"
    if change in ("mix", "terms"):
        return f"{clip(label, 40)!r} is in {shares}"
    is_length = found["form"] in ("text", "vector", "sparse") and not found["dimensions"]
    if change == "constant" and not is_length:
        return repr(clip(label, 40)) if value is None else written(value, found["notation"])
    if value is None or change not in ("higher", "lower", "spread"):
        return ""
    side = label or ("above" if change == "higher" else "below")
    if found["form"] == "circle":
        side = {"above": "after", "below": "before"}[side]
    unit = " characters" if found["form"] == "text" else ""
    limit = f"{side} {written(value, found['notation'])}{unit}"
    return f"{'its length' if is_length else 'it'} is {limit} in {shares}"

"""Which columns are a latitude and a longitude. Two columns of degrees look like any others, so
it takes both their names and their ranges.
"""

import re

import numpy as np

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.sphere import on_the_globe
from swarmcluster.flows.columns.infer import name_words
from swarmcluster.flows.preparation.sample import Sample
from swarmcluster.flows.preparation.transform import needed_layout, spans
from swarmcluster.flows.record.declared import Transform

_LATITUDE = re.compile(
    r"\blat(?=\d*\b)|latitud(e|ine)?|\bbreite(ngrad)?\b|breedtegraad|широта|enlem|纬度|緯度|위도"
)
_LONGITUDE = re.compile(
    r"\b(lon|long|lng)(?=\d*\b)|longt?itud(e|ine)?|\b(länge(ngrad)?|laenge)\b|lengtegraad"
    r"|долгота|boylam|经度|經度|経度|경도"
)
_IN_RANGE = 0.95  # the others are stand-ins for a missing place, such as 999


def find_places(transform: Transform, sample: Sample) -> list[list[str]]:
    """The pairs of columns whose names differ only as "pickup lat" and "pickup lon" do."""
    numbers = [name for name, kind, _ in needed_layout(transform).features if kind == "number"]
    latitudes, longitudes = (
        {rest: name for name in numbers if (rest := _without(word, name)) is not None}
        for word in (_LATITUDE, _LONGITUDE)
    )
    pairs = [[name, longitudes[rest]] for rest, name in latitudes.items() if rest in longitudes]
    return [pair for pair in pairs if pair[0] != pair[1] and _in_range(transform, sample, pair)]


def only_place(transform: Transform, sample: Sample) -> list[str]:
    """The one pair that `--metric haversine` can mean."""
    found, features = find_places(transform, sample), needed_layout(transform).features
    if len(found) == 1 and (len(features) == 2 or not needed_layout(transform).chosen):
        return found[0]
    pair = [name for name, kind, _ in features if kind == "number"]
    if len(pair) == len(features) == 2 and _in_range(transform, sample, pair):
        return pair
    raise DataError(
        "--metric haversine takes a latitude and a longitude in degrees. "
        "Name those two, in that order, with --columns."
    )


def _without(word: re.Pattern[str], name: str) -> str | None:
    rest, count = word.subn("", name_words(name), count=1)
    return rest if count else None


def _in_range(transform: Transform, sample: Sample, pair: list[str]) -> bool:
    places = sample.x[:, [spans(transform)[name].start for name in pair]]
    places = places[np.isfinite(places).all(axis=1)]
    return bool(len(places)) and bool(on_the_globe(places).mean() >= _IN_RANGE)

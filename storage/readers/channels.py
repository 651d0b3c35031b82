"""What a cytometer's channels are called, which of them are markers, and how to scale those."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from swarmcluster.storage.readers.names import distinct_names

SCATTER = "scatter"
VIABILITY = "viability"
_DNA = "DNA"
_BARCODE = "a barcode"
_BEAD = "beads"
_NO_MARKER = "no marker"
_AREA = "pulse area"
_HEIGHT = "pulse height"
_WIDTH = "pulse width"

# These are matched against whole names, as lower-case words with single spaces between them.
_OF_THE_INSTRUMENT = {
    "time": r"(computed )?time( .*)?|hdr t",
    SCATTER: r"([bvr]|violet )?(fsc|ssc|bsc)\d*( .*)?|[fs]s\d*( .*)?|(.* )?scatter( .*)?",
    "event length": r"(event|cell) ?length",
    _WIDTH: r"pulse width|tof",
    "a Gaussian parameter": r"center|offset|width|residual|amplitude",
    "bookkeeping": r"hdr .*|(event|cell|file|sample) ?(id|no|num|number|count|index)?"
    r"|(bead|mahalanobis|bc separation) ?dist|(t ?sne|umap)\d*( .*)?",
}
# These are searched for among the words of a stain's name.
_OF_THE_STAIN = {
    VIABILITY: r"l ?d|live ?(dead)?|dead|viab\w*|cis ?(platin|pt)?|zombie\w*|ghost|7 ?aad|pi"
    r"|propidium|fv[ds]\d*|sytox|dapi",
    _DNA: r"dna ?\d?|intercalator|iridium|hoechst\w*|draq\d",
    _BARCODE: r"m?bc ?\d*|barcod\w*",
    _BEAD: r"(eq\d?)?beads?\d*|eq\d?",
    _NO_MARKER: r"empty|blank|unused|bc?kgd?\d*|background|env(iron\w*)?|contam\w*|noise"
    r"|argon|iodine|xenon|ca?esium|barium|lead",
}
# What these isotopes measure in a mass cytometer, unless an antibody is named for them.
_OF_THE_MASS = {
    **dict.fromkeys((102, 104, 105, 106, 108, 110), _BARCODE),
    140: _BEAD,
    **dict.fromkeys((191, 193), _DNA),
    **dict.fromkeys((194, 195, 198), VIABILITY),
}
_MASS_CHANNEL = re.compile(r"\(?([A-Z][A-Za-z]{0,3}) ?(\d{2,3})\)?D[id]\b")
# The forms in which a detector's signal is recorded, by the last word of a channel's name.
_FORMS = {
    "log": "a logarithmic copy",
    **dict.fromkeys(("a", "area"), _AREA),
    **dict.fromkeys(("h", "height"), _HEIGHT),
    "lin": "a linear copy",
    **dict.fromkeys(("w", "width"), _WIDTH),
}
_SIGNAL = re.compile(rf"(.+)[- ]({'|'.join(_FORMS)})", re.I)
_COMPENSATED_COPY = re.compile(r"(?:FJ)?Comp-(.+)|<(.+)>")
_FEWEST_NAMED = 2  # with so many named markers, the panel was filled in, and the rest is unused

# The cofactors that are customary in the field.
_MASS_COFACTOR = 5.0
_SPECTRAL_COFACTOR = 6000.0
_FLOW_COFACTOR = 150.0
_FLOW_BITS = 18  # of the scale that this cofactor suits; other scales go in proportion
_SPECTRAL = re.compile(r"aurora|northern ?lights|id7000|spectral", re.I)
_MASS = re.compile(r"cytof|helios|dvs", re.I)
_LARGEST_ARCSINH = 15  # arcsinh(2²⁴ / 150) is 12, and even unstained cells are brighter than this


class Channel(NamedTuple):
    """One parameter of an FCS file."""

    detector: str  # $PnN
    label: str  # $PnS, which is the marker if anyone has entered it
    top: float  # of its linear scale


class Instrument(NamedTuple):
    """A kind of cytometry, and the cofactor of its arcsinh: 0 if none is needed."""

    name: str
    cofactor: float


def column_names(channels: Sequence[Channel]) -> list[str]:
    """Each channel's marker, or else its detector.

    A repeated marker gets its detector too, so that its name does not depend on the order.
    """
    channels = _with_shared_stains(channels)
    names = [channel.label or channel.detector for channel in channels]
    copies = _copies(channels)
    everywhere = Counter(names)
    originals = Counter(n for n, c in zip(names, channels, strict=True) if c.detector not in copies)
    return distinct_names(
        f"{name} [{one.detector}]"
        if (everywhere if one.detector in copies else originals)[name] > 1
        else name
        for name, one in zip(names, channels, strict=True)
    )


def reasons_left_out(channels: Sequence[Channel]) -> list[str | None]:
    """For each channel, what it is; None if it is a marker."""
    channels = _with_shared_stains(channels)
    copies = _copies(channels)
    reasons = [_purpose(channel) or copies.get(channel.detector) for channel in channels]
    named = [bool(_stain(channel)) for channel in channels]
    if sum(n and not why for n, why in zip(named, reasons, strict=True)) < _FEWEST_NAMED:
        return reasons
    return [why or (None if n else _NO_MARKER) for n, why in zip(named, reasons, strict=True)]


def instrument_of(cytometer: str, markers: Sequence[Channel], brightest: float) -> Instrument:
    """The kind of cytometer, by its name, its markers' channels and their largest value."""
    top = max((marker.top for marker in markers), default=2**_FLOW_BITS)
    if _MASS.search(cytometer) or any(_MASS_CHANNEL.search(one.detector) for one in markers):
        found = Instrument("mass cytometry", _MASS_COFACTOR)
    elif _SPECTRAL.search(cytometer):
        found = Instrument("spectral flow cytometry", _SPECTRAL_COFACTOR)
    else:
        # Programs that save a file again may give its largest value as the top, so it is rounded.
        cofactor = _FLOW_COFACTOR * 2.0 ** (math.ceil(math.log2(max(top, 1))) - _FLOW_BITS)
        found = Instrument("flow cytometry", min(float(f"{cofactor:.2g}"), _SPECTRAL_COFACTOR))
    # On a scale that ends at 1,000, dim cells do have such small values.
    is_too_dim = brightest <= _LARGEST_ARCSINH and found.cofactor >= _MASS_COFACTOR
    if is_too_dim or max(top, brightest) <= _LARGEST_ARCSINH:
        return Instrument("cytometry that is already transformed", 0.0)
    return found


def _words(name: str) -> str:
    """A name as lower-case words with single spaces between them."""
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _stain(channel: Channel) -> str:
    """The words of the label that say more than the detector does: "cd3" of "141Pr_CD3"."""
    words = _words(channel.label)
    if words == _words(channel.detector) or _signal(channel.label) == _signal(channel.detector):
        return ""
    if isotope := _MASS_CHANNEL.search(channel.detector):
        element = isotope[1].lower()
        mass = isotope[2]
        # Cadmium is Cd, but CD112 is a marker.
        if re.fullmatch(rf"CD{mass}", channel.label):
            return words
        forms = rf"\b({element} ?{mass}|{mass} ?{element}|{mass})( ?d[id])?\b"
        return re.sub(forms, "", words, count=1).strip()
    return words


def _purpose(channel: Channel) -> str | None:
    """What a channel measures if that is no marker, such as scatter or DNA; otherwise None."""
    detector = _words(channel.detector)
    stain = _stain(channel)
    for purpose, pattern in _OF_THE_INSTRUMENT.items():
        if re.fullmatch(pattern, detector) or re.fullmatch(pattern, stain):
            return purpose
    for purpose, pattern in _OF_THE_STAIN.items():
        if re.search(rf"\b({pattern})\b", stain or detector):
            return purpose
    isotope = None if stain else _MASS_CHANNEL.search(channel.detector)
    return _OF_THE_MASS.get(int(isotope[2])) if isotope else None


def _signal(name: str) -> tuple[str, str | None]:
    """The detector and the form that a name gives: "FL2" and pulse height for "FL2-H"."""
    found = _SIGNAL.fullmatch(name)
    return (found[1], _FORMS[found[2].lower()]) if found else (name, None)


def _by_detector(channels: Sequence[Channel]) -> list[dict[str, Channel]]:
    """For each detector, its channels by their form, from the best form to the worst.

    The area is better than the height, but analog instruments record heights, and one detector's
    area only to tell doublets apart.
    """
    detectors: dict[str, dict[str, Channel]] = defaultdict(dict)
    for channel in channels:
        detector, form = _signal(channel.detector)
        if form and form != _WIDTH:
            detectors[detector][form] = channel
    dyes = (forms for name, forms in detectors.items() if not _purpose(Channel(name, "", 0)))
    lone = Counter(form for forms in dyes if len(forms) == 1 for form in forms)
    order = [*([_HEIGHT] if lone[_HEIGHT] > lone[_AREA] else []), *_FORMS.values()]
    return [{form: held[form] for form in order if form in held} for held in detectors.values()]


def _with_shared_stains(channels: Sequence[Channel]) -> list[Channel]:
    """The channels, of which each detector's best has the stain that was entered for any form."""
    labels = {}
    for forms in _by_detector(channels):
        best, *others = forms.values()
        if not _stain(best) and (stained := next(filter(_stain, others), None)):
            labels[best] = stained.label
    return [one._replace(label=labels.get(one, one.label)) for one in channels]


def _copies(channels: Sequence[Channel]) -> dict[str, str]:
    """The detectors whose signal another channel holds in a better form, and what they are."""
    detectors = [channel.detector for channel in channels]
    lesser = (pair for forms in _by_detector(channels) for pair in list(forms.items())[1:])
    copies = {channel.detector: form for form, channel in lesser}
    copies |= {one: _WIDTH for one in detectors if _signal(one)[1] == _WIDTH}
    compensated = filter(None, map(_COMPENSATED_COPY.fullmatch, detectors))
    return copies | {one[1] or one[2]: "uncompensated" for one in compensated}


def has_compensated_copies(channels: Sequence[Channel]) -> bool:
    """Whether an analysis program has saved the channels with its own compensation."""
    return any(_COMPENSATED_COPY.fullmatch(channel.detector) for channel in channels)

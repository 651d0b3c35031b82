"""The units that numbers are written with, and how they are converted."""

import math
import re
from typing import NamedTuple

MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9, "Bn": 1e9, "mn": 1e6, "Mio": 1e6}
MULTIPLES |= {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_OF_MONEY = MULTIPLES | {"m": 1e6, "MM": 1e6, "b": 1e9, "T": 1e12}  # otherwise metres, bytes, tons
CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₩₹₽₺]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|BRL|SEK|Rs\.?"
_CURRENCY = re.compile(CURRENCY)
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "Rs": "₹", "Rs.": "₹"}

_PREFIXES = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 0.01, "d": 0.1, "": 1.0, "k": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12}
_WITH_PREFIXES = "m", "g", "l", "L", "W", "Wh", "V", "Ah", "Hz", "Pa", "J", "bps"
# By the unit in which they are given. Each key lists spellings, in the singular.
_OTHERS: dict[str, dict[str, float]] = {
    "m": {"meter|metre": 1, "centimeter|centimetre": 0.01, "millimeter|millimetre": 1e-3}
    | {"kilometer|kilometre": 1e3, "in|inch|inche|\"|''": 0.0254, "yd|yard": 0.9144}
    | {"ft|foot|feet|'": 0.3048, "mi|mile": 1609.344},
    "g": {"gram|gr|gm": 1, "kilo|kilogram": 1e3, "t|tonne": 1e6, "lb|pound": 453.59237}
    | {"oz|ounce": 28.349523125},
    "l": {"liter|litre|ltr": 1, "cc": 1e-3, "gal|gallon": 3.785411784, "fl oz": 0.0295735296},
    "W": {"watt": 1, "hp|bhp": 745.69987},
    "Pa": {"bar": 1e5, "mbar|hPa": 100, "psi": 6894.757},
    "J": {"cal": 4.184, "kcal": 4184},
    "m/s": {"m/s": 1, "km/h|kph|kmh|kmph": 1 / 3.6, "mph": 0.44704, "kn|kt|knot": 0.514444},
    "m2": {"m2|sqm|sq m": 1, "ft2|sqft|sq ft|sq. ft": 0.09290304, "km2": 1e6, "ha": 1e4}
    | {"acre": 4046.8564224},
    "byte": {"byte": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
    | {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
}


class Unit(NamedTuple):
    """A unit, in which x is (x − zero) · size of its dimension's base."""

    dimension: str  # "" for a bare number
    size: float = 1.0
    zero: float = 0.0


_UNITS = {
    prefix + base: Unit(base.replace("L", "l"), size)
    for base in _WITH_PREFIXES
    for prefix, size in _PREFIXES.items()
}
_UNITS |= {
    spelling: Unit(base, size)
    for base, sizes in _OTHERS.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split("|")
}
_UNITS |= dict.fromkeys(["°C", "° C", "C"], Unit("°C"))
_UNITS |= dict.fromkeys(["°F", "° F", "F"], Unit("°C", 5 / 9, 32))
# Where case alone tells two units apart, careless spelling means the smaller: "MG" is a milligram.
_IN_ANY_CASE = {
    spelling.lower(): unit
    for spelling, unit in sorted(_UNITS.items(), key=lambda item: -item[1].size)
    if len(spelling) > 1 or spelling in "glW"
}


def unit_of(before: str, after: str) -> tuple[Unit, float, str]:
    """Read what stands around a number: its unit, any multiple such as K, and the unit's spelling.

    An unknown word is a dimension of its own, as is each currency.
    """
    if sign := _CURRENCY.search(after):
        before = before or sign[0]
        after = after.replace(sign[0], "", 1).strip()
    first, _, rest = after.removesuffix("+").partition(" ")
    multiples = _OF_MONEY if before else MULTIPLES
    multiple = multiples.get(first, multiples.get(first.lower(), 1.0) if first[1:] else 1.0)
    spelling = (rest if multiple > 1 else f"{first} {rest}").strip().removesuffix(".")
    singular = spelling.removesuffix("s") or spelling
    if before:
        return Unit(_SIGNS.get(before, before) + singular.lower()), multiple, spelling
    known = _UNITS.get(spelling) or _IN_ANY_CASE.get(spelling.lower())
    known = known or _IN_ANY_CASE.get(spelling.lower().removesuffix("s"))
    return known or Unit(singular.lower()), multiple, spelling


def conversion(before: str, after: str, to: Unit) -> tuple[float, float]:
    """The factor and the offset that take a number to a unit; NaN if its dimension is another.

    A bare number is in that unit already.
    """
    unit, multiple, _ = unit_of(before, after)
    if not unit.dimension:
        return multiple, 0.0
    if unit.dimension != to.dimension:
        return math.nan, math.nan
    ratio = unit.size / to.size
    return multiple * ratio, to.zero - unit.zero * ratio

"""What a column's name says about it."""

import re

# Values alone cannot tell spend from age or a marker's intensity, so an amount is known by name.
_AMOUNT_WORDS = """
    amount arr balance bookings charge charges claims clicks clv cost costs deposits donations
    expenditure expenses fees gmv income ltv monetary mrr orders paid payments premium profit
    purchases qty quantity revenue revenues sales spend spending spent transactions turnover
    units visits
"""
# With one of these, it is a figure about an amount, and its sum means nothing.
_DERIVED_WORDS = """
    age average avg band change class code date day days decile flag growth has hour hours id index
    is level ln log max mean median min minutes month months norm normalised normalized pct per
    percent percentage quartile rank rate ratio recency scaled score sd seconds segment share since
    std tier time type unit week weeks year years z zscore
"""
_AMOUNTS, _DERIVED = set(_AMOUNT_WORDS.split()), set(_DERIVED_WORDS.split())
# At anything but letters and digits, and at the humps of "monthlyCharges" and "TVChannels".
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")


def words(name: str) -> list[str]:
    """The words of a name, in their own case."""
    return [word for word in _BETWEEN_WORDS.split(name) if word]


def is_amount(name: str) -> bool:
    """Whether it names something that adds up over rows, such as spend or orders."""
    said = {word.lower() for word in words(name)}
    return bool(said & _AMOUNTS) and not said & _DERIVED and "%" not in name

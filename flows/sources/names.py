"""What the names of a log's columns say, beyond the rules in `flows/columns/names.py`."""

import re

from swarmcluster.flows.columns import names

_NUMBERED = r"( ?(id|uuid|no|nr|num|number|key|code|ref))?"
_ENTITY = re.compile(
    r"(.* )?(customer|cust|user|household|client|account|member|patient|donor|subject|visitor"
    rf"|shopper|buyer|subscriber|player|student|device|card|kunden?|cliente){_NUMBERED}"
)
_ORDER = re.compile(
    r"(.* )?(order|invoice|basket|cart|receipt|ticket|bill|booking|transaction|txn|purchase"
    rf"|session|visit|trip){_NUMBERED}"
)
_THING = re.compile(
    r"(.* )?(product|item|article|stock|store|shop|branch|station|merchant|category|department"
    rf"|brand|campaign|type|status|batch|plate){_NUMBERED}"
)

_STARTS = {"start", "started", "begin", "pickup", "departure", "checkin", "opened"}
_ENDS = {"end", "ended", "stop", "stopped", "finish", "dropoff", "arrival", "checkout", "closed"}
_OF_THE_ENTITY = {
    *("birth", "born", "dob", "birthday", "birthdate", "signup", "registered", "registration"),
    *("joined", "join", "since", "first", "last", "release", "expiry", "expires"),
}
_AFTERWARDS = _ENDS | {
    *("ship", "shipped", "shipping", "delivery", "delivered", "due", "return", "returned"),
    *("updated", "modified", "approved", "estimated", "cancelled", "loaded", "processed"),
}
# From the surest name for what was paid to the least sure.
_MONEY = (
    *("spend", "spent", "revenue", "sales", "amount", "amt", "total", "paid", "payment", "gmv"),
    *("turnover", "umsatz", "betrag", "montant", "importe", "valor", "monetary", "value"),
    *("subtotal", "fare", "charge", "charges", "donation"),
)
_PRICES = {"price", "unitprice", "cost", "preis", "einzelpreis", "prix", "precio"}
_QUANTITIES = {"quantity", "qty", "units", "menge", "anzahl", "quantité", "cantidad"}
_BESIDE_THE_PRICE = {
    *("disc", "discount", "coupon", "tax", "vat", "fee", "fees", "shipping", "freight", "tip"),
    *("tolls", "refund", "profit", "margin"),
}
_USE = {"duration", "seconds", "minutes", "hours", "bytes", "distance", "km", "miles", "count"}
_NO_SUM = {"pct", "percent", "rate", "ratio", "score", "balance", "avg", "mean", "average"}
_OF_ONE = {"unit", "each", "per"}


def _words(name: str) -> set[str]:
    """The lower-case words of a name."""
    return set(names.normalised(name).split())


def is_entity(name: str) -> bool:
    """Whether it names someone who has many events, as "customer_id" and "patient" do."""
    return _ENTITY.fullmatch(names.normalised(name)) is not None


def is_order(name: str) -> bool:
    """Whether it numbers an occasion that several events share, as "InvoiceNo" does."""
    return _ORDER.fullmatch(names.normalised(name)) is not None


def is_code(name: str) -> bool:
    """Whether whole numbers under this name stand for things, and so must not be added up."""
    is_thing = _THING.fullmatch(names.normalised(name)) is not None
    return is_thing or is_entity(name) or is_order(name) or names.is_serial(name)


def is_start(name: str) -> bool:
    """Whether a date of this name is when an event began."""
    return bool(_words(name) & _STARTS)


def is_end(name: str) -> bool:
    """Whether a date of this name is when an event ended."""
    return bool(_words(name) & _ENDS)


def is_of_the_entity(name: str) -> bool:
    """Whether a date of this name has nothing to do with the event, as a birthday has not."""
    return bool(_words(name) & _OF_THE_ENTITY)


def is_afterwards(name: str) -> bool:
    """Whether a date of this name is of what followed the event, such as its delivery."""
    return bool(_words(name) & _AFTERWARDS)


def is_quantity(name: str) -> bool:
    """Whether it names how many were bought."""
    return bool(_words(name) & _QUANTITIES)


def is_price(name: str) -> bool:
    """Whether it names a price, which may be that of one unit."""
    said = _words(name)
    is_of_one = bool(said & _OF_ONE and said & {*_MONEY})
    is_plain = bool(said & _PRICES) and not said & {*_MONEY, "line", "extended"}
    return (is_of_one or is_plain) and not said & (_BESIDE_THE_PRICE | _NO_SUM)


def money_rank(name: str) -> int | None:
    """How surely it names all that was paid in an event, from 0; None if it does not."""
    said = _words(name)
    if is_price(name) or said & (_BESIDE_THE_PRICE | _NO_SUM | _QUANTITIES | _USE):
        return None
    ranked = [*_MONEY, *sorted(_PRICES)]
    return next((rank for rank, word in enumerate(ranked) if word in said), None)


def is_on_the_bill(name: str) -> bool:
    """Whether it names a part of what was paid: a sum, a quantity, a price, a tax or a discount."""
    return bool(_words(name) & {*_MONEY, *_PRICES, *_QUANTITIES, *_BESIDE_THE_PRICE})


def adds_up(name: str) -> bool:
    """Whether the sum of a column over events means something."""
    said = _words(name)
    if said & _NO_SUM or is_price(name):
        return False
    return is_on_the_bill(name) or names.is_amount(name) or bool(said & _USE)

"""All the rules about what a column's name says. Each takes the name as the input spells it."""

import re
from collections.abc import Iterable
from functools import lru_cache

# At anything but letters and digits, and at the humps of "monthlyCharges" and "TVChannels".
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")

# These patterns match a whole name, as lower-case words with single spaces between them.
_INDEX = re.compile(r"unnamed( 0)+( \d+)?|index( level \d+)?|level 0|idx|row ?(num|number|no)?")
_ID = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*|(row|user|cust|customer|item|doc)id")
_SERIAL = re.compile(r"(.* )?(no|nr|num|number|key|code|index|serial|ref|sku)|.*(id|번호|番号)")
_WORD_IN_ID = re.compile(r".*(pa|ac|b|lip|flu|val|gr)id")  # "paid" and "acid" end in id too
_POSTAL_OR_PHONE = re.compile(
    r"(.* )?(zip|(zip|post|postal|bar) ?code|plz|phone( no| number)?|ssn|isbn|ean)"
)
_LABEL = re.compile(r"(true )?(labels?|class|target|cluster|truth)")
_DATE = re.compile(r"(?!.* (to|since|from|until|by|per) )(.* )?(date|datetime|timestamp)")
_HOUR = re.compile(r"(.* )?(hour( ?of ?(the )?day)?|time of day)|hour of .*")
_WEEKDAY = re.compile(r"(.* )?(week ?day|day ?of ?(the )?week|dow|wday)( (num|number|no))?")
_MONTH = re.compile(r"(.* )?(month|mnth)( (of year|num|number|no))?|month of .*")
_DIRECTION = re.compile(
    r"(.* )?(direction|dir|wdir|winddir|bearing|heading|azimuth|compass|course|aspect|hue|angle"
    r"|wind (deg|degrees?))( ?(deg|degrees|\d+ ?[a-z]*))?"
)
_DURATION = re.compile(
    r"(.* )?(duration|elapsed|length|pace|lap|split|runtime|wait|waiting|delay|spent|tenure|age"
    r"|term|sleep$|hours|minutes|total|avg|average|(run|finish|chip|net|talk|hold|handle|handling|response"
    r"|travel|watch|screen|sleep|play|moving|idle|cook|prep|lead) time|time (on|in|to|taken))( .*)?"
)
_MOMENT = re.compile(r"(.* )?(hour|at|start|end|arrival|departure|time of day)( .*)?")
_EVENT_HOUR = re.compile(
    r"hr|(.* )?(hour ?of ?(the )?day|time of day)|hour( of .*)?|(.* )?(start|end|begin|arrival|arr"
    r"|departure|dep|pickup|dropoff|checkin|checkout|login|signup|order|purchase|transaction|txn"
    r"|visit|session|call|event|post|delivery|created|open|close|peak|local|utc|day|preferred"
    r"|favou?rite|usual|typical|active) hour"
)
_PRICED = re.compile(r"(.* )?(rate|wage|pay|fee|rent|fare|usd|eur)( .*)?")
_TERM = re.compile(
    r"(.* )?(term|tenor|tenure|maturity|age|period|horizon|contract|warranty|subscription)( .*)?"
)
_OF_ANY_UNIT = re.compile(r"\b(length|total|avg|average)\b")
_TIMED = re.compile(r".*(time|clock|zeit|heure|hora).*")
_SCORE = re.compile(r"(.* )?(scores?|ratio|odds|verse)( \d+)?")
_IN_HOURS = re.compile(r"(.* )?(hours?|hrs?|hh|sleep|worked|shift|flight)( .*)?")
_NAME_OR_ADDRESS = re.compile(r"(.* )?(name|address|street|title|url|path)")
_MONEY = re.compile(r"(.* )?(prices?|msrp|mrp|fare|rent|fee|plan|value|usd|eur)( .*)?")
_PERCENTAGE = re.compile(r"(.* )?(pct|perc|percent|percentage|percentile|share|discount)( .*)?")
_PERIOD_OR_CODE = re.compile(
    r"(.* )?(code|batch|month|week|weekday|day|hour|minute|second|quarter)"
)
_RATE = re.compile(r".* (per|a|each|last|this|next) .*")
_QUANTITY = re.compile(
    r".* (to|since|from|until|by|per|a|each|on|at|in) .*|(.* )?(price|cost|amount|sales|revenue"
    r"|income|salary|spend|spent|total|sum|mean|avg|average|count|steps|views|visits)( .*)?"
)
_CLOCK = re.compile(r"(.* )?(time|clock|elapsed|frame|tick|seq|sequence|counter)( .*)?|t")
_NUMBERING = re.compile(
    r"(?!(number|num|no|n) ).* (number|no|nr)|(.* )?(kit|shirt|jersey|bib|seat|room)"
    r"|store|shop|branch|agent|company|station|route|ward|district"
)
_COUNTER = re.compile(r"(event|cell) (length|number|count)")

# These match one word of a name.
_AXIS = re.compile(r"\b([xyz]|eastings?|northings?)\b")
_LATITUDE = re.compile(
    r"\blat(?=\d*\b)|latitud(e|ine)?|\bbreite(ngrad)?\b|breedtegraad|широта|enlem|纬度|緯度|위도"
)
_LONGITUDE = re.compile(
    r"\b(lon|long|lng)(?=\d*\b)|longt?itud(e|ine)?|\b(länge(ngrad)?|laenge)\b|lengtegraad"
    r"|долгота|boylam|经度|經度|経度|경도"
)
_TIME_WORDS = {
    *("date", "datetime", "timestamp", "time", "ts", "day", "dob", "at", "on", "datum"),
    *("created", "updated", "modified", "joined", "born", "birthday", "since"),
}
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

# For the columns of a log.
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
_PAID = (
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


def words(name: str) -> list[str]:
    """Split a name into its words, in their own case, for showing it."""
    return [word for word in _BETWEEN_WORDS.split(name) if word]


@lru_cache(maxsize=1)  # the rules are tried on one name after another
def normalised(name: str) -> str:
    """Write a name as lower-case words with single spaces between them, for matching it."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _matches(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a pattern matches the whole of a normalised name."""
    return pattern.fullmatch(normalised(name)) is not None


def is_index(name: str) -> bool:
    """Whether it is a name that programs give to a saved row index, such as "Unnamed: 0"."""
    return _matches(_INDEX, name)


def is_unnamed(name: str) -> bool:
    """Whether it is the name that pandas gives to a column without a heading."""
    return normalised(name).startswith("unnamed")


def is_id(name: str) -> bool:
    """Whether it says outright that the column identifies something, as "customer_id" does."""
    return _matches(_ID, name)


def ends_as_serial(name: str) -> bool:
    """Whether it ends as the name of a serial number does: in "no", "key" or "id"."""
    return _matches(_SERIAL, name)


def is_serial(name: str) -> bool:
    """Whether it ends as the name of a serial number does, and not in a word such as "paid"."""
    return ends_as_serial(name) and not _matches(_WORD_IN_ID, name)


def is_postal_or_phone(name: str) -> bool:
    """Whether it names digits that are no number, such as a postcode, a phone or an ISBN."""
    return _matches(_POSTAL_OR_PHONE, name)


def is_label(name: str) -> bool:
    """Whether it names a known class, such as "label" or "target"."""
    return _matches(_LABEL, name)


def is_date(name: str) -> bool:
    """Whether it surely names a date: "order date" does, but not "spend to date"."""
    return _matches(_DATE, name)


def may_be_date(name: str) -> bool:
    """Whether it starts or ends with a word that dates often have, such as "created" or "at"."""
    said = normalised(name).split()
    return bool(_TIME_WORDS & {*said[:1], *said[-1:]})


def is_quantity(name: str) -> bool:
    """Whether it names something that is measured or counted, such as "time on site"."""
    return _matches(_QUANTITY, name)


def is_period_or_code(name: str) -> bool:
    """Whether it names a period or a code, as "hour" does but not the rate "visits per day"."""
    return _matches(_PERIOD_OR_CODE, name) and not _matches(_RATE, name)


def _is_position(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a name matches the pattern of a circle, and is not of a rate or an amount."""
    is_measured = is_quantity(name) or is_duration(name) or _matches(_PRICED, name)
    return _matches(pattern, name) and not is_measured


def is_hour(name: str) -> bool:
    """Whether it names the hour of the day: "pickup hour" does, but not "hours worked" or "HR"."""
    return name == "hr" or (_is_position(_HOUR, name) and not _matches(_RATE, name))


def is_hour_of_event(name: str) -> bool:
    """Whether it surely names the hour of the day: "pickup hour" does, but not "work hour"."""
    return _matches(_EVENT_HOUR, name)


def is_weekday(name: str) -> bool:
    """Whether it names the day of the week."""
    return _is_position(_WEEKDAY, name)


def is_month(name: str) -> bool:
    """Whether it names the month of the year: "birth month" does, but not "visits last month"."""
    return _is_position(_MONTH, name) and not _matches(_RATE, name)


def is_direction(name: str) -> bool:
    """Whether it names an angle, such as "wind direction" or "heading"."""
    return _matches(_DIRECTION, name)


def is_duration(name: str) -> bool:
    """Whether it names a length of time, such as "lap" or "time on site"."""
    return _matches(_DURATION, name)


def is_term(name: str) -> bool:
    """Whether it names a length of time of which "6M" is six months."""
    return _matches(_TERM, name)


def is_in_minutes(name: str) -> bool:
    """Whether it names a length of time of which "6m" is six minutes, and not months or metres."""
    return is_duration(_OF_ANY_UNIT.sub("", normalised(name))) and not is_term(name)


def is_timed(name: str) -> bool:
    """Whether it names a time of any sort."""
    return _matches(_TIMED, name) or is_duration(name) or is_moment(name)


def is_score(name: str) -> bool:
    """Whether it names two numbers with a colon that are no time, such as "set score"."""
    return _matches(_SCORE, name)


def is_moment(name: str) -> bool:
    """Whether it names when something happens, such as "start" or "opened at"."""
    return _matches(_MOMENT, name)


def is_in_hours(name: str) -> bool:
    """Whether it names a length of time of which "7:30" is seven and a half hours."""
    return _matches(_IN_HOURS, name)


def is_name_or_address(name: str) -> bool:
    """Whether it names text whose commas part no tags, such as "full name"."""
    return _matches(_NAME_OR_ADDRESS, name)


def is_money(name: str) -> bool:
    """Whether it names a price or an amount, which may well be 99 or 999."""
    return _matches(_MONEY, name) or is_amount(name)


def is_percentage(name: str) -> bool:
    """Whether it names a part of a hundred, which may well be 99."""
    return "%" in name or _matches(_PERCENTAGE, name)


def is_clock(name: str) -> bool:
    """Whether it names a running time or sequence, such as "Time" or "frame"."""
    return _matches(_CLOCK, name) and not is_quantity(name)


def is_numbering(name: str) -> bool:
    """Whether it names a number that things are given, such as "shirt", "store" or "seat no"."""
    return _matches(_NUMBERING, name) and not is_quantity(name)


def is_counter(name: str) -> bool:
    """Whether it names a cytometer's own bookkeeping, such as "Event_length"."""
    return _matches(_COUNTER, name)


def is_amount(name: str) -> bool:
    """Whether it names something that adds up over rows, such as spend or orders."""
    said = {word.lower() for word in words(name)}
    return bool(said & _AMOUNTS) and not said & _DERIVED and "%" not in name


def place_pairs(names: list[str]) -> list[list[str]]:
    """The pairs of names that differ only as "pickup lat" and "pickup lon" do, latitude first."""
    latitudes = _by_remainder(_LATITUDE, names)
    longitudes = _by_remainder(_LONGITUDE, names)
    pairs = [[name, longitudes[rest]] for rest, name in latitudes.items() if rest in longitudes]
    return [pair for pair in pairs if pair[0] != pair[1]]


def are_axes(names: list[str]) -> bool:
    """Whether all names are of one map's axes: "x_m" and "y_m", or "easting" and "northing".

    A bare "x" and "y" may be anything.
    """
    found = [_AXIS.subn("", normalised(name), count=1) for name in names]
    is_bare = {"x", "y"} <= set(map(normalised, names))
    return len(names) in (2, 3) and len(set(found)) == 1 and found[0][1] == 1 and not is_bare


def _by_remainder(word: re.Pattern[str], names: list[str]) -> dict[str, str]:
    """The names that hold a word, by what is left of them without it."""
    found = {}
    for name in names:
        rest, n_taken = word.subn("", normalised(name), count=1)
        if n_taken:
            found[rest] = name
    return found


def _said(name: str) -> set[str]:
    """The lower-case words of a name."""
    return set(normalised(name).split())


def is_entity(name: str) -> bool:
    """Whether it names someone who has many events, as "customer_id" and "patient" do."""
    return _matches(_ENTITY, name)


def is_order(name: str) -> bool:
    """Whether it numbers an occasion that several events share, as "InvoiceNo" does."""
    return _matches(_ORDER, name)


def is_code(name: str) -> bool:
    """Whether whole numbers under this name stand for things, and so must not be added up."""
    is_thing = _matches(_THING, name)
    return is_thing or is_entity(name) or is_order(name) or is_serial(name)


def is_start(name: str) -> bool:
    """Whether a date of this name is when an event began."""
    return bool(_said(name) & _STARTS)


def is_end(name: str) -> bool:
    """Whether a date of this name is when an event ended."""
    return bool(_said(name) & _ENDS)


def is_of_the_entity(name: str) -> bool:
    """Whether a date of this name has nothing to do with the event, as a birthday has not."""
    return bool(_said(name) & _OF_THE_ENTITY)


def is_afterwards(name: str) -> bool:
    """Whether a date of this name is of what followed the event, such as its delivery."""
    return bool(_said(name) & _AFTERWARDS)


def is_number_bought(name: str) -> bool:
    """Whether it names how many were bought."""
    return bool(_said(name) & _QUANTITIES)


def is_price(name: str) -> bool:
    """Whether it names a price, which may be that of one unit."""
    said = _said(name)
    is_of_one = bool(said & _OF_ONE and said & {*_PAID})
    is_plain = bool(said & _PRICES) and not said & {*_PAID, "line", "extended"}
    return (is_of_one or is_plain) and not said & (_BESIDE_THE_PRICE | _NO_SUM)


def money_rank(name: str) -> int | None:
    """How surely it names all that was paid in an event, from 0; None if it does not."""
    said = _said(name)
    if is_price(name) or said & (_BESIDE_THE_PRICE | _NO_SUM | _QUANTITIES | _USE):
        return None
    ranked = [*_PAID, *sorted(_PRICES)]
    return next((rank for rank, word in enumerate(ranked) if word in said), None)


def is_on_the_bill(name: str) -> bool:
    """Whether it names a part of what was paid: a sum, a quantity, a price, a tax or a discount."""
    return bool(_said(name) & {*_PAID, *_PRICES, *_QUANTITIES, *_BESIDE_THE_PRICE})


def adds_up(name: str) -> bool:
    """Whether the sum of a column over events means something."""
    said = _said(name)
    if said & _NO_SUM or is_price(name):
        return False
    return is_on_the_bill(name) or is_amount(name) or bool(said & _USE)


def are_markers(names: Iterable[str]) -> bool:
    """Whether columns are a panel of cell markers: two or more are named like CD4."""
    return sum(bool(re.search(r"(?<![A-Za-z])CD\d", name)) for name in names) >= 2

"""FCS files of flow and mass cytometers, as compensated values on a linear scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers import channels
from swarmcluster.storage.readers.channels import Channel
from swarmcluster.storage.readers.fcs_keywords import MAGIC, Keywords, data_sets, spare_bytes
from swarmcluster.storage.readers.reader import BATCH_BYTES, Batches, Reader, ReadLog
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.readers.spillover import Spillover, spillover_of
from swarmcluster.storage.store.arrays import Array

_CUT_SHORT = "it ends before its last event, as an interrupted copy does."
_DATA_SET = "data_set"
_BYTE_ORDERS: dict[str, Literal["<", ">"]] = {"1234": "<", "12": "<", "4321": ">", "21": ">"}
_WIDTHS = {"F": (32,), "D": (64,), "I": range(8, 65, 8)}  # in bits, by $DATATYPE


class _Coding(NamedTuple):
    """How one channel's values are stored."""

    is_float: bool
    size: int  # bytes
    order: Literal["<", ">"]
    range: float
    decades: float  # of a logarithmic amplifier; 0 for a linear one
    factor: float  # the value at the foot of those decades, or 1 / gain

    def decode(self, cells: Array) -> Array:
        """Linear values (n,) from bytes (n, size)."""
        if self.is_float:
            return self.linear(cells.view(f"{self.order}f{self.size}")[:, 0].astype(np.float64))
        padded = np.zeros((len(cells), 8), np.uint8)
        padded[:, : self.size] = cells if self.order == "<" else cells[:, ::-1]
        # Instruments keep flags in the bits above the range.
        bits = min(max(round(self.range) - 1, 1).bit_length(), 64)
        return self.linear(padded.view("<u8")[:, 0] & np.uint64(2**bits - 1))

    def linear(self, stored: Any) -> Array:
        """Stored values with the amplifier undone."""
        amplified = 10 ** (self.decades * (stored / self.range)) if self.decades else stored
        return np.asarray(self.factor * amplified)


class _Events(NamedTuple):
    """What it takes to decode the events of one data set."""

    codings: Sequence[_Coding]  # of the channels
    n: int
    start: int  # in bytes
    spillover: Spillover | None = None  # which is still to be undone


@dataclass(frozen=True)
class FcsSchema(FileSchema):
    """The schema of an FCS file. The keys of `reasons` start with the names of its channels."""

    data_sets: Sequence[_Events] = ()


class FcsReader(Reader[FcsSchema]):
    """Reads a column for each channel. The arcsinh is left to the preparation, which stores it."""

    format = "FCS"
    suffixes = (".fcs", ".lmd")

    def inspect(self) -> FcsSchema:
        """Read the keywords, and judge the instrument and its scale by the first events."""
        with self.opened() as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                raise self.error("it is no FCS file, since it does not start with the letters FCS.")
            try:
                return self._all_data_sets(stream)
            except InputError:
                raise
            except EOFError as error:
                raise self.error(_CUT_SHORT) from error
            except KeyError as error:
                message = f"it is damaged: the keyword {error.args[0]} is missing."
                raise self.error(message) from error
            except ValueError as error:
                raise self.error("it is damaged: its header or keywords are garbled.") from error

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the events as compensated float32 values on a linear scale."""
        names = list(self.schema.reasons)
        with self.opened() as stream:
            for number, events in enumerate(self.schema.data_sets, 1):
                stream.seek(events.start)
                for start in range(0, events.n, step := _batch_rows(events)):
                    with np.errstate(over="ignore", invalid="ignore"):  # such events are set aside
                        x = self._events(stream, min(step, events.n - start), events.codings)
                        if spillover := events.spillover:
                            x[spillover.places] = spillover.unmixing @ x[spillover.places]
                        columns = list(x.astype(np.float32))
                    if len(self.schema.data_sets) > 1:
                        columns.append(np.full(x.shape[1], number))
                    yield pa.table(columns, names[: len(columns)])

    def where(self, row: int) -> str:
        """An event's number, counted from 0 as exports do."""
        return f"event {row:,}"

    def other_basis_notice(self, basis: str) -> str:
        """The notice for a file from another instrument, or with other compensation."""
        return f"unlike the file that the scale was taken from, it is {self.schema.basis}."

    def _codings(self, keywords: Keywords) -> list[_Coding]:
        """How each channel is stored."""
        n = int(keywords["$PAR"])
        if n < 1 or f"$P{n}B" not in keywords or f"$P{n + 1}N" in keywords:
            raise self.error("it is damaged: $PAR does not agree with its channels.")
        if keywords.get("$MODE", "L").upper() != "L":
            raise self.error("it holds histograms, not events. Export it in list mode.")
        return [self._coding(keywords, f"$P{number}") for number in range(1, n + 1)]

    def _coding(self, keywords: Keywords, channel: str) -> _Coding:
        """How a channel such as $P3 is stored. Raises InputError if it cannot be decoded."""
        kind = keywords.get(f"{channel}DATATYPE", keywords["$DATATYPE"]).upper()
        bits = keywords[f"{channel}B"]
        order = _BYTE_ORDERS.get("".join(filter(str.isdigit, keywords["$BYTEORD"])))
        if order is None or not bits.isdigit() or int(bits) not in _WIDTHS.get(kind, ()):
            raise self.error(
                f"values of $DATATYPE {kind}, {channel}B {bits} and $BYTEORD "
                f"{keywords['$BYTEORD']} cannot be read. Export it as FCS 3.1."
            )
        # The standard has floats linear, whatever $PnE was before they were converted.
        amplifier = keywords.get(f"{channel}E", "0,0") if kind == "I" else "0,0"
        decades, foot = map(float, amplifier.split(","))
        # Some instruments give the length of a tick as the gain of time.
        is_time = keywords.get(f"{channel}N", "").lower() == "time"
        gain = 1 if is_time else float(keywords.get(f"{channel}G", 1))
        factor = (foot or 1) if decades else 1 / (gain or 1)
        top = float(keywords[f"{channel}R"])
        return _Coding(kind != "I", int(bits) // 8, order, top, decades, factor)

    def _all_data_sets(self, stream: IO[bytes]) -> FcsSchema:
        """The schema of the file's data sets, such as a plate's wells. Several get a column."""
        found = data_sets(stream)
        # Beckman Coulter's files hold their events again, uncompensated and in a later version.
        schemas = [
            self._data_set(one, stream)
            for one in found
            if one.version == found[0].version or one["$TOT"] != found[0].get("$TOT")
        ]
        first = next((one for one in schemas if one.n_rows), schemas[0])
        alike = [one for one in schemas if list(one.reasons) == list(first.reasons)]
        notices = [notice for one in alike for notice in one.notices]
        if len(alike) < len(schemas):
            notices.append("its data sets with other channels than the first are not read.")
        if int(found[-1].get("$NEXTDATA", 0)):
            notices.append("it points to a further data set, which is not there.")
        return replace(
            first,
            n_rows=sum(one.n_rows for one in alike),
            reasons={**first.reasons, _DATA_SET: "bookkeeping"},  # a later file may have several
            notices=notices,
            data_sets=[events for one in alike for events in one.data_sets],
        )

    def _data_set(self, keywords: Keywords, stream: IO[bytes]) -> FcsSchema:
        """The schema that the file would have with only this data set."""
        codings = self._codings(keywords)
        found = [_channel(keywords, n, coding) for n, coding in enumerate(codings, 1)]
        reasons = zip(channels.column_names(found), channels.reasons_left_out(found), strict=True)
        schema = FcsSchema(self.file.name, reasons=dict(reasons))
        event_bytes = sum(coding.size for coding in codings)
        # Before FCS 3.0, the number could be left out.
        room = max(keywords.header_data.last + 1 - keywords.header_data.first, 0) // event_bytes
        n_rows = int(keywords.get("$TOT", room) if room else keywords["$TOT"])
        if not n_rows:
            return replace(schema, data_sets=[_Events(codings, 0, 0)])
        data = keywords.find_events(stream, n_rows * event_bytes)
        if data is None or n_rows < 0:
            raise self.error(f"it is damaged: it has no room for its {n_rows:,} events.")
        if spare_bytes(data, n_rows * event_bytes) >= max(event_bytes, 2):
            notice = f"it has more data than the {n_rows:,} events that it declares."
            schema = replace(schema, notices=[notice])
        events = _Events(codings, n_rows, data.first)
        schema = replace(schema, n_rows=n_rows, data_sets=[events])
        with np.errstate(over="ignore", invalid="ignore"):
            stream.seek(events.start)
            first = self._events(stream, min(_batch_rows(events), n_rows), codings)
            return self._with_scale(schema, keywords, found, first)

    def _with_scale(
        self, schema: FcsSchema, keywords: Keywords, found: list[Channel], first: Array
    ) -> FcsSchema:
        """A schema with the cofactor and compensation that keywords and first events call for."""
        markers = [place for place, why in enumerate(schema.reasons.values()) if why is None]
        brightest = np.fmax.reduce(first[markers], None, initial=0) if markers else np.inf
        name, cofactor = channels.instrument_of(
            keywords.get("$CYT", ""), [found[place] for place in markers], brightest
        )
        steps = [f"read as {name}"]
        [events] = schema.data_sets
        if any(coding.decades for coding in events.codings):
            steps.append("made log-amplified channels linear")
        spillover = self._spillover(keywords, found) if cofactor else None
        basis = f"{name} for a cofactor of {cofactor:g}" if cofactor else name
        basis += f", {'with' if spillover else 'without'} a spillover matrix to apply"
        if spillover and (self.options.compensate or self._has_spill(spillover, first, cofactor)):
            steps.append("compensated by each file's spillover matrix")
            schema = replace(schema, data_sets=[events._replace(spillover=spillover)])
        elif spillover:
            steps.append("found to be compensated already")
        return replace(schema, cofactor=cofactor, steps=steps, basis=basis)

    def _spillover(self, keywords: Keywords, found: list[Channel]) -> Spillover | None:
        """The file's spillover, unless the user or the channels' names say that it is undone."""
        if self.options.compensate is False or channels.has_compensated_copies(found):
            return None
        try:
            return spillover_of(keywords, found)
        except ValueError as fault:
            raise self.error(
                f"its spillover matrix {fault}. Pass --no-compensate to do without it."
            ) from None

    def _has_spill(self, spillover: Spillover, first: Array, cofactor: float) -> bool:
        """Whether the first events are uncompensated. Raises InputError if that is in doubt."""
        if (answer := spillover.is_in(first, cofactor)) is None:
            raise self.error(
                "some of its channels look compensated already, and others do not. Pass "
                "--compensate to apply its spillover matrix, or --no-compensate."
            )
        return answer

    def _events(self, stream: IO[bytes], n: int, codings: Sequence[_Coding]) -> Array:
        """The next n events, as (channels, n)."""
        ends = np.cumsum([coding.size for coding in codings])
        if len(data := stream.read(n * int(ends[-1]))) < n * ends[-1]:
            raise self.error(_CUT_SHORT)
        cells = np.frombuffer(data, np.uint8).reshape(n, -1)
        x = np.empty((len(codings), n))
        for place, (coding, end) in enumerate(zip(codings, ends, strict=True)):
            x[place] = coding.decode(cells[:, end - coding.size : end])
        return x


def _batch_rows(events: _Events) -> int:
    """How many events make a batch."""
    return BATCH_BYTES // (8 * len(events.codings)) + 1


def _channel(keywords: Keywords, number: int, coding: _Coding) -> Channel:
    """The channel of this number. Before FCS 3.1, it could do without a name."""
    detector = keywords.get(f"$P{number}N", f"P{number}")
    return Channel(detector, keywords.get(f"$P{number}S", ""), float(coding.linear(coding.range)))

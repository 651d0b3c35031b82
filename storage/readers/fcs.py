"""FCS files of flow and mass cytometers, as compensated values on a linear scale.

FlowIO reads the keywords. The events are decoded here, since it would hold all of them at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.readers import channels
from swarmcluster.storage.readers.channels import Channel
from swarmcluster.storage.readers.reader import BATCH_BYTES, Batches, Reader, ReadLog
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.store.arrays import Array

_CUT_SHORT = "it ends before its last event, as an interrupted copy does."
_SEVERAL_SETS = "it holds several data sets, of which only the first is read."
_BYTE_ORDERS: dict[str, Literal["<", ">"]] = {"1234": "<", "12": "<", "4321": ">", "21": ">"}
_WIDTHS = {"F": (32,), "D": (64,), "I": range(8, 65, 8)}  # in bits, by $DATATYPE
_HEADER_BYTES = 58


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


class _Compensation(NamedTuple):
    """The matrix that undoes the spillover among some channels."""

    places: list[int]  # of the channels
    unmixing: Array  # true values (channels, n) are this @ the measured ones


@dataclass(frozen=True)
class FcsSchema(FileSchema):
    """The schema of an FCS file, with what it takes to decode its events."""

    codings: Sequence[_Coding] = ()  # of the channels, whose names are the keys of `reasons`
    start_of_events: int = 0  # in bytes
    compensation: _Compensation | None = None


class FcsReader(Reader[FcsSchema]):
    """Reads a column for each channel. The arcsinh is left to the preparation, which stores it."""

    format = "FCS"
    suffixes = (".fcs",)

    def inspect(self) -> FcsSchema:
        """Read the keywords, and judge the instrument and its scale by the first events."""
        described = self._described()
        codings = [self._coding(described, n) for n in range(1, described.channel_count + 1)]
        found = [
            Channel(detector.strip(), label.strip(), float(coding.linear(coding.range)))
            for detector, label, coding in zip(
                described.pnn_labels, described.pns_labels, codings, strict=True
            )
        ]
        names = channels.column_names(found)
        has_more_sets = int(described.text.get("nextdata", 0))
        schema = FcsSchema(
            self.file.name,
            n_rows=described.event_count,
            reasons=dict(zip(names, channels.reasons_left_out(found), strict=True)),
            notices=[_SEVERAL_SETS] if has_more_sets else [],
            codings=codings,
        )
        schema = self._with_start_of_events(schema, described)
        if not schema.n_rows:
            return schema
        with self.opened() as stream, np.errstate(over="ignore", invalid="ignore"):
            stream.seek(schema.start_of_events)
            first = self._events(stream, min(_batch_rows(schema), schema.n_rows), codings)
            return _with_scale(schema, described.text, found, first)

    def read(self, rows: range | None, log: ReadLog) -> Batches:
        """Yield the events as compensated float32 values on a linear scale."""
        schema = self.schema
        compensation = schema.compensation
        step = _batch_rows(schema)
        with self.opened() as stream:
            stream.seek(schema.start_of_events)
            for start in range(0, schema.n_rows, step):
                with np.errstate(over="ignore", invalid="ignore"):  # such events are set aside
                    x = self._events(stream, min(step, schema.n_rows - start), schema.codings)
                    if compensation is not None:
                        x[compensation.places] = compensation.unmixing @ x[compensation.places]
                    x = x.astype(np.float32)
                yield pa.table(list(x), list(schema.reasons))

    def where(self, row: int) -> str:
        """An event's number, counted from 0 as exports do."""
        return f"event {row:,}"

    def other_basis_notice(self) -> str:
        """The notice for a file from another instrument, or with other compensation."""
        return f"unlike the file that the scale was taken from, it is {self.schema.basis}."

    def _described(self) -> Any:
        """FlowIO's account of the file's first data set, without the events."""
        flowio = import_extra("flowio", "bio", "Reading FCS files")
        with self.opened() as stream:
            if not stream.read(_HEADER_BYTES).startswith(b"FCS"):
                raise self.error("it is no FCS file, since it does not start with the letters FCS.")
            try:
                described = flowio.FlowData(
                    stream, only_text=True, nextdata_offset=0, ignore_offset_discrepancy=True
                )
            except (EOFError, flowio.exceptions.FCSParsingError) as error:
                raise self.error(_CUT_SHORT) from error
            except KeyError as error:
                keyword = str(error.args[0]).upper()
                raise self.error(f"it is damaged: the keyword ${keyword} is missing.") from error
            except (ValueError, IndexError) as error:
                raise self.error("it is damaged: its header or keywords are garbled.") from error
        if not 0 < described.channel_count == len(described.channels) or described.event_count < 0:
            raise self.error("it is damaged: $PAR or $TOT does not agree with its channels.")
        if described.text.get("mode", "L").strip().upper() != "L":
            raise self.error("it holds histograms, not events. Export it in list mode.")
        return described

    def _coding(self, described: Any, number: int) -> _Coding:
        """How the channel of this number is stored. Raises InputError if it cannot be decoded."""
        text = described.text
        channel = described.channels[number]
        kind = text.get(f"p{number}datatype", described.data_type).strip().upper()
        bits = text.get(f"p{number}b", "").strip()
        order = _BYTE_ORDERS.get("".join(filter(str.isdigit, text.get("byteord", ""))))
        if order is None or not bits.isdigit() or int(bits) not in _WIDTHS.get(kind, ()):
            raise self.error(
                f"values of $DATATYPE {kind}, $P{number}B {bits} and $BYTEORD "
                f"{text.get('byteord')} cannot be read. Export it as FCS 3.1."
            )
        # The standard has floats linear, whatever $PnE was before they were converted.
        decades, foot = channel["pne"] if kind == "I" else (0, 0)
        factor = foot if decades else 1 / (channel["png"] or 1)
        return _Coding(kind != "I", int(bits) // 8, order, channel["pnr"], decades, factor)

    def _with_start_of_events(self, schema: FcsSchema, described: Any) -> FcsSchema:
        """A schema with the offset of the first event.

        The keywords and the header both give it, and either may be wrong or 0.
        """
        text = described.text
        header = described.header
        event_bytes = sum(coding.size for coding in schema.codings)
        needed = schema.n_rows * event_bytes
        spans = [
            (int(text.get("begindata", 0)), int(text.get("enddata", 0))),
            (header["data_start"], header["data_stop"]),
        ]
        # Many instruments give the end one byte off.
        spare = {start: end + 1 - start - needed for start, end in spans if start}
        fitting = [start for start in spare if spare[start] >= -1]
        if schema.n_rows and not fitting:
            raise self.error(f"it is damaged: it has no room for its {schema.n_rows:,} events.")
        start = min(fitting, key=lambda one: abs(spare[one]), default=0)
        notices = list(schema.notices)
        if spare.get(start, 0) >= max(event_bytes, 2):
            notices.append(f"it has more data than the {schema.n_rows:,} events that it declares.")
        return replace(schema, start_of_events=int(start), notices=notices)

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


def _batch_rows(schema: FcsSchema) -> int:
    """How many events make a batch."""
    return BATCH_BYTES // (8 * len(schema.codings)) + 1


def _with_scale(
    schema: FcsSchema, text: dict[str, str], found: list[Channel], first: Array
) -> FcsSchema:
    """A schema with the cofactor and compensation that the keywords and first events call for."""
    markers = [place for place, why in enumerate(schema.reasons.values()) if why is None]
    brightest = np.fmax.reduce(first[markers], None, initial=0) if markers else np.inf
    name, cofactor = channels.instrument_of(
        text.get("cyt", ""), [found[place] for place in markers], brightest
    )
    if cofactor and not channels.has_compensated_copies(found):
        schema = _with_compensation(schema, text, found)
    steps = [f"read as {name}"]
    if any(coding.decades for coding in schema.codings):
        steps.append("made log-amplified channels linear")
    basis = f"{name} for a cofactor of {cofactor:g}" if cofactor else name
    if schema.compensation is None:
        basis += ", without a spillover matrix to apply"
    else:
        basis += ", with a spillover matrix to apply"
        steps.append("compensated by each file's spillover matrix")
    return replace(schema, cofactor=cofactor, steps=steps, basis=basis)


def _with_compensation(schema: FcsSchema, text: dict[str, str], found: list[Channel]) -> FcsSchema:
    """A schema with the inverse of the spillover matrix, or a notice if that cannot be used.

    $SPILLOVER holds a count n, n detectors, and how much each spills into each.
    """
    written = text.get("spillover", text.get("spill", "")).strip()
    if written in ("", "0"):
        return schema
    places = {str(place + 1): place for place in range(len(found))}
    places |= {channel.detector: place for place, channel in enumerate(found)}
    count, *cells = (cell.strip() for cell in written.rstrip(",").split(","))
    try:
        n = int(count)
        spill = np.array(cells[n:], float).reshape(n, n)
        if np.array_equal(spill, np.eye(n)):
            return schema
        compensation = _Compensation([places[name] for name in cells[:n]], np.linalg.inv(spill).T)
        return replace(schema, compensation=compensation)
    except KeyError as error:
        fault = f"names {error}, which is none of its channels"
    except np.linalg.LinAlgError:
        fault = "has no inverse"
    except ValueError:
        fault = "is incomplete"
    notice = f"its spillover matrix {fault}, so it was not compensated."
    return replace(schema, notices=[*schema.notices, notice])

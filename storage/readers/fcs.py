"""FCS files of flow and mass cytometers, as compensated values on a linear scale.

FlowIO reads the keywords. The events are decoded here, since it would hold all of them at once.
"""

from collections.abc import Iterator
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.readers import channels
from swarmcluster.storage.readers.channels import Channel
from swarmcluster.storage.readers.reader import BATCH_BYTES, Reader
from swarmcluster.storage.store.arrays import Array

_CUT_SHORT = "it ends before its last event, as an interrupted copy does."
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
    places: list[int]  # of the channels
    unmixing: Array  # true values (channels, n) are this @ the measured ones


class FcsReader(Reader):
    """A column for each channel. The arcsinh is left to the preparation, which stores it."""

    format, suffixes = "FCS", (".fcs",)

    def where(self, row: int) -> str:
        return f"event {row:,}"

    def on_other_basis(self) -> None:
        self.notice(f"unlike the file that the scale was taken from, it is {self.basis}.")

    def _batches(self) -> Iterator[pa.Table]:
        described = self._described()
        self.n_rows, text = described.event_count, described.text
        codings = [self._coding(described, n) for n in range(1, described.channel_count + 1)]
        found = [
            Channel(detector.strip(), label.strip(), float(coding.linear(coding.range)))
            for detector, label, coding in zip(
                described.pnn_labels, described.pns_labels, codings, strict=True
            )
        ]
        names = channels.column_names(found)
        self.reasons = dict(zip(names, channels.reasons_left_out(found), strict=True))
        event_bytes = sum(coding.size for coding in codings)
        step, compensation = BATCH_BYTES // (8 * len(codings)) + 1, None
        with self.opened() as stream:
            stream.seek(self._start_of_events(described, event_bytes))
            for start in range(0, self.n_rows, step):
                with np.errstate(over="ignore", invalid="ignore"):  # such events are set aside
                    x = self._events(stream, min(step, self.n_rows - start), codings)
                    if not start:
                        compensation = self._settle_scale(text, found, codings, x)
                    if compensation is not None:
                        x[compensation.places] = compensation.unmixing @ x[compensation.places]
                    x = x.astype(np.float32)
                yield pa.table(list(x), names)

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
        if int(described.text.get("nextdata", 0)):
            self.notice("it holds several data sets, of which only the first is read.")
        return described

    def _coding(self, described: Any, number: int) -> _Coding:
        text, channel = described.text, described.channels[number]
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

    def _start_of_events(self, described: Any, event_bytes: int) -> int:
        """The keywords and the header both say where they lie, and either may be wrong or 0."""
        text, header, needed = described.text, described.header, self.n_rows * event_bytes
        spans = [
            (int(text.get("begindata", 0)), int(text.get("enddata", 0))),
            (header["data_start"], header["data_stop"]),
        ]
        # Many instruments give the end one byte off.
        spare = {start: end + 1 - start - needed for start, end in spans if start}
        fitting = [start for start in spare if spare[start] >= -1]
        if self.n_rows and not fitting:
            raise self.error(f"it is damaged: it has no room for its {self.n_rows:,} events.")
        start = min(fitting, key=lambda one: abs(spare[one]), default=0)
        if spare.get(start, 0) >= max(event_bytes, 2):
            self.notice(f"it has more data than the {self.n_rows:,} events that it declares.")
        return int(start)

    def _events(self, stream: IO[bytes], n: int, codings: list[_Coding]) -> Array:
        """The next n events, as (channels, n)."""
        ends = np.cumsum([coding.size for coding in codings])
        if len(data := stream.read(n * int(ends[-1]))) < n * ends[-1]:
            raise self.error(_CUT_SHORT)
        cells, x = np.frombuffer(data, np.uint8).reshape(n, -1), np.empty((len(codings), n))
        for place, (coding, end) in enumerate(zip(codings, ends, strict=True)):
            x[place] = coding.decode(cells[:, end - coding.size : end])
        return x

    def _settle_scale(
        self, text: dict[str, str], found: list[Channel], codings: list[_Coding], first: Array
    ) -> _Compensation | None:
        """Set `cofactor` and `steps` from the keywords and the first events."""
        markers = [place for place, why in enumerate(self.reasons.values()) if why is None]
        brightest = np.fmax.reduce(first[markers], None, initial=0) if markers else np.inf
        name, self.cofactor = channels.instrument_of(
            text.get("cyt", ""), [found[place] for place in markers], brightest
        )
        is_raw = self.cofactor and not channels.has_compensated_copies(found)
        compensation = self._compensation(text, found) if is_raw else None
        self.steps = [f"read as {name}"]
        if any(coding.decades for coding in codings):
            self.steps.append("made log-amplified channels linear")
        if compensation is not None:
            self.steps.append("compensated by each file's spillover matrix")
        self.basis = name + f" for a cofactor of {self.cofactor:g}" * bool(self.cofactor)
        self.basis += f", with{'out' * (compensation is None)} a spillover matrix to apply"
        return compensation

    def _compensation(self, text: dict[str, str], found: list[Channel]) -> _Compensation | None:
        """From $SPILLOVER: a count n, n detectors, and how much each spills into each."""
        written = text.get("spillover", text.get("spill", "")).strip()
        if written in ("", "0"):
            return None
        places = {str(place + 1): place for place in range(len(found))}
        places |= {channel.detector: place for place, channel in enumerate(found)}
        count, *cells = (cell.strip() for cell in written.rstrip(",").split(","))
        try:
            n = int(count)
            spill = np.array(cells[n:], float).reshape(n, n)
            if np.array_equal(spill, np.eye(n)):
                return None
            return _Compensation([places[name] for name in cells[:n]], np.linalg.inv(spill).T)
        except KeyError as error:
            fault = f"names {error}, which is none of its channels"
        except np.linalg.LinAlgError:
            fault = "has no inverse"
        except ValueError:
            fault = "is incomplete"
        self.notice(f"its spillover matrix {fault}, so it was not compensated.")
        return None

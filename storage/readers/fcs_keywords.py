"""The HEADER and TEXT segments of an FCS file: its keywords, and where its events start."""

import os
import re
from typing import IO, NamedTuple

MAGIC = b"FCS"

_HEADER_BYTES = 58
_PADDING = b" \0"


class Segment(NamedTuple):
    """The offsets of the first and the last byte of a part of the file; 0 if not given."""

    first: int
    last: int


class Keywords(dict[str, str]):
    """The keywords of one data set of a file, in upper case. Those without a value are absent."""

    def __init__(self, stream: IO[bytes], origin: int = 0) -> None:
        """Read the primary TEXT and any supplemental one of the data set at an offset.

        Raises EOFError for a file that is cut short, and ValueError for garbled offsets.
        """
        self.origin = origin
        header = _read(stream, Segment(origin, origin + _HEADER_BYTES - 1))
        self.version = header[:6]
        offsets = [int(header[at : at + 8].strip(_PADDING) or 0) for at in range(10, 42, 8)]
        self.text = self._in_file(*offsets[:2])
        self.header_data = self._in_file(*offsets[2:])
        if not 0 < self.text.first < self.text.last:
            raise ValueError("no TEXT segment")
        primary = _read(stream, self.text)
        if len(primary) <= self.text.last - self.text.first:
            raise EOFError
        delimiter = primary[:1]
        super().__init__(_pairs(primary, delimiter))
        self.supplement = self._segment("STEXT")
        if 0 < self.supplement.first < self.supplement.last:
            self.update(_pairs(_read(stream, self.supplement), delimiter) | self)

    def data_segments(self) -> list[Segment]:
        """Where the HEADER puts the events, and where the keywords do. Either may be wrong."""
        return [one for one in (self.header_data, self._segment("DATA")) if one.first > 0]

    def find_events(self, stream: IO[bytes], n_bytes: int) -> Segment | None:
        """The data segment that holds so many bytes of events; None if neither has room."""
        size = stream.seek(0, os.SEEK_END)

        def faults(data: Segment) -> tuple[bool, bool, bool]:
            """What speaks against a segment, the gravest first."""
            return (
                any(one.first <= data.first < one.last for one in (self.text, self.supplement)),
                abs(spare_bytes(data, n_bytes)) > 1,
                data.first + n_bytes > size,
            )

        # Many instruments give the end one byte off.
        roomy = [one for one in self.data_segments() if spare_bytes(one, n_bytes) >= -1]
        if len(roomy) == 2 and faults(roomy[0]) == faults(roomy[1]):
            return self._after_padding(stream, *sorted(roomy))
        return min(roomy, key=faults, default=None)

    def _after_padding(self, stream: IO[bytes], early: Segment, late: Segment) -> Segment:
        """Of two segments, the one that starts where the padding after TEXT ends.

        If the bytes do not tell, it is the HEADER's: programs that edit TEXT forget its offsets.
        """
        lead = _read(stream, Segment(self.text.last + 1, early.first - 1))
        between = _read(stream, Segment(early.first, late.first - 1))
        # A few zeros may also be the first event's time.
        if between.isspace() or (len(between) > 8 and not between.strip(_PADDING)):
            return late
        if between.strip(_PADDING) and not lead.strip(_PADDING):
            return early
        return self.header_data

    def _segment(self, name: str) -> Segment:
        """The segment that the keywords $BEGINname and $ENDname give."""
        return self._in_file(int(self.get(f"$BEGIN{name}", 0)), int(self.get(f"$END{name}", 0)))

    def _in_file(self, first: int, last: int) -> Segment:
        """The segment at these offsets from the start of the data set."""
        return Segment(first and self.origin + first, last and self.origin + last)


def data_sets(stream: IO[bytes]) -> list[Keywords]:
    """The keywords of each data set of a file, for as long as $NEXTDATA points to another."""
    found = [Keywords(stream)]
    while (step := int(found[-1].get("$NEXTDATA", 0))) > 0:
        origin = found[-1].origin + step
        if _read(stream, Segment(origin, origin + 2)) != MAGIC:
            break
        found.append(Keywords(stream, origin))
    return found


def spare_bytes(data: Segment, n_bytes: int) -> int:
    """By how many bytes a segment is longer than its events; 0 if its end is not given."""
    return data.last + 1 - data.first - n_bytes if data.last else 0


def _read(stream: IO[bytes], segment: Segment) -> bytes:
    """A segment's bytes, as far as the file has them."""
    stream.seek(segment.first)
    return stream.read(max(segment.last + 1 - segment.first, 0))


def _pairs(text: bytes, delimiter: bytes) -> dict[str, str]:
    """The keywords and values of a TEXT segment.

    A doubled delimiter stands for itself within a value, and after a keyword for an empty value.
    Some programs forget to double it, so a standard keyword is never taken for a value.
    """
    pattern = rb"(?<![^/])([^/]++)/(?!(?:\$[A-Z]\w+|SPILL)/)((?:[^/]|//)*+)"
    found = re.findall(pattern.replace(b"/", re.escape(delimiter)), text)
    pairs = ((key, value.replace(2 * delimiter, delimiter)) for key, value in found)
    return {_decoded(key).upper(): _decoded(value) for key, value in pairs if value.strip(_PADDING)}


def _decoded(field: bytes) -> str:
    """A keyword or value as text: UTF-8 as FCS 3.1 has it, or else the Latin-1 of older files."""
    try:
        return field.strip(_PADDING).decode().strip()
    except UnicodeDecodeError:
        return field.strip(_PADDING).decode("latin-1").strip()

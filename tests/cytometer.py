"""FCS files, written byte by byte so that they can have what instruments' files have."""

from pathlib import Path

import numpy as np

_HEADER, _TEXT = 58, 8192


def write_fcs(
    path, x, channels, *, bits=None, order="<", end_off_by=0, shifts=(0, 0), after=b"", **keywords
):
    """`channels` are "detector" or "detector=marker". With `bits`, values are whole numbers.

    `shifts` falsify the events' offsets in the HEADER and in TEXT. The bytes `after` the events are
    a supplemental TEXT.
    """
    x = np.asarray(x)
    if bits is None:
        data = x.astype(f"{order}f4").tobytes()
    else:
        end = "little" if order == "<" else "big"
        cells = (zip(event, bits, strict=True) for event in x.tolist())
        data = b"".join(value.to_bytes(n // 8, end) for event in cells for value, n in event)
    start = _HEADER + _TEXT
    stop = start + len(data) - 1 + end_off_by
    text = {"BEGINDATA": start + shifts[1], "ENDDATA": stop + shifts[1]}
    text |= {"MODE": "L", "NEXTDATA": 0, "TOT": len(x)}
    if after:
        text |= {"BEGINSTEXT": stop + 1, "ENDSTEXT": stop + len(after)}
    text |= {"PAR": len(channels), "DATATYPE": "F" if bits is None else "I"}
    text["BYTEORD"] = "1,2,3,4" if order == "<" else "4,3,2,1"
    for n, channel in enumerate(channels, 1):
        detector, _, marker = channel.partition("=")
        text |= {f"P{n}N": detector, f"P{n}S": marker or " ", f"P{n}E": "0,0", f"P{n}R": 2**18}
        text[f"P{n}B"] = 32 if bits is None else bits[n - 1]
    pairs = [f"${key}|{value}|" for key, value in (text | keywords).items() if value is not None]
    written = "".join(["|", *pairs]).encode()
    offsets = _HEADER, _HEADER + len(written) - 1, start + shifts[0], stop + shifts[0], 0, 0
    header = "FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)
    Path(path).write_bytes(header.encode() + written.ljust(_TEXT) + data + after)
    return path


def spillover(detectors, matrix):
    return ",".join(map(str, [len(detectors), *detectors, *np.ravel(matrix)]))

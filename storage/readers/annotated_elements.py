"""The frames and mappings of an AnnData store, whichever way they keep their members' names.

Up to dataframe 0.2.0 and dict 0.1.0, a member lies under its name. From dataframe 0.3.0 and dict
0.2.0 on, the members are numbered and their names are listed apart. anndata 0.13 cannot read those.
"""

from typing import Any, NamedTuple

import numpy as np


class _Numbering(NamedTuple):
    """How a group numbers its members."""

    prefix: str  # of each member's key
    array: str  # of the names
    attribute: str  # which holds the names instead if they are few


_NUMBERINGS = {
    ("dataframe", "0.3.0"): _Numbering("column", "columns", "df:columns"),
    ("dict", "0.2.0"): _Numbering("item", "keys", "dict:keys"),
}


def is_group(element: Any) -> bool:
    """Whether an element of an HDF5 or Zarr store is a group."""
    return hasattr(element, "attrs") and not hasattr(element, "shape")


def encoding(element: Any) -> tuple[str, str]:
    """The type and the version of an element's encoding; empty if it names none."""
    return element.attrs.get("encoding-type", ""), element.attrs.get("encoding-version", "")


def members(group: Any, anndata: Any) -> list[tuple[str, Any]]:
    """The names and the unread members of a group."""
    if (numbering := _NUMBERINGS.get(encoding(group))) is None:
        return [(name, group[name]) for name in group]
    names = group.attrs.get(numbering.attribute)
    if names is None:
        names = anndata.io.read_elem(group[numbering.array])
    return [(str(name), group[f"{numbering.prefix}_{place}"]) for place, name in enumerate(names)]


def frame_parts(frame: Any, anndata: Any) -> tuple[str, Any, list[tuple[str, Any]]]:
    """A frame's index name, and its unread index and columns. No index means row numbers."""
    if encoding(frame) not in _NUMBERINGS:
        named = [(name, frame[name]) for name in frame.attrs["column-order"]]
        return frame.attrs["_index"], frame[frame.attrs["_index"]], named
    columns = members(frame, anndata)
    if (place := frame.attrs.get("df:index")) is None:
        return "", np.arange(frame.attrs["df:shape"][0]).astype(str), columns
    index_name, index = columns.pop(int(place))
    return index_name, index, columns


def loaded(element: Any, anndata: Any) -> Any:
    """An element in memory. A whole AnnData, and its `raw`, come as a dict of their parts."""
    import pandas as pd

    if isinstance(element, np.ndarray):
        return element
    kind = encoding(element)[0]
    if kind in ("anndata", "raw", "dict"):
        return {name: loaded(one, anndata) for name, one in members(element, anndata)}
    if encoding(element) not in _NUMBERINGS:
        return anndata.io.read_elem(element)
    index_name, index, columns = frame_parts(element, anndata)
    values = {name: loaded(one, anndata) for name, one in columns}
    return pd.DataFrame(values, pd.Index(loaded(index, anndata), object, name=index_name or None))

"""What Prefect is told of the user's errors and notices: one message each, and no cell's text."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from prefect.states import Cancelled, Failed

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.storage.errors import InputError, StoreError

FOR_THE_USER = (InputError, DataError, StoreError)

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CELL = re.compile(rf"(, column {_QUOTED}: )(?:(the weight is ){_QUOTED}, but|{_QUOTED})")
_EXAMPLES = re.compile(rf"(such as |One is |is not known: ){_QUOTED}(?:, {_QUOTED})*")
_IN_USE = "is being written by process"


def final_state(error: Exception) -> Any:
    """The state that a user's error ends a flow run in, with a message that quotes no cell.

    It is Cancelled if another run is writing the output, and otherwise Failed. The error itself
    stays in this process, and is raised to a caller here.
    """
    message = _CELL.sub(
        lambda cell: cell[1] + ("the weight" if cell[2] else "the value"), str(error)
    )
    message = _EXAMPLES.sub(r"\1…", message)
    is_overlap = isinstance(error, StoreError) and _IN_USE in message
    return (Cancelled if is_overlap else Failed)(message=message, data=error)


def without_values(notice: str, columns: Iterable[str]) -> str:
    """A notice without what it quotes, such as IDs and categories, but for the columns' names."""
    names = set(map(repr, columns))
    return re.sub(rf"(?<!\w){_QUOTED}", lambda one: one[0] if one[0] in names else "…", notice)


def _has_no_user_error(record: logging.LogRecord) -> bool:
    """Whether a log record is anything but the traceback of a user's error."""
    return not (record.exc_info and isinstance(record.exc_info[1], FOR_THE_USER))


def leave_out_tracebacks() -> None:
    """Keep the tracebacks of a user's errors out of Prefect's logs.

    Prefect logs one at each level that an error passes, with its whole text.
    """
    for name in ("task_runs", "flow_runs", "engine"):
        logging.getLogger(f"prefect.{name}").addFilter(_has_no_user_error)

"""What a file says about its own columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from swarmcluster.storage.errors import InputError


@dataclass(frozen=True)
class FileSchema:
    """The facts about a file's columns that its format or its header gives."""

    name: str  # of the file, for messages
    partition_keys: Sequence[str] = ()  # the columns that come from key=value folders
    fixed_columns: bool = True  # otherwise a column that a batch lacks is empty there
    is_nested: bool = False  # whether `outer.inner` is a part of a column `outer`
    is_documents: bool = False  # whether each row is a file of text
    index_columns: Sequence[str] = ()  # where pandas says that it saved a frame's index
    sparse_width: int | None = None
    id_column: str | None = None
    # Why a column is no feature; None if it is one.
    reasons: Mapping[str, str | None] = field(default_factory=dict)
    categories: Sequence[str] = ()  # also if their values look like numbers
    unread: Sequence[str] = ()  # columns that are read only if `--columns` names them
    steps: Sequence[str] = ()  # what was done to the values, for the summary
    cofactor: float | None = None  # of the arcsinh that suits a cytometer; 0 for none
    basis: str | None = None  # equal in files whose values can surely be compared

    def error(self, message: str) -> InputError:
        """An error that starts with the file's name."""
        return InputError(f"{self.name}: {message}")

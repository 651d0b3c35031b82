"""What a reader finds out about a file by inspecting it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from swarmcluster.storage.errors import InputError


@dataclass(frozen=True)
class FileSchema:
    """The facts about a file that its format, its header or its first rows give.

    A format that needs more of them to read its rows adds fields in a subclass.
    """

    name: str  # of the file, for messages

    # Its size.
    n_rows: int = 0
    is_exact: bool = True  # otherwise `n_rows` is an estimate
    held_bytes: int = 0  # the memory that reading takes beside its batches

    # Its columns.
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
    # The ordered categories, with their values in order; without, if those are numbers.
    orders: Mapping[str, list[str]] = field(default_factory=dict)
    unread: Sequence[str] = ()  # columns that are read only if `--columns` names them
    excluded: Sequence[str] = ()  # columns that are not even decoded, because of `--exclude`
    float64_columns: Sequence[str] = ()  # those whose declared type float32 cannot hold

    # Its values.
    encoding: str = "utf-8"
    encoding_is_guess: bool = False
    decimal: str | None = None  # the decimal mark that its first rows show
    usual_decimals: str = "."  # the marks that are taken as decimal when nothing says otherwise
    steps: Sequence[str] = ()  # what was done to the values, for the summary
    cofactor: float | None = None  # of the arcsinh that suits a cytometer; 0 for none
    basis: str | None = None  # equal in files whose values can surely be compared

    notices: Sequence[str] = ()  # for the user, without the file's name

    def error(self, message: str) -> InputError:
        """An error that starts with the file's name."""
        return InputError(f"{self.name}: {message}")

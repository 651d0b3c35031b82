"""What a user can say about the input: the columns' roles, and how files are written."""

import codecs
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

READING_OPTIONS = ("delimiter", "decimal", "encoding", "header", "skip_rows", "sheet", "compensate")
"""The options that say how files are written."""


class InputOptions(BaseModel):
    """Each field is the flag of the same name. What is left at None is worked out from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str | None = None
    columns: list[str] | None = None
    exclude: list[str] = Field(default_factory=list)
    describe: list[str] = Field(default_factory=list)
    kinds: dict[str, str] = Field(default_factory=dict)  # by column; its flag is --kind
    text: str | list[str] | None = None  # see `text_columns`
    weight: str | None = None
    truth: str | None = None
    per: str | None = None
    time: str | None = None
    join: str | None = None

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0)
    sheet: str | None = None
    compensate: bool | None = None

    @property
    def named_columns(self) -> list[str]:
        """The columns that some option asks for."""
        roles = filter(
            None, [self.id, *self.text_names, self.weight, self.truth, self.per, self.time]
        )
        return [*roles, *(self.columns or []), *self.describe, *self.kinds]

    @property
    def text_names(self) -> list[str]:
        """Every name that `text` may mean: as it is given, and divided at commas."""
        return [self.text, *self.text_columns] if isinstance(self.text, str) else self.text_columns

    @property
    def text_columns(self) -> list[str]:
        """The columns that `text` names, unless it is the name of one column with commas in it."""
        if not isinstance(self.text, str):
            return self.text or []
        signs = " ()'" if self.text.startswith("('") else None  # of a tuple that is no label
        return [name.strip(signs) for name in self.text.split(",") if name.strip(signs)] or [""]

    @field_validator("columns", "exclude", "describe", mode="before")
    @classmethod
    def _names(cls, given: Any) -> Any:
        """Split text such as "a, b" into names, and take a frame's labels as their text."""
        if isinstance(given, str):
            return [name.strip() for name in given.split(",") if name.strip()]
        if isinstance(given, Iterable):
            return [str(name) for name in given]
        return [str(given)] if isinstance(given, Real) else given

    @field_validator("id", "text", "weight", "truth", "per", "time", mode="before")
    @classmethod
    def _name(cls, given: Any) -> Any:
        """Take a frame's label, such as 0 or ("sales", "sum"), as its text."""
        return str(given) if isinstance(given, Real | tuple) else given

    @field_validator("text", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        """Take several labels as a list of their texts. A tuple may be one label."""
        if not isinstance(given, Iterable) or isinstance(given, str | tuple):
            return given
        if isinstance(given, Set):
            given = sorted(given, key=str)
        if not (names := [str(name) for name in given]):
            raise ValueError("name at least one column")
        return names

    @field_validator("kinds", mode="before")
    @classmethod
    def _keys(cls, given: Any) -> Any:
        """Take the labels of a frame's columns as their text."""
        if isinstance(given, Mapping):
            return {str(name): kind for name, kind in given.items()}
        return given

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        """Take a separator as one character, or by the name tab or space."""
        if given is None:
            return None
        character = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(character) != 1 or not character.isascii() or character in '"\r\n':
            raise ValueError(f"give one character, or tab or space, not {given!r}")
        return character

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        """Take an encoding by Python's own name for it, or refuse an unknown one."""
        try:
            return given and "".encode(given).decode(given) + codecs.lookup(given).name
        except LookupError:
            raise ValueError(f"give a name like utf-8 or cp1252, not {given!r}") from None

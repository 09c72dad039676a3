"""One node's measurements of the objects: what reading ends in, and clustering starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

import msgspec

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import Message


class Figure(StrEnum):
    """What a feature tells of its column."""

    LEVEL = "level"  # a table's cell, or a window's mean
    SPREAD = "spread"  # a window's standard deviation, in the units of its column's level
    RATE = "rate"  # a running total's rise per unit of time
    DIRECTION = "direction"  # an angle's mean sine or cosine
    SHARE = "share"  # from 0 to 1: how much of the object is in one category
    WORD = "word"  # how far a window's waveform lies along one of its column's axes of shape


class Feature(msgspec.Struct, frozen=True, array_like=True):
    name: str  # unique in its view, and the same whenever the same log is read
    column: str  # the file's column, or a long log's sensor, that it comes from
    figure: Figure = Figure.LEVEL
    alias: str = ""  # where `name` holds a cell's text, such as a category, the name with a number in its place

    @property
    def public_name(self) -> str:
        """The only name that may leave the node."""
        return self.alias or self.name


@dataclass(frozen=True, eq=False)
class Features:
    """`values` has shape (n_objects, len(columns)), in the order of `ids`, with NaN for an empty cell."""

    values: Array
    ids: Ids | None
    columns: Sequence[Feature]
    notes: Sequence[Message | str] = ()
    id_name: str | None = None
    order: Array | None = None  # positions in `ids`, in the order of the rows
    window_ms: int | None = None  # if the objects are windows, which then stand in order of time
    recipe: bytes = b""  # how the rows became these features. Only the reader looks inside it
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # by column, for those that are no plain level

    @classmethod
    def of_array(cls, values: Array, ids: Ids | None = None, names: Sequence[str] | None = None) -> Self:
        """Each column as a plain level, known by its place unless it has a name."""
        names = names or [f"column {place}" for place in range(1, values.shape[1] + 1)]
        return cls(values, ids, [Feature(name, name) for name in names])

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.columns]

    @property
    def used(self) -> list[str]:
        """The columns that the features come from."""
        return list(dict.fromkeys(feature.column for feature in self.columns))

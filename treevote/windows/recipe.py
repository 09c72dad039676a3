"""How a file's columns become features. It is decided once and stored with the model, so it cannot change under it."""

import hashlib
from typing import Self

import msgspec
import numpy as np

from treevote.choices import Kind
from treevote.errors import InputError
from treevote.views.features import Feature, Figure
from treevote.windows.shapes import Shape
from treevote.windows.summaries import Channel

ANGLE_PARTS = {"sine": np.sin, "cosine": np.cos}
MAX_CATEGORIES = 16


def category_part(text: str) -> str:
    """The part of a column that is 1 while it holds this text. With no text, it stands for all past the first 16."""
    return f"={text}"


class Use(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is made of one column of one sensor. `alias` replaces a `name` that may not leave the node."""

    sensor: str
    column: str
    name: str
    alias: str = ""
    kind: Kind = Kind.LEVEL
    is_held: bool = False  # also true of a total, an angle or a category that is written only when it changes
    is_switch: bool = False  # its numbers are all 0 or 1
    categories: tuple[str, ...] = ()  # and `on` and `off` besides, if it is a switch
    failed: tuple[float, ...] = ()  # values that stand for a failed reading
    shape: Shape | None = None  # of a level whose waveform tells windows apart

    def channel(self, part: str = "") -> Channel:
        return Channel(self.sensor, self.column, part)

    def is_text(self, channel: Channel) -> bool:
        """Whether the channel stands for one of this column's texts."""
        return channel[:2] == (self.sensor, self.column) and channel.part.startswith(category_part(""))

    def features(self, has_windows: bool = True) -> list[Feature]:
        match self.kind:
            case Kind.IGNORE:
                return []
            case Kind.CATEGORY:
                texts = [*self.categories, *(["on", "off"] if self.is_switch else [])]
                return [
                    Feature(f"{self.name} = {text}", self.name, Figure.SHARE, f"{self.public_name} (category {n})")
                    for n, text in enumerate(texts, 1)
                ]
            case Kind.ANGLE:
                return [self._feature(Figure.DIRECTION, part) for part in ANGLE_PARTS]
            case Kind.TOTAL if has_windows:
                return [self._feature(Figure.RATE, "per hour")]
            case Kind.LEVEL if has_windows and not self.is_switch:
                words = [f"shape {n + 1}" for n in range(self.shape.n_figures if self.shape else 0)]
                level, spread = self._feature(Figure.LEVEL), self._feature(Figure.SPREAD, "spread")
                return [level, spread, *(self._feature(Figure.WORD, word) for word in words)]
        return [self._feature(Figure.SHARE if self.is_switch else Figure.LEVEL)]

    @property
    def public_name(self) -> str:
        return self.alias or self.name

    def _feature(self, figure: Figure, detail: str = "") -> Feature:
        ending = f" ({detail})" if detail else ""
        return Feature(self.name + ending, self.name, figure, self.alias and self.alias + ending)


class Recipe(msgspec.Struct, frozen=True, omit_defaults=True):
    uses: tuple[Use, ...] = ()
    layout: bytes = b""  # which columns are the clock and the sensors, as the reader of cells put it
    hold_us: int = 0  # how long a held value lasts with no row for it
    silence_us: int = 0  # how long the whole log may have no row, and yet be believed to be running

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return msgspec.msgpack.decode(data, type=cls) if data else cls()
        except msgspec.DecodeError:
            raise InputError("The stored recipe of its features cannot be read. Learn again.") from None

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {use.name: use.kind for use in self.uses if use.kind is not Kind.LEVEL}

    @property
    def digest(self) -> str:
        """The same for recipes under which a log's rows are summed up alike."""
        return hashlib.sha256(msgspec.msgpack.encode([self.layout, list(self.row_rules.values())])).hexdigest()[:16]

    @property
    def row_rules(self) -> dict[Channel, Use]:
        """The uses that change how rows are summed up. All others are served by summaries made with no recipe."""
        return {use.channel(): use for use in self.uses if use.failed or use.shape}

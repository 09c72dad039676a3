"""What was found out about a log from a sample of its rows. These are plain values, which a daemon can keep."""

from dataclasses import dataclass, field

# Rows enough to tell what each column is. A layout from fewer is worked out again as the log grows.
SETTLING_ROWS = 200


@dataclass(frozen=True)
class Dialect:
    """How one file's lines part into cells. Its rows start after `n_head_lines` lines, at byte `start`."""

    separator: str
    encoding: str
    names: tuple[str, ...]  # one for each column, empty where it has none
    n_head_lines: int = 0
    start: int = 0


@dataclass(frozen=True)
class Spelling:
    """How a log writes its time, in the columns at `places`, which count from 0."""

    places: tuple[int, ...]
    unit: str = ""  # of a number
    date_formats: tuple[str, ...] = ()  # of a date with a clock after it; several, if the rows fit them equally
    format: str = ""  # of the whole text
    zone: str | None = None
    is_elapsed: bool = False
    is_serial: bool = False  # a spreadsheet's days, on the wall clock


@dataclass(frozen=True)
class Layout:
    """The roles of the columns. In a long log, the cells at `sensors` say whose readings a row holds."""

    names: tuple[str, ...]
    time: Spelling
    values: tuple[int, ...]
    sensors: tuple[int, ...]
    decimal_mark: str
    direction: int  # 1 if time runs down the file, -1 if up it, 0 if the rows are in no order
    id_place: int | None = field(compare=False)  # a column of ids, which windows have no use for
    times_are_ids: bool = field(compare=False)  # without windows
    n_rows: int = field(compare=False)

    @property
    def is_in_doubt(self) -> bool:
        return len(self.time.date_formats) > 1

    @property
    def is_settled(self) -> bool:
        return self.n_rows >= SETTLING_ROWS and not self.is_in_doubt

    @property
    def time_name(self) -> str:
        return " ".join(map(self.name, self.time.places))

    @property
    def places(self) -> list[int]:
        """The columns that are read."""
        return sorted({*self.time.places, *self.values, *self.sensors})

    def name(self, place: int) -> str:
        return self.names[place] or f"column {place + 1}"

    def features(self, sensor: str) -> tuple[str, ...]:
        if self.sensors and len(self.values) == 1:
            return (sensor,)
        return tuple(f"{sensor} {self.name(place)}".strip() for place in self.values)

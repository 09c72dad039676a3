"""What a log has lost: counts and line numbers, and never what a line held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.phrases import counted


class Fault(Enum):
    """Each is a noun to count, and what follows it."""

    TORN = "torn line", ""
    NULS = "line", " with NULs"
    NO_TIME = "row", " without a readable time"
    FAILED = "row", " with a failed reading"
    BEHIND = "row", " where the clock stepped back"
    AHEAD = "row", " where the clock leapt ahead"
    REPEATED = "row", " with a repeated time"


@dataclass
class Damage:
    file: str = ""  # the name of the one being read, if the log has several
    n_rows: int = 0
    n_unreadable: int = 0
    found: dict[Fault, tuple[int, str]] = field(default_factory=dict)  # how many, and where the first is

    def note(self, fault: Fault, lines: Sequence[int] | Array) -> None:
        if len(lines):
            count, first = self.found.get(fault, (0, f"line {min(lines)}{self.file and ' of '}{self.file}"))
            self.found[fault] = count + len(lines), first

    def phrases(self) -> list[str]:
        return [
            f"{counted(count, fault.value[0])}{fault.value[1]} ({'first on ' * (count > 1)}{first})"
            for fault in Fault
            if fault in self.found
            for count, first in [self.found[fault]]
        ]

    def refuse_if_mostly_unreadable(self, name: object) -> None:
        if 2 * self.n_unreadable > self.n_rows:
            raise InputError(
                f"{name}: {self.n_unreadable:,} of its {self.n_rows:,} rows cannot be read: "
                f"{', '.join(self.phrases())}. Mend the file, or see --time-column, --time-format and --columns."
            )

"""What a log has lost: counts and line numbers, and never what a line held."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from treevote.ensemble.clustering import Array
from treevote.errors import Public
from treevote.files.cells.messages import refusal
from treevote.phrases import counted


class Loss(Enum):
    """Each is a noun to count, and what follows it."""

    TORN = "torn line", ""
    NULS = "line", " with NULs"
    NO_TIME = "row", " without a readable time"
    FAILED = "row", " with a failed reading"
    BEHIND = "step", " back of the clock"
    REPEATED = "row", " with a repeated time"


@dataclass
class Damage:
    file: str = ""  # the name of the one being read, if the log has several
    n_rows: int = 0
    n_unreadable: int = 0
    found: dict[Loss, tuple[int, str]] = field(default_factory=dict)  # how many, and where the first is

    def note(self, loss: Loss, lines: Sequence[int] | Array) -> None:
        if len(lines):
            count, first = self.found.get(loss) or (0, f"line {min(lines)}{self.file and ' of '}{self.file}")
            self.found[loss] = count + len(lines), first

    def phrases(self, *, roughly: bool = False) -> list[str]:
        """`roughly`, a count is given only by its power of ten, so that the words seldom change as a log grows."""
        phrases = []
        for loss in (loss for loss in Loss if loss in self.found):
            (count, first), (noun, rest) = self.found[loss], loss.value
            many = f"{10 ** (len(str(count)) - 1):,} or more {noun}s" if roughly and count > 9 else counted(count, noun)
            phrases.append(f"{many}{rest} ({'first on ' if count > 1 else ''}{first})")
        return phrases

    def refuse_if_mostly_unreadable(self, path: Path) -> None:
        if 2 * self.n_unreadable > self.n_rows:
            raise refusal(
                path,
                "{n_lost} of its {n_rows} rows cannot be read: {causes}. "
                "Mend the file, or see {--time-column}, {--time-format} and {--columns}.",
                n_lost=self.n_unreadable,
                n_rows=self.n_rows,
                causes=Public(", ".join(self.phrases())),
            )

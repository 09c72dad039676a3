"""What a user can say about their files, where the files themselves leave doubt."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from treevote.ensemble.labels import missing_by_default
from treevote.files.cells.cells import MISSING_MARKS, label_of


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Fields are the options of the same names. A column is given by name, or by its place counting from 1."""

    id_column: str | None = None  # "none" joins by position
    columns: Sequence[str] | None = None  # an entry may list several with commas, and use * and ?
    missing: Sequence[str] | None = None  # replaces the default marks; an empty cell is always missing
    wide_by_cluster: bool = False
    cluster_per_line: bool = False
    long: str | None = None  # OBJECT,NODE,LABEL
    truth: str | None = None  # COLUMN, FILE or FILE:COLUMN
    examples: str | None = None  # likewise
    is_consensus: bool = False  # `truth` stands for --consensus, so known classes are not what is meant
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None
    transpose: bool = False
    ids_leave: bool = False  # the ids are sent from a node, so their column must plainly say that it holds ids
    is_truth: bool = False  # the file is read for one clustering to compare with, so known classes will do
    is_named_by_spec: bool = False  # its column is chosen as FILE:COLUMN, and not by `columns`

    @property
    def withheld(self) -> list[str]:
        """The columns that hold known classes, and so are no input."""
        return [name for name in (self.truth, self.examples) if name]

    @property
    def given_marks(self) -> frozenset[int | str] | None:
        """The `marks`, if the user chose them."""
        return None if self.missing is None else self.marks

    def marks_among(self, labels: Collection[int | str]) -> set[int | str]:
        """What means "no label" in a column that holds these labels."""
        return {*self.marks, *(missing_by_default({*labels} - self.marks) if self.missing is None else ())}

    @cached_property
    def marks(self) -> frozenset[int | str]:
        """The cells that mean "missing", as `label_of` spells them."""
        if self.missing is None:
            return frozenset(MISSING_MARKS)
        return frozenset(
            {"", *(label_of(mark.strip()) for entry in self.missing for mark in [entry, *entry.split(",")])}
        )

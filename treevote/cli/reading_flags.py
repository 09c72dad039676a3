"""The options that say how to read a file's cells."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from treevote.cli.options import panel

if TYPE_CHECKING:
    from treevote.files.cells.options import ReadOptions

_reading = panel("Reading files")


@dataclass(frozen=True)
class ReadingFlags:
    id_column: Annotated[str | None, _reading("COLUMN", "The column of object ids, or none to go by row.")] = None
    columns: Annotated[list[str] | None, _reading("A,B", "Use only these columns. * and ? match names.")] = None
    missing: Annotated[
        list[str] | None, _reading("A,B", "The marks for no label or a failed reading, in place of NA, -1 and -999.")
    ] = None
    wide_by_cluster: Annotated[
        bool, _reading(None, "Each column lists the members of one cluster.", "--wide-by-cluster")
    ] = False
    cluster_per_line: Annotated[
        bool, _reading(None, "Each line lists the members of one cluster.", "--cluster-per-line")
    ] = False
    long: Annotated[str | None, _reading("A,B,C", "A row per vote: the columns of object, node and label.")] = None
    header: Annotated[
        bool | None, _reading(None, "Whether the first row names the columns.", "--header/--no-header")
    ] = None
    transpose: Annotated[bool, _reading(None, "The objects are the file's columns.", "--transpose")] = False
    sheet: Annotated[str | None, _reading("NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[str | None, _reading("NAME", "The encoding of text files, such as shift-jis.")] = None

    def build(self, truth: str | None = None, examples: str | None = None) -> "ReadOptions":
        from treevote.files.cells.options import ReadOptions

        return ReadOptions(**vars(self), truth=truth, examples=examples)

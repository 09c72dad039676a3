"""Several files' objects as one list: by id where the files have ids, and by position only where none does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.ensemble.ids import Ids
from treevote.ensemble.respelling import check_spelling
from treevote.errors import Message
from treevote.files.cells.column_names import is_familiar
from treevote.files.cells.dates import is_date
from treevote.files.cells.messages import about, refusal, said
from treevote.files.inputs.label_file import Classes, LabelTable
from treevote.phrases import quoted
from treevote.protocol.steps.coverage import least_shared

_BY_TIME = " To match logs by time, use `treevote cluster` with {--window}."


@dataclass(frozen=True, eq=False)
class Joined:
    """`positions[f]` says where file `f`'s objects stand, with -1 for one to drop. None means just as they are."""

    ids: Ids | None
    n_objects: int
    positions: list[Array | None]
    n_partly_seen: int = 0
    notes: Sequence[Message | str] = ()


def join(files: Sequence[LabelTable]) -> Joined:
    with_ids = [(file, file.ids) for file in files if file.ids is not None]
    if not with_ids:
        return _by_position(files)
    if len(with_ids) < len(files):
        bare, named = next(file for file in files if file.ids is None), with_ids[0][0]
        template = (
            "it has no ids, and {other} has, so their rows cannot be matched. "
            "Give every file ids, or pass {--id-column none} to match by position."
        )
        raise refusal(bare.path, template, other=named.path)
    lists = {ids.digest: (file, ids) for file, ids in reversed(with_ids)}
    if len(lists) == 1:
        return Joined(with_ids[0][1], len(with_ids[0][1]), [None] * len(files))
    union = Ids.union([ids for _, ids in lists.values()])
    positions = {digest: ids.positions_in(union) for digest, (_, ids) in lists.items()}
    placings = [(file, ids, positions[ids.digest]) for file, ids in reversed(lists.values())]
    n_clusters = min((each.n_clusters for file in files for each in file.clusterings), default=1)
    _refuse_strangers(placings, len(union), n_clusters)
    _refuse_lost_rows(files, union)
    notes = check_spelling(union, max(len(ids) for _, ids in with_ids))
    n_seen_by = np.zeros(len(union), np.int32)
    for each in positions.values():
        n_seen_by[each] += 1
    partly_seen = n_seen_by < len(lists)
    placed: list[Array | None] = [positions[ids.digest] for _, ids in with_ids]
    return Joined(union, len(union), placed, int(partly_seen.sum()), notes)


def moved(clustering: Clustering, positions: Array | None, n_objects: int) -> Clustering:
    if positions is None:
        return clustering
    labels = np.zeros(n_objects, clustering.labels.dtype)
    labels[positions[positions >= 0]] = clustering.labels[positions >= 0]
    placed = canonical(labels)
    if not isinstance(clustering, Classes):
        return placed
    former = np.zeros(placed.n_clusters + 1, np.int64)
    former[placed.labels] = labels
    return Classes(placed.labels, placed.n_clusters, [clustering.names[label - 1] for label in former[1:]])


def aligned(file: LabelTable, ids: Ids | None, n_objects: int, order: Array | None = None) -> Clustering:
    """The file's first clustering, for these objects. Without ids they have 0, 1, 2 and so on, as `--out` writes them.

    Where the objects are the rows of one table, `order` gives their positions, which labels without ids follow.
    """
    if file.ids is None:
        if order is None and ids is not None and ids.digest != Ids.of_rows(n_objects).digest:
            raise refusal(file.path, "it has no ids, and the objects do, such as {id}. Give it ids.", id=example(ids))
        if (positions := fitted(file, n_objects)) is None:
            raise refusal(
                file.path, "it has {n} labels and no ids, for {due} objects.", n=file.n_objects, due=n_objects
            )
        positions = positions if order is None else np.where(positions >= 0, order[positions], -1)
        return moved(file.clusterings[0], positions, n_objects)
    positions, own = file.ids.positions_in(ids or Ids.of_rows(n_objects)), example(file.ids)
    if ids is None and (positions < 0).any():
        template = "it has ids, such as {own}, and the objects have none. Remove them, or number them from 0 to {last}."
        raise refusal(file.path, template, own=own, last=n_objects - 1)
    least = least_shared(min(len(positions), n_objects), file.clusterings[0].n_clusters)
    if ids is not None and (positions >= 0).sum() < least:
        template = "its ids, such as {own}, match almost none of the objects', such as {theirs}."
        raise refusal(file.path, template, own=own, theirs=example(ids))
    return moved(file.clusterings[0], positions, n_objects)


def fitted(file: LabelTable, n_objects: int) -> Array | None:
    """Positions that make a file without ids this long, by counting its empty rows or not. None if none do."""
    if file.n_objects <= n_objects <= file.n_objects + file.n_trailing:
        return np.arange(file.n_objects)
    if file.n_objects - len(file.gaps) == n_objects:
        filled = np.ones(file.n_objects, bool)
        filled[list(file.gaps)] = False
        return np.where(filled, np.cumsum(filled) - 1, -1)
    return None


def example(ids: Ids) -> str:
    """The first id, for a message."""
    return quoted(ids.at(0))


def _by_position(files: Sequence[LabelTable]) -> Joined:
    lengths = Counter(file.n_objects for file in files)
    n_objects = next((n for n in lengths if all(fitted(file, n) is not None for file in files)), None)
    if n_objects is None:
        usual = next(file for file in files if file.n_objects == lengths.most_common(1)[0][0])
        odd = next(file for file in files if fitted(file, usual.n_objects) is None)
        template = (
            "it has {n} labels and {other} has {n_other}. Files without ids are matched by position, so they must be "
            "equally long. Give them ids, or if the first line of one is a header, pass {--header}."
        )
        raise refusal(odd.path, template, n=odd.n_objects, other=usual.path, n_other=usual.n_objects)
    _refuse_doubtful_zeros(files)
    notes = [
        about(file.path, "it has no ids, so each empty row ({n} in all) is an object with no label.", n=len(file.gaps))
        for file in files
        if file.gaps and file.n_objects <= n_objects
    ]
    positions = [None if file.n_objects == n_objects else fitted(file, n_objects) for file in files]
    return Joined(None, n_objects, positions, notes=notes[:3])


def _refuse_doubtful_zeros(files: Sequence[LabelTable]) -> None:
    """pandas heads a lone column with 0. As labels, those zeros would name clusters that share other objects."""
    if len(files) < 2 or not all(file.may_have_header for file in files) or len({f.n_objects for f in files}) > 1:
        return
    with_first = [file.clusterings[0].labels[1:] == 1 for file in files]
    votes = np.sum(with_first, axis=0)
    together = (votes > len(files) / 2).sum()
    if len(votes) > 20 and together < 0.5 * np.median(np.sum(with_first, axis=1)):
        raise refusal(
            files[0].path,
            "it and the other files all start with a line 0, which could be a label or the header that pandas writes. "
            "Pass {--header} or {--no-header}.",
        )


def _refuse_strangers(lists: list[tuple[LabelTable, Ids, Array]], n_objects: int, n_clusters: int) -> None:
    """Every file must be tied to the first by shared ids, directly or through other files."""
    covered = np.zeros(n_objects, bool)
    covered[lists[0][2]] = True
    n_covered, waiting = len(lists[0][2]), lists[1:]
    while waiting:
        still = []
        for entry in waiting:
            n_shared = int(covered[entry[2]].sum())
            if n_shared >= least_shared(min(len(entry[2]), n_covered), n_clusters):
                covered[entry[2]] = True
                n_covered += len(entry[2]) - n_shared
            else:
                still.append(entry)
        if len(still) == len(waiting):
            (odd, odd_ids, _), (other, other_ids, _) = still[0], lists[0]
            raise refusal(
                odd.path,
                "its ids, such as {own}, match almost none of those in {other}, such as {theirs}. "
                "Spell the ids alike, or say where they are with {--id-column}.{hint}",
                own=example(odd_ids),
                other=other.path,
                theirs=example(other_ids),
                hint=said(_BY_TIME if is_date(odd_ids.at(0)) else ""),
            )
        waiting = still[::-1]


def _refuse_lost_rows(files: Sequence[LabelTable], union: Ids) -> None:
    """A first row that passed for a header gives itself away by being an object in another file."""
    for file in files:
        name = file.id_column.name if file.id_column else ""
        if name and not is_familiar(name) and Ids.sort([name])[0].positions_in(union)[0] >= 0:
            template = (
                "{name} reads as the name of a column here, and as an object in another file. "
                "Give every file a header, or pass {--no-header}."
            )
            raise refusal(file.path, template, name=quoted(name))

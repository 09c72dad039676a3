"""What each clustering in a set of files is called."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from treevote.files.cells.suffixes import bare_name
from treevote.files.inputs.label_file import LabelTable


def node_names(files: Sequence[LabelTable]) -> list[str]:
    """A lone clustering takes its file's name, and one of many its column's. Each is as short as is distinct."""
    owners = file_names([file.path for file in files])
    uses = Counter(name for file, owner in zip(files, owners, strict=True) for name in _own_names(file, owner))
    names, taken = [], set()
    for file, owner in zip(files, owners, strict=True):
        own = _own_names(file, owner)
        if len(own) > 1 and len(files) > 1 and any(uses[name] > 1 for name in own):
            own = [f"{owner}:{name}" for name in own]
        for name in own:
            distinct, n_copies = name, 1
            while distinct in taken:
                n_copies += 1
                distinct = f"{name} ({n_copies})"
            taken.add(distinct)
            names.append(distinct)
    return names


def _own_names(file: LabelTable, owner: str) -> list[str]:
    return file.names if len(file.names) > 1 or file.names_nodes else [owner]


def file_names(paths: Sequence[Path]) -> list[str]:
    """Files of one name are told apart by the parts of their paths that differ."""
    namesakes: dict[str, list[tuple[str, ...]]] = {}
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (links keep their own names)
    for path, own in zip(paths, parts, strict=True):
        namesakes.setdefault(bare_name(path), []).append(own)
    shared = {name: set(group[0]).intersection(*group) for name, group in namesakes.items()}
    names = []
    for path, own in zip(paths, parts, strict=True):
        name = bare_name(path)
        telling = [part for part in own if part not in shared[name]]
        if telling and len(namesakes) > 1 and telling[-1] != path.name:
            telling.append(name)
        # A name that is not UTF-8 on disk could not be sent or printed.
        names.append(unicodedata.normalize("NFC", os.fsencode("/".join(telling) or name).decode(errors="replace")))
    return names

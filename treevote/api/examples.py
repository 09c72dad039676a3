"""A Python program's examples, as the objects whose state a run is told."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treevote.api.tables import own_ids
from treevote.errors import InputError
from treevote.files.logs.options import LogOptions
from treevote.jobs.views import all_ids, rows_in_order
from treevote.protocol.job import Numbering
from treevote.views.features import Features

_UNKNOWN = {"", "None", "nan", "<NA>", "--", "-1", "-1.0"}


def examples_of(examples: Any, tables: Sequence[Any], views: list[Features], log: LogOptions) -> Numbering:
    """`views` are what was read from the user's `tables`."""
    ids = all_ids(views)
    rows = rows_in_order(views, ids)
    if hasattr(examples, "items"):
        by_id, row_ids = {str(key): name for key, name in examples.items()}, own_ids(tables, ids, rows)
        names = [by_id.get(str(key)) for key in (range(len(rows)) if row_ids is None else row_ids)]
    else:
        names = list(examples)
    if len(names) != len(rows):
        raise InputError(f"There are {len(names):,} examples for {len(rows):,} objects. Put None where one is unknown.")
    texts = [str(int(name) if isinstance(name, float) and name.is_integer() else name) for name in names]
    numbers = {
        name: number for number, name in enumerate(dict.fromkeys(each for each in texts if each not in _UNKNOWN))
    }
    clusters = np.empty(len(rows), np.int64)
    clusters[rows] = [numbers.get(text, -1) for text in texts]
    return Numbering(ids, clusters, dict(enumerate(numbers)))

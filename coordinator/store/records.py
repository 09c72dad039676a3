"""The forms in which things are stored. They change only by gaining a field with a default, or with a migration."""

from datetime import datetime
from typing import Literal

import msgspec


class RunRecord(msgspec.Struct, frozen=True):
    """Only a finished run has figures, and only a failed one an error."""

    number: int
    started: datetime
    state: Literal["running", "finished", "failed"]
    method: str
    k: int | None
    n_objects: int | None
    n_nodes: int | None
    n_excluded: int | None
    seconds: float | None
    error: str | None

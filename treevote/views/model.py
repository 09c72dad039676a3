"""What a run leaves on a node, so that it can say how well a new object fits each consensus cluster."""

import io
import zipfile
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.views.discriminant import Discriminant
from treevote.views.scaling import Projection, Scaler

MAX_COST = 255
COSTS_PER_NAT = 4
# An object is unfamiliar when a column lies this many of its learnt ranges outside that range,
_RANGES_OUTSIDE = 1.0
# or when it is this many times as far from the nearest cluster as the farthest object that was learnt.
_TIMES_AS_FAR = 1.5


@dataclass(frozen=True, eq=False)
class Model:
    """It needs only NumPy, and its size does not depend on the number of objects learnt."""

    columns: list[str]
    scaler: Scaler
    projection: Projection
    discriminant: Discriminant
    reach: float  # the largest distance of a learnt object from its nearest cluster

    def rate(self, values: Array) -> tuple[Array, Array]:
        """Each row's cost in each cluster, and whether it is unlike anything learnt.

        `values` has shape (n_objects, len(columns)), with NaN for an empty cell. The costs, uint8 of shape
        (n_objects, n_clusters), are rounded log-likelihoods below the best cluster's: the least weighted sum over
        the nodes wins. A row with no value at all costs 0 everywhere, and is not unfamiliar.
        """
        if values.ndim != 2 or values.shape[1] != len(self.columns):
            raise InputError(f"The model was learnt on {len(self.columns):,} columns, and these are other ones.")
        with one_thread():
            distances = self.discriminant.distances(self.projection.of(self.scaler.scaled(values)))
        is_far = distances.min(axis=1) > (_TIMES_AS_FAR * self.reach) ** 2
        is_outside = (np.abs(self.scaler.unclipped(values) - 0.5) > 0.5 + _RANGES_OUTSIDE).any(axis=1)
        has_values = ~np.isnan(values).all(axis=1)
        return self.discriminant.costs(distances, COSTS_PER_NAT, MAX_COST) * has_values[:, None], (
            is_far | is_outside
        ) & has_values

    def to_bytes(self) -> bytes:
        arrays = {f"{part}.{name}": value for part in _PARTS for name, value in vars(getattr(self, part)).items()}
        file = io.BytesIO()
        np.savez(file, columns=np.array(self.columns, str), reach=self.reach, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                parts = {
                    part: kind(**{name: file[f"{part}.{name}"] for name in kind.__annotations__})
                    for part, kind in _PARTS.items()
                }
                return cls(columns=file["columns"].tolist(), reach=float(file["reach"]), **parts)
        except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile):
            raise InputError("The stored model is damaged. Start another run to learn a new one.") from None


_PARTS: dict[str, type] = {"scaler": Scaler, "projection": Projection, "discriminant": Discriminant}

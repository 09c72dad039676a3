"""Users' labels, whatever their type, as a canonical clustering. This file owns the rule for what is missing."""

from collections.abc import Collection, Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering, canonical, rename
from treevote.errors import InputError, Public

# scikit-learn's marks for noise, and for a row with an infinite or a missing value.
_NO_CLUSTER = (-1, -2, -3)


def missing_by_default(distinct: Collection[Hashable]) -> list[int]:
    """-1, -2 and -3 mean no label among whole numbers, unless the labels are just -1 and 1, or some are lower still."""
    labels: Collection[Any] = distinct
    numbers = {float(label) for label in labels if isinstance(label, Real)}
    if len(numbers) < len(distinct) or not all(number.is_integer() for number in numbers):
        return []
    if numbers == {-1, 1} or min(numbers, default=0) < min(_NO_CLUSTER):
        return []
    return [mark for mark in _NO_CLUSTER if mark in numbers]


def to_clustering(values: Any, missing: Collection[Hashable] | None = None, has_fractions: bool = False) -> Clustering:
    """Read a vector of integers or text. `missing` replaces the rule of `missing_by_default`.

    None, NaN, `pd.NA` and masked entries are always missing. Unless it `has_fractions`, those are refused.
    The message of an `InputError` is a clause about "it", for the caller to place.
    """
    if not hasattr(values, "dtype"):
        values = _as_array(values)
    if values.ndim != 1:
        raise InputError("it has shape {shape}, not one label per object", shape=Public(str(values.shape)))
    if hasattr(values, "compressed"):
        shown = np.flatnonzero(~np.ma.getmaskarray(values))
        return to_clustering(np.asarray(values)[shown], missing, has_fractions).spread(shown, len(values))
    # pandas' own types would come out as floats, which cannot hold every large integer.
    values = np.asarray(values, None if isinstance(values.dtype, np.dtype) else object)
    if values.dtype.kind in "iu" and len(values) and missing is None:
        # Negative numbers have the top bit set, so one pass shows that all are small and none is negative.
        bits = int(np.bitwise_or.reduce(values))
        if 0 <= bits < 65_536:
            return canonical(values.astype(np.min_scalar_type(bits), copy=False), None)
        if bits < 0 and values.min() == -1 and 1 < (high := int(values.max())) < 65_535:
            return canonical(values.astype(np.min_scalar_type(high + 1)) + 1)
    codes, distinct = _factorized(values)
    present = [label for label in distinct if not is_null(label)]
    fraction = next((label for label in present if isinstance(label, float) and not label.is_integer()), None)
    if fraction and not has_fractions:
        raise InputError(
            "it holds fractions such as {cell}, which look like measurements and not labels", cell=str(fraction)
        )
    marks = set(missing_by_default(present) if missing is None else missing)
    renaming = [MISSING if is_null(label) or label in marks else code for code, label in enumerate(distinct, 1)]
    return canonical(rename(codes, np.array(renaming, np.intp)))


def _as_array(values: Sequence[Any]) -> Array:
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise InputError(
            "it is a single {kind}, not a vector with one label per object", kind=Public(type(values).__name__)
        )
    # NumPy would turn a NaN among text into the text "nan".
    if set(map(type, values)) <= {int}:
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _factorized(values: Array) -> tuple[Array, list[Any]]:
    """Each value's place in the list of distinct values, and that list."""
    if values.dtype.kind in "biufmM":
        distinct = np.unique(values)
        return np.searchsorted(distinct, values), distinct.tolist()
    labels = values.tolist()
    try:
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    except TypeError as error:
        raise InputError("its labels must be integers or text ({error})", error=str(error)) from None
    return np.fromiter(map(places.__getitem__, labels), np.intp, len(labels)), list(places)


def is_null(label: Any) -> bool:
    """NaN and NaT differ from themselves, and `pd.NA` refuses to say."""
    try:
        return label is None or bool(label != label)
    except TypeError:
        return True

"""Features where each row is an object: those of a table, or of a log that is given no windows.

A column is an array with NaN for an empty cell, beside the same parts that a log's column has.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.views.features import Features
from treevote.windows.failures import far_values, is_code
from treevote.windows.kinds import LEAST_ROWS, of_kind, parts_of
from treevote.windows.recipe import ANGLE_PARTS, Recipe, Use, category_part
from treevote.windows.summaries import Channel

_COMMON_SHARE = 0.05


def decide(
    columns: Mapping[Channel, Array], plain: Sequence[Use], told: Mapping[str, Kind], finds_codes: bool
) -> Recipe:
    """`told` has the user's own choices, by name. With `finds_codes`, a repeated far value is a failed reading."""
    uses, parts = [], parts_of(columns)
    for use in plain:
        values = columns[use.channel()]
        counts = {part: int(np.isfinite(columns[use.channel(part)]).sum()) for part in parts[use.channel()]}
        found = of_kind(use, values, counts, told.get(use.name))
        if found and (not use.sensor or sum(counts.values()) >= LEAST_ROWS):
            uses.append(found)
    numbers = [columns[use.channel()] for use in uses]
    if finds_codes and (codes := {code for values in numbers for code in _failures(values)}):
        uses = [replace(use, failed=_failures(own, codes)) for use, own in zip(uses, numbers, strict=True)]
    return Recipe(tuple(uses))


def _failures(values: Array, known: Collection[float] = ()) -> tuple[float, ...]:
    """A far value that many rows share, such as the price of one product, is real unless it looks like a code."""
    far = far_values(values, values, known)
    return tuple(value for value in far if is_code(value) or np.mean(values == value) < _COMMON_SHARE)


def features_of(columns: Mapping[Channel, Array], recipe: Recipe, n_rows: int) -> Features:
    """A column of the recipe that is not there has no features."""
    uses = [use for use in recipe.uses if use.channel() in columns]
    features = [feature for use in uses for feature in use.features(has_windows=False)]
    values = np.empty((n_rows, len(features)))
    for place, figure in enumerate(figure for use in uses for figure in _figures(columns, use)):
        values[:, place] = figure
    return Features(values, None, features, recipe=recipe.to_bytes(), kinds=recipe.kinds)


def _figures(columns: Mapping[Channel, Array], use: Use) -> list[Array]:
    values = columns[use.channel()]
    if use.failed:
        values = np.where(np.isin(values, use.failed), np.nan, values)
    match use.kind:
        case Kind.IGNORE:
            return []
        case Kind.ANGLE:
            return [part(np.radians(values)) for part in ANGLE_PARTS.values()]
        case Kind.CATEGORY:
            nothing = np.zeros(len(values))
            holds = [columns.get(use.channel(category_part(text)), nothing) == 1 for text in use.categories]
            holds += [values == 1, values == 0] if use.is_switch else []
            # A text that is new since the recipe was made is none of these, which a model finds unfamiliar.
            texts = [own == 1 for channel, own in columns.items() if use.is_text(channel)]
            is_known = np.any([*holds, *texts], axis=0)
            return [np.where(is_known, each, np.nan) for each in holds]
    return [values]

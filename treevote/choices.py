"""The names and defaults that options offer. It imports nothing of treevote's, so that `--help` stays quick."""

from enum import StrEnum
from typing import Literal, get_args

METHOD_NAMES = ("vote", "median", "geometric", "projected", "mcla", "mcla-aggregated", "eac", "random-walk")
METHODS_WITH_ETA = ("geometric", "projected", "median")  # `median` starts from `geometric`
METRIC_NAMES = ("matching", "vi", "van-dongen", "mirkin")
DEFAULT_METHOD, DEFAULT_METRIC, DEFAULT_ETA = METHOD_NAMES[0], METRIC_NAMES[0], 0.1

TreeShape = Literal["fanout", "star", "chain", "disk"]
TREE_SHAPES: tuple[TreeShape, ...] = get_args(TreeShape)

RADIO_NAMES = ("802.15.4", "wifi")

COORDINATOR_PORT = 7440
NODE_PORT = 7441
DEFAULT_TIMEOUT_S = 3600.0


class Kind(StrEnum):
    """What a column is taken for."""

    LEVEL = "level"
    HELD = "held"  # written only when it changes
    TOTAL = "total"  # a meter
    ANGLE = "angle"
    CATEGORY = "category"
    IGNORE = "ignore"

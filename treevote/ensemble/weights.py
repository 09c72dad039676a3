"""The rule for nodes that the user's weights do not list."""

from collections.abc import Collection, Mapping

from treevote.errors import InputError
from treevote.phrases import listed, quoted


def check_unlisted(weights: Mapping[str, float], names: Collection[str]) -> None:
    """A node that is not listed weighs 1, which beside weights such as 0.1 lets a forgotten node decide alone."""
    unlisted = sorted(name for name in names if name not in weights)
    rest = sum(weights[name] for name in names if name in weights)
    # Weights that are all 0 only say which nodes to leave out.
    if 2 * len(unlisted) < len(names) and 0 < rest < len(unlisted):
        raise InputError(
            f"The weights do not list {listed(map(quoted, unlisted))}. A node that is not listed weighs 1, which here "
            f"outweighs the {len(names) - len(unlisted):,} listed nodes together ({rest:g}). Give every node a weight."
        )

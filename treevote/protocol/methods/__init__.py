"""The methods, one file each."""

from collections.abc import Awaitable, Callable

from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.coassociation import eac, random_walk
from treevote.protocol.methods.geometric import geometric
from treevote.protocol.methods.mcla import mcla
from treevote.protocol.methods.mcla_aggregated import mcla_aggregated
from treevote.protocol.methods.median import median
from treevote.protocol.methods.projected import projected
from treevote.protocol.methods.vote.method import vote as vote_method
from treevote.protocol.tree import Tree

METHODS: dict[str, Callable[[Tree, Job], Awaitable[Verdict]]] = {
    "vote": vote_method,
    "median": median,
    "geometric": geometric,
    "projected": projected,
    "mcla": mcla,
    "mcla-aggregated": mcla_aggregated,
    "eac": eac,
    "random-walk": random_walk,
}

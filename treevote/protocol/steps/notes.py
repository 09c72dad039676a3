"""Sentences that tell the user something odd about the ensemble."""

from collections.abc import Sequence
from itertools import groupby

from treevote.phrases import counted, listed
from treevote.protocol.job import Voter


def about_duplicates(voters: Sequence[Voter]) -> list[str]:
    groups = [sorted(voter.name for voter in group) for _, group in groupby(voters, lambda voter: voter.digests)]
    copies = sorted(listed(group, 30) for group in groups if len(group) > 1)
    if len(copies) < 2:
        return [f"{names} hold the same clustering; each of them votes." for names in copies]
    shown = "; ".join(copies[:5]) + (f"; and {counted(len(copies) - 5, 'more group')}" if copies[5:] else "")
    return [f"Within each of {len(copies):,} groups, all hold the same clustering and each of them votes: {shown}."]


def about_odd_nodes(names: Sequence[str]) -> list[str]:
    return [f"{listed(names, 50)} {'does' if len(names) == 1 else 'do'} not agree with the rest."] if names else []

"""What `vote` tells the user of its own doubts."""

from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.choose_k import Choice
from treevote.ensemble.solver.patches import n_adrift
from treevote.ensemble.solver.solve import Solved
from treevote.phrases import counted, listed
from treevote.protocol.methods.vote.survey import Survey

_SHOWN_SEAMS = 5


def about_chance(survey: Survey) -> list[str]:
    if not survey.panel.node_similarity.is_chance():
        return []
    return ["The nodes agree no more than chance would have them, so these clusters may mean nothing."]


def about_k(choice: Choice | None, k: int) -> list[str]:
    if choice is None or choice.agreements.get(k) == max(choice.agreements.values()):
        return []
    best = max(choice.agreements, key=choice.agreements.__getitem__)
    return [f"k = {best} has a higher mean agreement, but {k} was chosen: {choice.reason}."]


def about_patches(survey: Survey, solved: Solved) -> list[str]:
    """Where nodes that each see a patch leave open which cluster continues which."""
    panel, solution = survey.panel, solved.solution
    if not panel.is_patchy:
        return []
    found = solved.seams
    notes = [
        f"The labels cannot settle which of two clusters continues which at "
        f"{listed(sorted(survey.panel_voters[node].name for node in seam.nodes))}, where no node tells them apart. "
        f"{seam.share:.0%} of the objects may have the two swapped."
        for seam in found[:_SHOWN_SEAMS]
    ]
    if rest := found[_SHOWN_SEAMS:]:
        notes.append(f"The same goes for {counted(len(rest), 'more place')}.")
    if (adrift := n_adrift(panel, solution) / panel.n_objects) > tuning.WORTH_TELLING:
        notes.append(
            f"No node's labels join {adrift:.0%} of the objects to the rest of their cluster, so they are there by a "
            "guess. Let the nodes overlap more, or ask for more clusters."
        )
    return notes

"""The summary of a run in the terminal. It stays about one screen long, however many nodes and clusters there are."""

from collections.abc import Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from treevote.cli.display.terminal import show, show_labelled, table, text
from treevote.ensemble.distances.truth import TruthScore
from treevote.phrases import counted, listed
from treevote.protocol.outcome import Outcome
from treevote.report.findings import Findings, measure, percent, shortened

_MAX_ROWS = 12
_MAX_REASONS = 5
_MAX_NOTES = 9
_MAX_LEVELS = 8

Row = list[str | Text]


def show_summary(findings: Findings, written: Sequence[Path]) -> None:
    outcome = findings.outcome
    how = f" ({outcome.options.method}, seed {outcome.options.seed}, {outcome.seconds:,.2f} s)"
    show(findings.description, "")
    show(Text.assemble(text(findings.headline, "bold green"), text(how, "dim")), "")
    if findings.concerns:
        show(*(text(concern, "bold yellow") for concern in findings.concerns), "")
    show(_clusters(findings), "")
    if described := [each.number for each in findings.clusters if each.number in findings.sentences][:_MAX_ROWS]:
        show_labelled([(text(findings.title(each), "bold"), text(findings.sentences[each])) for each in described])
        show("")
    if len(outcome.nodes) > 1:
        show(_nodes(findings), "")
    facts = [*findings.facts(), *(findings.radio.figures if findings.radio else ())]
    if outcome.certificate:
        facts.append(("Certificate", outcome.certificate.sentence()))
    notes = [*_first_notes(findings.remarks), *_first_notes(outcome.notes)]
    warnings = [("Left out", line) for line in _exclusions(findings)] + [("Note", note) for note in notes]
    show_labelled(
        [
            *([(text("Choice of k", "bold"), _evidence(outcome))] if outcome.evidence else []),
            *((text(label, "bold"), text(value)) for label, value in facts),
            *((text(label, "bold yellow"), text(value)) for label, value in warnings),
            *((text("Wrote", "bold"), text(str(path))) for path in written),
            *(
                []
                if written
                else [(text("Not saved", "dim"), text("add --out labels.csv or --report run.html", "dim"))]
            ),
        ]
    )


def _clusters(findings: Findings) -> Table:
    clusters = findings.clusters
    outcome = findings.outcome
    # It is shown where it was measured. Otherwise it only restates the confidence.
    stability = dict(zip(outcome.clusters, outcome.stability(), strict=True)) if outcome.pair_shares else {}
    rows: list[Row] = [
        [
            text(findings.title(each.number)),
            f"{each.size:,}",
            _bar(each.size / clusters[0].size, 24),
            percent(each.confidence),
            *([percent(stability[each.number])] if stability else []),
        ]
        for each in clusters
    ]
    header = ["Cluster", "Objects", "", "Confidence", *(["Stability"] if stability else [])]
    return table(header, _elided(rows, n_first=8), left=(0, 2))


def _nodes(findings: Findings) -> Table:
    outcome, scored = findings.outcome, bool(findings.node_truth)
    rows: list[Row] = []
    names = {node.name: shortened(node.name, 24 if scored else 44) for node in outcome.nodes}
    are_distinct = len(set(names.values())) == len(names)
    for node in outcome.nodes if len(outcome.nodes) <= _MAX_ROWS else findings.ranked_nodes:
        name = text(names[node.name] if are_distinct else node.name, "yellow" if node.odd else "")
        bar = text("odd one out", "yellow") if node.odd else _bar(node.agreement or 0, 12)
        scores = _scores(findings.node_truth.get(node.name)) if scored else []
        weight = [measure(findings.weights[node.name])] if findings.weights else []
        rows.append([name, f"{node.clusters:,}", percent(node.agreement), bar, *weight, *scores])
    rows = _elided(rows, n_first=4)
    header = [findings.noun.capitalize(), "Clusters", "Agreement", "", *(["Weight"] if findings.weights else [])]
    if scored:
        consensus = ["consensus", f"{len(outcome.clusters):,}", *[""] * (len(header) - 2), *_scores(findings.truth)]
        rows.append([text(cell, "bold green") for cell in consensus])
    return table([*header, *(["Error", "NMI", "ARI"] if scored else [])], rows, left=(0, 3))


def _scores(score: TruthScore | None) -> list[str]:
    return [percent(score.error), f"{score.nmi:.3f}", f"{score.ari:z.3f}"] if score else ["–"] * 3


def _bar(share: float, width: int) -> Text:
    whole, half = divmod(max(1, round(2 * width * share)), 2)
    return text("━" * whole + "╸" * half, "cyan")


def _elided(rows: list[Row], n_first: int) -> list[Row]:
    if len(rows) <= _MAX_ROWS:
        return rows
    n_last = _MAX_ROWS - 1 - n_first
    return [*rows[:n_first], [text(f"… {len(rows) - n_first - n_last:,} more", "dim")], *rows[-n_last:]]


def _evidence(outcome: Outcome) -> Text:
    """The mean agreement over the whole range that was tried, thinned except around the levels that fit."""
    k, tried = len(outcome.clusters), sorted(outcome.evidence, key=lambda each: each.k)
    kept = {k - 1, k, k + 1, *outcome.other_levels, tried[-1].k}
    kept.update(each.k for each in tried[:: -(-len(tried) // _MAX_LEVELS)])
    parts = [
        text(f"{each.k}: {percent(each.agreement)}", "bold" if each.k == k else "") for each in tried if each.k in kept
    ]
    return Text.assemble("clearness at " if outcome.pair_shares else "agreement at ", Text(", ").join(parts))


def _first_notes(notes: Sequence[str]) -> list[str]:
    rest = notes[_MAX_NOTES:]
    return [*notes[:_MAX_NOTES], *([f"{counted(len(rest), 'more note')}: --json lists them all"] if rest else [])]


def _exclusions(findings: Findings) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for each in findings.outcome.excluded:
        by_reason.setdefault(each.reason, []).append(each.name)
    lines = [f"{listed(names)}: {reason}" for reason, names in by_reason.items()]
    n_more = sum(map(len, list(by_reason.values())[_MAX_REASONS:]))
    return lines[:_MAX_REASONS] + (
        [f"{counted(n_more, 'more ' + findings.noun)}: --json lists them all"] if n_more else []
    )

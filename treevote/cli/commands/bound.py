"""The command that certifies a consensus, whichever tool made it."""

from dataclasses import replace
from typing import Annotated

import typer

from treevote.cli.commands.combine import run_by_round
from treevote.cli.options import Files, Json, MethodFlags
from treevote.cli.reading_flags import ReadingFlags
from treevote.errors import InputError, Option
from treevote.phrases import counted

ConsensusOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|COLUMN",
        help="The labels to judge, from any tool. Without it, treevote finds a consensus first.",
        rich_help_panel="Consensus",
    ),
]


def bound(
    *, files: Files, consensus: ConsensusOption = None, method: MethodFlags, json: Json = False, reading: ReadingFlags
) -> None:
    """Prove how near the best possible a consensus is.

    Example: treevote bound runs/*.csv --consensus theirs.csv
    """
    from treevote.cli.display.terminal import print_json, progress, show, show_labelled, text
    from treevote.cli.present import consensus_of, read_files
    from treevote.ensemble.certificates.certificate import certify
    from treevote.ensemble.weights import check_unlisted
    from treevote.progress import Doing
    from treevote.report.findings import gap, number

    if consensus == "":
        raise InputError("{option} is empty. Give a file or a column.", option=Option("consensus"))
    if consensus and (method.k is not None or method.method != MethodFlags.method):
        raise InputError(
            "{consensus} is judged as it is. Leave out {k} and {method}, which are for finding one.",
            consensus=Option("consensus"),
            k=Option("k"),
            method=Option("method"),
        )
    options = method.build()
    with progress() as tell:
        # Like a truth, the consensus is a clustering of the same objects that does not vote.
        loaded = read_files(files, replace(reading.build(consensus), is_consensus=True), options, tell)
        ensemble = loaded.ensemble
        check_unlisted(options.weights or {}, ensemble.names)
        judged = loaded.truth or consensus_of(run_by_round(loaded, options, tell)[0])
        tell(Doing("Bounding"))
        weights = None if options.weights is None else [options.weights.get(name, 1.0) for name in ensemble.names]
        certificate = certify(ensemble.clusterings, judged, options.metric, weights)
    if json:
        print_json(certificate.summary())
        return
    facts = [
        ("Consensus", f"{counted(judged.n_clusters, 'cluster')}, from {consensus or f'the method {options.method}'}"),
        ("Objective", f"{number(certificate.objective)} (the sum of {certificate.metric} distances to the nodes)"),
        ("Lower bound", number(certificate.lower_bound)),
        ("Gap", gap(certificate)),
        *(("Note", str(note)) for note in loaded.notes),
    ]
    show(loaded.description, "")
    show_labelled([(text(label, "bold"), text(value)) for label, value in facts])
    show("", text(certificate.sentence(), "bold green"))

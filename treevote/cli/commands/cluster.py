"""The command that clusters measurements in one process, and how `local` and `simulate` take measurements too."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treevote.cli.options import ConsensusFlags, Examples, OutputFlags, panel, prepare
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError
from treevote.phrases import quoted

if TYPE_CHECKING:
    from treevote.ensemble.clustering import Clustering
    from treevote.ensemble.holdings import Holding
    from treevote.ensemble.ids import Ids
    from treevote.jobs.in_process import NodeSettings
    from treevote.jobs.views import Sources
    from treevote.progress import Tell
    from treevote.protocol.inputs import Inputs
    from treevote.protocol.job import Options, Period
    from treevote.views.features import Features

_measurements, _windows = map(panel, ("Measurements", "Windows of time"))

IsFeatures = Annotated[bool, _measurements(None, "Each file is one node's measurements, as for cluster.", "--features")]
ShareMeans = Annotated[bool, _measurements(None, "Show each cluster's mean of each column.", "--share-means")]


@dataclass(frozen=True)
class ViewFiles:
    """Files of measurements, and the options on how to take them."""

    files: Sequence[Path]
    reading: ReadingFlags
    view: ViewFlags
    windows: WindowFlags
    share_means: bool
    truth: str | None

    def are_meant(self, is_features: bool) -> bool:
        """Whether the files of `local` or `simulate` are views. Only measurements have windows."""
        if (
            not is_features
            and self.windows == WindowFlags()
            and (given := self.view.given + ["--share-means"] * self.share_means)
        ):
            raise InputError(f"{given[0]} is about measurements, and these files are read as labels. Add --features.")
        return is_features or self.windows != WindowFlags()

    def with_period(self, options: "Options") -> "Options":
        import msgspec

        return msgspec.structs.replace(options, period=self.windows.build(self.view.timezone))

    def settings(self) -> "NodeSettings":
        from treevote.jobs.in_process import NodeSettings

        return NodeSettings(self.view.build_algorithm(), self.view.clusters, self.share_means)

    def sources(self, tell: "Tell") -> "Sources":
        from treevote.files.inputs.ensemble import truth_column
        from treevote.files.inputs.node_names import file_names
        from treevote.jobs.views import Sources
        from treevote.progress import Doing

        paths: dict[str, Path] = {}
        for path, name in zip(self.files, file_names(self.files), strict=True):
            if name in paths:
                raise InputError(f"{path} is given twice. To make a view count for more, use --weights.")
            paths[name] = path
        readings = {name: self.reading.build(truth_column(self.truth, path)) for name, path in paths.items()}
        return Sources(paths, readings, self.view.build_log(), lambda name: tell(Doing(f"Reading {paths[name]}")))

    def load(self, is_features: bool, options: "Options", tell: "Tell") -> "Inputs":
        """What each node of a fleet on this machine holds, be the files views or labels."""
        from treevote.cli.present import read_files
        from treevote.jobs.in_process import Held
        from treevote.progress import Doing

        if not self.are_meant(is_features):
            return read_files(self.files, self.reading.build(self.truth), options, tell)
        settings, views = self.settings(), self.sources(tell).read(options.period)
        held = Held.of(views, settings, options, lambda name: tell(Doing(f"Clustering {name}")))
        return replace(self.loaded(views, held.holdings, options), abstaining=held.abstaining)

    def loaded(
        self, views: Mapping[str, "Features"], holdings: Mapping[str, "Holding"], options: "Options"
    ) -> "Inputs":
        from treevote.jobs.views import inputs_of

        inputs = inputs_of(views, holdings)
        ensemble = inputs.ensemble
        return replace(inputs, truth=self._column_of_truth(views, ensemble.ids, ensemble.n_objects, options))

    def taught(self, options: "Options", examples: str | None, views: Mapping[str, "Features"]) -> "Options":
        import msgspec
        import numpy as np

        from treevote.files.inputs.ensemble import file_and_column, read_labels_for
        from treevote.files.logs.classes import read_classes
        from treevote.jobs.views import all_ids
        from treevote.protocol.job import Numbering

        if examples is None:
            return options
        ids = all_ids(list(views.values()))
        if options.period and ids:
            known = read_classes(*file_and_column(examples), ids, options.period.window_ms, self.view.build_log())
        else:
            known = read_labels_for(examples, ids, len(ids or next(iter(views.values())).values))  # type: ignore[assignment]
        numbering = Numbering(ids, known.labels.astype(np.int64) - 1, dict(enumerate(known.names)))
        return msgspec.structs.replace(options, examples=numbering)

    def _column_of_truth(
        self, views: Mapping[str, "Features"], ids: "Ids | None", n_objects: int, options: "Options"
    ) -> "Clustering | None":
        """The known classes, where `--truth` names a column of the views and not a file."""
        from treevote.files.inputs.ensemble import truth_column
        from treevote.files.inputs.joining import moved
        from treevote.files.inputs.label_file import read_label_table
        from treevote.files.logs.classes import read_classes

        errors = []
        for path, view in zip(self.files, views.values(), strict=True):
            if (column := truth_column(self.truth, path)) is None:
                continue
            # The ids must be those of the view, where a table of labels might find other ones.
            id_column = self.reading.id_column or ("none" if view.ids is None else None)
            reading = replace(self.reading.build(), columns=[column], id_column=id_column, is_truth=True)
            try:
                if options.period is not None and ids is not None:
                    return read_classes(path, column, ids, options.period.window_ms, self.view.build_log())
                file = read_label_table(path, reading)
            except InputError as error:
                errors.append(str(error).replace("--columns", "--truth"))
                continue
            if file.ids is not None and ids is not None:
                return moved(file.clusterings[0], file.ids.positions_in(ids), n_objects)
            if ids is None and file.n_objects == n_objects:
                return file.clusterings[0]
            errors.append(f"{path}: its classes cannot be matched to its objects. Name the ids with --id-column.")
        if errors:
            raise InputError(
                f"--truth {quoted(str(self.truth))} is neither a file nor a column of classes. {errors[0]}"
            )
        return None


def cluster(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Tables of measurements, with a row per object, or logs.")
    ],
    consensus: ConsensusFlags,
    output: OutputFlags,
    view: ViewFlags,
    windows: WindowFlags,
    reading: ReadingFlags,
    share_means: ShareMeans = False,
    examples: Examples = None,
    learn_until: Annotated[
        str | None,
        _windows("TIME", "Learn on the windows before this, and label the later ones as a live fleet would."),
    ] = None,
) -> None:
    """Cluster measurements, in one process. Each file is one view of the objects.

    The result is that of a fleet with a node for each file. A single file is resampled, which also tells how stable
    each cluster is, and whether the table is more clustered than noise.

    Example: treevote cluster room/*.csv --window 5min --k 4 --report states.html
    """
    import msgspec

    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present
    from treevote.jobs.in_process import cluster_views
    from treevote.jobs.replay import replay
    from treevote.progress import Doing, RoundBegan
    from treevote.report.findings import Replay

    given = ViewFiles(files, reading, view, windows, share_means, output.truth)
    options, settings = given.with_period(prepare(consensus, output, files=files)), given.settings()
    whole_period = options.period
    if learn_until is not None:
        options = msgspec.structs.replace(options, period=_learning_period(whole_period, learn_until, view.timezone))
    rounds, replayed = itertools.count(1), None
    with progress() as tell:
        sources = given.sources(tell)
        views = sources.read(options.period)
        options = given.taught(options, examples, views)
        clustered = cluster_views(
            views,
            settings,
            options,
            lambda name: tell(Doing(f"Clustering {name}")),
            lambda phase: tell(RoundBegan(next(rounds), phase)),
        )
        loaded = given.loaded(views, clustered.holdings, options)
        if whole_period and learn_until is not None:
            replayed = Replay(*replay(clustered.outcome, clustered.models, sources, whole_period.until_ms))
    about: dict[str, Any] = {
        "views": [{"name": name, "ids": each.id_name, "features": each.used} for name, each in views.items()],
        "structure": clustered.outcome.structure,
        "stability": clustered.outcome.stability(),
    }

    present(clustered.outcome, output, loaded, log=view.build_log(), replay=replayed, more_json=about)


def _learning_period(period: "Period | None", learn_until: str, timezone: str | None) -> "Period":
    import msgspec

    from treevote.files.logs.options import moment_ms_of

    if period is None:
        raise InputError("--learn-until chooses among windows of time. Add --window, such as --window 5min.")
    until_ms = moment_ms_of(learn_until, "--learn-until", timezone)
    if (period.since_ms is not None and until_ms <= period.since_ms) or until_ms >= (period.until_ms or until_ms + 1):
        raise InputError("--learn-until must lie between --since and --until.")
    return msgspec.structs.replace(period, until_ms=until_ms)

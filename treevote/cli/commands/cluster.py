"""The command that clusters measurements in one process, and how `local` and `simulate` take measurements too."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treevote.cli.options import ConsensusFlags, OutputFlags, panel, prepare
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError
from treevote.phrases import counted, quoted

if TYPE_CHECKING:
    from treevote.ensemble.clustering import Clustering
    from treevote.ensemble.holdings import Holding
    from treevote.ensemble.ids import Ids
    from treevote.jobs.in_process import NodeSettings
    from treevote.progress import Tell
    from treevote.protocol.inputs import Inputs
    from treevote.protocol.job import Options
    from treevote.views.features import Features

_measurements = panel("Measurements")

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

    def read(self, options: "Options", tell: "Tell") -> dict[str, "Features"]:
        from treevote.files.inputs.ensemble import truth_column
        from treevote.files.inputs.node_names import file_names
        from treevote.files.logs.view import read_view
        from treevote.progress import Doing

        views: dict[str, Features] = {}
        for path, name in zip(self.files, file_names(self.files), strict=True):
            if name in views:
                raise InputError(f"{path} is given twice. To make a view count for more, use --weights.")
            tell(Doing(f"Reading {path}"))
            reading = self.reading.build(truth_column(self.truth, path))
            views[name] = read_view(path, reading, self.view.build_log(), options.period)
        return views

    def load(self, is_features: bool, options: "Options", tell: "Tell") -> "Inputs":
        """What each node of a fleet on this machine holds, be the files views or labels."""
        from treevote.cli.present import read_files
        from treevote.jobs.in_process import Held
        from treevote.progress import Doing

        if not self.are_meant(is_features):
            return read_files(self.files, self.reading.build(self.truth), options, tell)
        settings, views = self.settings(), self.read(options, tell)
        held = Held.of(views, settings, options, lambda name: tell(Doing(f"Clustering {name}")))
        return replace(self.loaded(views, held.holdings, options), abstaining=held.abstaining)

    def loaded(
        self, views: Mapping[str, "Features"], holdings: Mapping[str, "Holding"], options: "Options"
    ) -> "Inputs":
        """The voters' first clusterings, and what to say of the files."""
        import numpy as np

        from treevote.ensemble.holdings import Ensemble
        from treevote.files.inputs.ensemble import abridged
        from treevote.jobs.in_process import all_ids, positions_of
        from treevote.protocol.inputs import Inputs

        voting = [view for name, view in views.items() if name in holdings or len(views) == 1]
        ids, order = all_ids(voting), None
        n_objects = len(voting[0].values) if ids is None else len(ids)
        clusterings = [
            each.clustering
            if ids is None or each.ids is None or len(each.ids) == n_objects
            else each.clustering.spread(each.ids.positions_in(ids), n_objects)
            for each in holdings.values()
        ]
        if ids is not None and options.period is None:
            first = positions_of(voting[0], ids)
            order = np.concatenate([first, np.delete(np.arange(n_objects), first)])
        objects = counted(n_objects, "object" if options.period is None else "window")
        features = counted(sum(len(view.used) for view in views.values()), "feature")
        description = f"Read {objects} with {features}, in {counted(len(views), 'view')}."
        if len(views) == 1 < len(holdings):
            description = f"Read {objects} with {features}, and clustered {len(holdings):,} resamples of them."
        notes = abridged([str(note) for view in views.values() for note in view.notes])
        truth = self._column_of_truth(views, ids, n_objects, options)
        return Inputs(Ensemble(list(holdings), clusterings, ids), order, truth, description, notes, views, holdings)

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
) -> None:
    """Cluster measurements, in one process. Each file is one view of the objects.

    The result is that of a fleet with a node for each file. A single file is resampled, which also tells how stable
    each cluster is, and whether the table is more clustered than noise.

    Example: treevote cluster room/*.csv --window 5min --k 4 --report states.html
    """
    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present
    from treevote.jobs.in_process import cluster_views
    from treevote.progress import Doing, RoundBegan

    given = ViewFiles(files, reading, view, windows, share_means, output.truth)
    options, settings = given.with_period(prepare(consensus, output, files=files)), given.settings()
    rounds = itertools.count(1)
    with progress() as tell:
        views = given.read(options, tell)
        clustered = cluster_views(
            views,
            settings,
            options,
            lambda name: tell(Doing(f"Clustering {name}")),
            lambda phase: tell(RoundBegan(next(rounds), phase)),
        )
        loaded = given.loaded(views, clustered.holdings, options)
    about: dict[str, Any] = {
        "views": [{"name": name, "ids": each.id_name, "features": each.used} for name, each in views.items()],
        "structure": clustered.outcome.structure,
        "stability": clustered.outcome.stability(),
    }

    present(clustered.outcome, output, loaded, log=view.build_log(), more_json=about)

"""A command's input files with the options on how to take them, as labels or as measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from treevote.cli.options import panel
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError

if TYPE_CHECKING:
    from treevote.ensemble.clustering import Array
    from treevote.ensemble.ids import Ids
    from treevote.files.cells.reader import Parsed
    from treevote.files.inputs.label_file import Classes
    from treevote.jobs.sources import Sources
    from treevote.progress import Tell
    from treevote.protocol.inputs import Inputs
    from treevote.protocol.job import Options

_measurements = panel("Measurements")

IsFeatures = Annotated[bool, _measurements(None, "Each file is one node's measurements, as for cluster.", "--features")]
ShareMeans = Annotated[bool, _measurements(None, "Show each cluster's mean of each column.", "--share-means")]


@dataclass(frozen=True)
class InputFiles:
    files: Sequence[Path] = ()
    reading: ReadingFlags = field(default_factory=ReadingFlags)
    view: ViewFlags = field(default_factory=ViewFlags)
    windows: WindowFlags = field(default_factory=WindowFlags)
    share_means: bool = False
    truth: str | None = None
    examples: str | None = None
    # What the truth, which is read after the run, need not read again.
    _parsed: "Parsed" = field(default_factory=dict)
    _timed: "dict[tuple[str, str, int], Callable[[Ids], Classes]]" = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        """The files that no output may replace."""
        from treevote.files.roles.truth import file_of

        return [*self.files, *([file_of(self.examples)] if self.examples else [])]

    def are_views(self, is_features: bool) -> bool:
        """Whether the files of `local` or `simulate` are measurements. Only those have windows."""
        if is_features or self.windows != WindowFlags():
            return True
        given = [*self.view.given, *(["--share-means"] if self.share_means else [])]
        if given or self.examples is not None:
            option = given[0] if given else "--examples"
            raise InputError(f"{option} is about measurements, and these files are read as labels. Add --features.")
        return False

    def with_period(self, options: "Options") -> "Options":
        import msgspec

        return msgspec.structs.replace(options, period=self.windows.build(self.view.timezone))

    def sources(self, tell: "Tell", *, reads_again: bool = False) -> "Sources":
        from treevote.files.inputs.node_names import file_names
        from treevote.files.roles.truth import for_input
        from treevote.jobs.sources import Sources
        from treevote.progress import Doing

        paths: dict[str, Path] = {}
        for path, name in zip(self.files, file_names(self.files), strict=True):
            if name in paths:
                raise InputError(f"{path} is given twice. To make a view count for more, use --weights.")
            paths[name] = path
        readings = {
            name: for_input(self.reading.build(self.truth, self.examples), path) for name, path in paths.items()
        }
        return Sources(
            paths, readings, self.view.build_log(), lambda name: tell(Doing(f"Reading {paths[name]}")), reads_again
        )

    def load(
        self, is_features: bool, options: "Options", tell: "Tell", sources: "Sources | None" = None
    ) -> tuple["Inputs", "Options"]:
        """What each node of a fleet on this machine holds, and the options of a run on that."""
        import msgspec

        from treevote.cli.present import read_files
        from treevote.files.cells.reader import parsing_once
        from treevote.files.roles.truth import truth_column
        from treevote.jobs.views import NodeSettings, all_ids, as_examples, inputs_of, rows_in_order
        from treevote.progress import Doing

        if not self.are_views(is_features):
            return read_files(self.files, self.reading.build(self.truth), options, tell), options
        settings = NodeSettings(self.view.build_algorithm(), self.view.clusters, self.share_means)
        sources = sources or self.sources(tell)
        with parsing_once(self._parsed):
            options = msgspec.structs.replace(options, period=sources.with_length(options.period))
            views = sources.read(options.period)
        if self.examples is not None:
            every = list(views.values())
            ids, window_ms = all_ids(every), every[0].window_ms
            order = rows_in_order(every, ids)
            known = self.classes(self.examples, "examples", ids, len(order), order, window_ms)
            options = msgspec.structs.replace(options, examples=as_examples(known, ids))
        if not any(truth_column(self.truth, path) for path in self.files):
            self._parsed.clear()
        inputs = inputs_of(views, settings, options, lambda name: tell(Doing(f"Clustering {name}")))
        return inputs, inputs.for_voters(options)

    def classes(
        self, spec: str, option: str, ids: "Ids | None", n_objects: int, order: "Array | None", window_ms: int | None
    ) -> "Classes":
        """The known classes that `option` names. Without ids, they follow the rows of the only file, in `order`."""
        from treevote.files.cells.reader import parsing_once
        from treevote.files.truth import read_timed_truth, read_truth

        files, reading = self.files, self.reading.build()
        with parsing_once(self._parsed):
            if window_ms is None or ids is None:
                order = order if len(files) == 1 else None
                return read_truth(spec, ids, n_objects, order=order, inputs=files, reading=reading, option=option)
            if (key := (spec, option, window_ms)) not in self._timed:
                self._timed[key] = read_timed_truth(spec, window_ms, files, reading, self.view.build_log(), option)
        return self._timed[key](ids)

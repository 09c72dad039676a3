"""The options of the commands that take measurements, and the values that they turn into."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated

from treevote.cli.options import panel
from treevote.errors import InputError
from treevote.files.logs.options import LogOptions, moment_ms_of, window_ms_of
from treevote.limits import MAX_CLUSTERS

if TYPE_CHECKING:
    from treevote.protocol.job import Period
    from treevote.views.clusterers import Algorithm

_measurements, _windows = map(panel, ("Measurements", "Windows of time"))


@dataclass(frozen=True)
class ViewFlags:
    algorithm: Annotated[
        str | None, _measurements("NAME", "How each view is clustered: auto (the default), kmeans, gmm or hdbscan.")
    ] = None
    clusters: Annotated[
        int | None, _measurements("N", "Clusters to find in a view. By default, the run's k.", min=1, max=MAX_CLUSTERS)
    ] = None
    time_column: Annotated[
        str | None, _measurements("COLUMN", "A log's time, if it is not found: one column, DATE,TIME, or none.")
    ] = None
    time_format: Annotated[
        str | None, _measurements("FORMAT", "How times are written, as in '%d/%m/%Y %H:%M', or a unit such as ms.")
    ] = None
    timezone: Annotated[
        str | None, _measurements("ZONE", "The zone of times that name none. By default, this machine's.")
    ] = None
    rate: Annotated[float | None, _measurements("HZ", "The rows of a file with no time come at this rate.")] = None
    sensor_column: Annotated[
        str | None, _measurements("A,B", "The columns that say whose reading a row holds, or none.")
    ] = None
    kind: Annotated[
        list[str] | None,
        _measurements("COLUMN=KIND", "Take a column for a level, held, total, angle or category, or ignore it."),
    ] = None

    @property
    def given(self) -> list[str]:
        """The options that the user set, as they are typed."""
        return [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value is not None]

    def build_algorithm(self) -> "Algorithm":
        from treevote.views.clusterers import Algorithm

        try:
            return Algorithm(self.algorithm or Algorithm.AUTO)
        except ValueError:
            raise InputError(
                f'There is no --algorithm "{self.algorithm}". Choose from {", ".join(Algorithm)}.'
            ) from None

    def build_log(self) -> LogOptions:
        return LogOptions(**{each.name: getattr(self, each.name) for each in fields(LogOptions)})


@dataclass(frozen=True)
class WindowFlags:
    window: Annotated[
        str | None, _windows("LENGTH", "The objects are windows of time, such as 500ms, 5s, 5min, 1h, 1d or auto.")
    ] = None
    since: Annotated[str | None, _windows("TIME", "Only windows from this time on, or from an age such as 30d.")] = None
    until: Annotated[str | None, _windows("TIME", "Only windows that end by this time, or by this age.")] = None

    def build(self, timezone: str | None = None) -> "Period | None":
        """`timezone` is that of a --since or --until that names none."""
        from treevote.protocol.job import Period

        if self.window is None:
            if self.since is not None or self.until is not None:
                raise InputError(
                    "--since and --until choose among windows of time. Add --window, such as --window 5min."
                )
            return None
        since_ms = None if self.since is None else moment_ms_of(self.since, "--since", timezone)
        until_ms = None if self.until is None else moment_ms_of(self.until, "--until", timezone)
        window_ms = window_ms_of(self.window)
        if since_ms is not None and until_ms is not None and until_ms - since_ms < window_ms:
            raise InputError("No whole window lies between --since and --until. --since is the earlier of the two.")
        return Period(window_ms, since_ms, until_ms)

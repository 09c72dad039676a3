"""What `treevote node` does once its arguments are parsed. It imports nothing of the parser's."""

from pathlib import Path
from typing import Any, NamedTuple

from treevote.cli.logs import LogFormat, start_logging
from treevote.errors import InputError, Option
from treevote.node.api import Node
from treevote.node.sources.feature_file import FeatureFile
from treevote.node.sources.label_file import LabelFile
from treevote.node.sources.record import Record
from treevote.node.sources.recorded import Recorded, feed_of
from treevote.node.sources.source import NoData, Source
from treevote.runtime.signals import run_until_stopped


class Data(NamedTuple):
    """What the node votes with. A relay has neither labels nor features."""

    labels: Path | None
    features: str | None
    settings: dict[str, Any]  # of the source
    keep_s: int
    is_keep_given: bool
    password_file: Path | None
    ca_file: Path | None


def serve_node(data: Data, log_format: LogFormat, state: Path, **options: Any) -> None:
    record = Record(state / "record", data.keep_s)
    feed = feed_of(data.features, record, data.password_file, data.ca_file) if data.features else None
    if data.is_keep_given and not feed:
        raise InputError(
            "{keep} is for the record of a broker or a pipe. A log is its logger's to keep.", keep=Option("keep")
        )
    source: Source = NoData()
    if data.labels:
        source = LabelFile(data.labels, **data.settings)
    elif data.features:
        source = Recorded(feed, **data.settings) if feed else FeatureFile(Path(data.features), **data.settings)
    start_logging(log_format)
    serving = Node(source, state=state, **options).serve()
    run_until_stopped(source.serve_beside(serving) if isinstance(source, Recorded) else serving)

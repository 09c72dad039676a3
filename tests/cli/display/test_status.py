from datetime import UTC, datetime

from treevote.cli.display.status import show_status
from treevote.coordinator.status import NodeStatus, Status


def test_a_row_of_elapsed_time_has_no_date_and_no_age(capsys):
    node = NodeStatus("pi", "ready", "log.csv", "pi:1", 1, None, None, datetime.fromtimestamp(3_725.5, UTC))
    show_status(Status("hub:7440", [node], ["pi"], 0, []))
    assert " ".join(capsys.readouterr().out.split()).endswith("log.csv; newest row at 1:02:05 elapsed")

"""The alert rules as they are shipped, on made-up series, in Prometheus's own rule tester."""

import json
import subprocess
from pathlib import Path

from tests.coordinator.outlets.peers import program

RULES = Path(__file__).parents[2] / "deploy/prometheus/treevote.rules.yml"
WELL = {
    "up{}": "1x30",
    "treevote_live{}": "1x30",
    "treevote_window_length_seconds{}": "300x30",
    "treevote_state_timestamp_seconds{}": "0+60x30",
    'treevote_node_up{node="a"}': "1x30",
    'treevote_node_data_age_seconds{node="a"}': "800x30",
    "treevote_last_run_failed{}": "0x30",
    "treevote_should_learn_again{}": "0x30",
}
AGE = 'treevote_node_data_age_seconds{node="a"}'
NOT_LIVE = {"treevote_live{}": "0x30", "treevote_window_length_seconds{}": "_x30"}
CASES = [
    ({}, None),
    ({"up{}": "0x30"}, "CoordinatorDown"),
    ({"treevote_state_timestamp_seconds{}": "0x30"}, "NoNewState"),
    ({'treevote_node_up{node="a"}': "0x30", AGE: "1000x30"}, "NodeOffline"),
    ({AGE: "1000x30"}, "LoggerStopped"),
    (NOT_LIVE | {AGE: "1000x30"}, None),
    (NOT_LIVE | {AGE: "4000x30"}, "LoggerStopped"),
    ({'treevote_stall{cause="clock",node="a"}': "1x30"}, "NodeNotVoting"),
    ({'treevote_stall{cause="offline",node="a"}': "1x30", 'treevote_node_up{node="a"}': "0x30"}, "NodeOffline"),
    ({'treevote_stall{cause="coordinator_disk"}': "1x30"}, "FleetStalled"),
    ({"treevote_run_held_back{}": "1x30"}, "RunHeldBack"),
    ({"treevote_last_run_failed{}": "1x30"}, "RunFailed"),
    ({"treevote_should_learn_again{}": "1x30"}, "TimeToLearnAgain"),
]


def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": series.replace("{", '{job="treevote",instance="hub",'), "values": values}
                for series, values in (WELL | changes).items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="Treevote{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for changes, alert in CASES
    ]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    done = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

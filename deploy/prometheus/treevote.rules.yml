groups:
  - name: treevote
    interval: 15s
    rules:
      - alert: TreevoteCoordinatorDown
        expr: up{job="treevote"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The coordinator at {{ $labels.instance }} does not answer, or its token was replaced."

      - alert: TreevoteNoNewState
        expr: time() - treevote_state_timestamp_seconds > 3 * treevote_window_length_seconds
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No window has been decided for {{ $value | humanizeDuration }}."

      - alert: TreevoteNodeOffline
        expr: treevote_node_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is not in touch."

      # Three windows without a row, or an hour where no window is being labelled.
      - alert: TreevoteLoggerStopped
        expr: >-
          (treevote_node_data_age_seconds and treevote_node_up == 1)
          > on (job, instance) group_left ()
          (3 * treevote_window_length_seconds or 3600 * (1 - treevote_live))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.node }} has had no new row for {{ $value | humanizeDuration }}."

      # A node that is offline has a rule of its own, which also holds outside live labelling.
      - alert: TreevoteNodeNotVoting
        expr: treevote_stall{node!="", cause!="offline"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} casts no useful vote: {{ $labels.cause }}. `treevote status` gives the way out."

      - alert: TreevoteFleetStalled
        expr: treevote_stall{node=""} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Windows go undecided: {{ $labels.cause }}. `treevote status` gives the way out."

      - alert: TreevoteRunHeldBack
        expr: treevote_run_held_back == 1
        labels: {severity: info}
        annotations:
          summary: "The latest run would change what a name means, so it waits to be accepted on the page."

      - alert: TreevoteRunFailed
        expr: treevote_last_run_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest run failed. `treevote runs` says why."

      - alert: TreevoteTimeToLearnAgain
        expr: treevote_should_learn_again == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Many of the latest windows are unlike anything learnt. Start a new live run."

"""Every size and wait on the wire."""

CHUNK_BYTES = 64 * 1024  # of a message in one frame
WINDOW_CHUNKS = 8  # unacknowledged on one link

# A link counts its waits in ticks, so a process that was itself held up does not blame its peers.
TICK_S = 0.5
PING_S = 2.0  # of quiet on a control link during a run
PULSE_S = 100.0  # of quiet at rest before a node sends a `Pulse`
REST_S = 110.0  # of quiet at rest before a node pings, should no `Pulse` have gone
REST_GRACE_S = 15.0  # more before the coordinator does
REDIAL_S = 3.0  # of quiet before a connection is made anew; it doubles each time
SILENCE_S = 10.0  # of quiet before the peer counts as gone
ROLL_S = 4.0  # that `status` waits for the nodes to answer

# How many times `SILENCE_S` a caller outwaits a coordinator that is only held up. One that is gone is noticed sooner.
NODE_PATIENCE = 6
OPERATOR_PATIENCE = 3
FIRST_RETRY_S = 0.1  # before a node looks for its coordinator again; it doubles up to `RETRY_S`
RETRY_S = 1.0
STARTUP_S = 15.0  # that a run waits for a coordinator to start
STARTUP_POLL_S = 0.2  # between its looks
SPARE_S = 150.0  # at least, between greetings on a spare route; they go with a pulse, and forestall TCP's keepalive
ROUTE_CHECK_S = 5.0  # between a node's looks at its own address, which send nothing

KNOCK_S = 1.2  # for a port to accept a connection; TCP tries a second time after 1 s
FIRST_RECHECK_S = 90.0  # before a closed port or a broken link is tried again; it doubles up to `RECHECK_S`
RECHECK_S = 3600.0  # also the interval for an open port
RECALL_S = 8.0  # at most, between knocks on a member that may not know that it was lost; they end after `REST_S`
MAX_KNOCKS = 512  # at a time, or fewer under a low limit on open files

MAX_TEXT_CHARS = 1_000  # of a name, an address or a reason
MAX_REPORT_BYTES = 32 * 1024  # from a node to the coordinator
MAX_MESSAGE_BYTES = 1 << 30  # down a tree link, or between the operator and the coordinator
MAX_QUERY_CELLS = 1 << 30  # each query sets its own, lower limit for replies
MAX_STRANGERS = 4_096  # links to the coordinator from nodes that have yet to join
MAX_FORWARDED = 20_000  # connections through one gateway
MAX_LINKS_PER_KEY = 8  # to the coordinator from one key, other than the operator's


def max_body_bytes(n_nodes: int) -> int:
    """What a query or a reply for so many nodes may take, apart from its arrays."""
    return 1024 * (1024 + 4 * n_nodes)

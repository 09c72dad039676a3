"""What a coordinator keeps, in SQLite: the join secret, the members and the runs. Every change is one transaction."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from treevote.coordinator.store.database import PART_BYTES, Database
from treevote.coordinator.store.live import LiveStore, plan_in, start_plan
from treevote.coordinator.store.records import LivePlan, RunDetails, RunRecord
from treevote.coordinator.store.timeline import TimelineStore, enter_run, reserve_states
from treevote.errors import BadMessageError, InputError, RunError
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Timeline
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode, unwrap_trusted, wrap
from treevote.wire.messages import Data, Parcel

MemberDetails = tuple[Address, Data | None]


class Enrolment(NamedTuple):
    name: str
    key: bytes
    address: Address
    data: Data | None
    quiet_s: float  # since the last contact


class Store:
    """In memory if `path` is None. Its methods block, may be called from any thread, and fail with `RunError`."""

    def __init__(self, path: Path | None = None, *, is_writer: bool = True) -> None:
        self.database = Database(path, is_writer)
        self.timeline, self.live = TimelineStore(self.database), LiveStore(self.database)
        self._transaction = self.database.transaction

    def close(self) -> None:
        self.database.close()

    def secret(self) -> bytes:
        """Empty until one is set."""
        with self._transaction() as db:
            return db.execute("SELECT secret FROM join_secret").fetchone()[0]

    def set_secret(self, secret: bytes, revoking: bytes | None = None) -> None:
        with self._transaction() as db:
            db.execute("UPDATE join_secret SET secret = ?", [secret])
            if revoking:
                db.execute("DELETE FROM members WHERE key = ?", [revoking])
                db.execute("INSERT OR IGNORE INTO revoked VALUES (?)", [revoking])

    def revoked(self) -> set[bytes]:
        with self._transaction() as db:
            return {key for (key,) in db.execute("SELECT key FROM revoked")}

    def members(self) -> list[Enrolment]:
        with self._transaction() as db:
            rows = db.execute("SELECT name, key, details, seen FROM members").fetchall()
        members = []
        for name, key, details, seen in rows:
            address, data = decode(details, MemberDetails)
            members.append(Enrolment(name, key, address, data, max(time.time() - seen, 0)))
        return members

    def save_member(self, member: Enrolment) -> None:
        row = member.name, member.key, encode((member.address, member.data)), time.time() - member.quiet_s
        with self._transaction() as db:
            db.execute("INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)", row)

    def begin_run(self, method: str) -> int:
        self.fail_unfinished_runs("Its result could not be stored.")
        with self._transaction() as db:
            query = "INSERT INTO runs (started, state, method) VALUES (?, 'running', ?)"
            return db.execute(query, [time.time(), method]).lastrowid or 0

    def finish_run(
        self,
        number: int,
        outcome: Outcome,
        details: RunDetails | None = None,
        states: Sequence[int] | None = None,
        held_back: str | None = None,
    ) -> None:
        """For a run with windows, `states` has the number of the state that each cluster is, by default its own."""
        data = memoryview(encode(wrap(outcome)))
        parts = (data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES))
        counts = len(outcome.clusters), len(outcome.labels), len(outcome.nodes), len(outcome.excluded)
        with self._transaction() as db:
            db.executemany("INSERT INTO outcomes VALUES (?, ?, ?)", ((number, *part) for part in enumerate(parts)))
            db.execute(
                "UPDATE runs SET state = 'finished', error = ?, "
                "k = ?, n_objects = ?, n_nodes = ?, n_excluded = ?, seconds = ? WHERE number = ?",
                [held_back, *counts, outcome.seconds, number],
            )
            ids = reserve_states(db, states or outcome.clusters) if outcome.options.period else None
            details = msgspec.structs.replace(details or RunDetails(), states=ids)
            db.execute("INSERT INTO run_details VALUES (?, ?)", [number, encode(details)])
        self.database.hold_reserve()

    def enter_run(self, number: int, outcome: Outcome, learnt: Timeline, live: LivePlan | None) -> None:
        """Make a finished run's clusters the states, add `learnt` to the timeline, and let `live` take over."""
        numbers = dict(zip(self.details(number).states or outcome.clusters, outcome.clusters, strict=True))
        with self._transaction() as db:
            if live:
                learnt = learnt.only(learnt.starts_ms < live.first * live.window_ms)
                start_plan(db, live)
            enter_run(db, learnt, numbers, outcome.options.min_nodes)
            db.execute("UPDATE runs SET error = NULL WHERE number = ?", [number])

    def details(self, number: int) -> RunDetails:
        with self._transaction() as db:
            row = db.execute("SELECT details FROM run_details WHERE run = ?", [number]).fetchone()
        return RunDetails() if row is None else decode(row[0], RunDetails)

    def fail_unfinished_runs(self, error: str) -> None:
        with self._transaction() as db:
            db.execute("UPDATE runs SET state = 'failed', error = ? WHERE state = 'running'", [error])

    def runs(self, limit: int = -1) -> list[RunRecord]:
        """Newest first."""
        columns = "number, started, state, method, k, n_objects, n_nodes, n_excluded, seconds, error"
        with self._transaction() as db:
            rows = db.execute(f"SELECT {columns} FROM runs ORDER BY number DESC LIMIT ?", [limit]).fetchall()
        return [RunRecord(number, datetime.fromtimestamp(started, UTC), *rest) for number, started, *rest in rows]

    def latest_finished(self) -> int | None:
        with self._transaction() as db:
            return db.execute("SELECT max(number) FROM runs WHERE state = 'finished'").fetchone()[0]

    def outcome(self, number: int | None = None) -> Outcome:
        """The result of a run, by default of the latest that finished."""
        with self._transaction() as db:
            if number is None and (number := self.latest_finished()) is None:
                raise InputError("No run has finished yet.")
            wanted = [number if 0 < number < 2**63 else 0]
            run = db.execute("SELECT state, error FROM runs WHERE number = ?", wanted).fetchone()
            data = b"".join(p for (p,) in db.execute("SELECT data FROM outcomes WHERE run = ? ORDER BY part", wanted))
        if run is None:
            raise InputError(f"There is no run {number}. `treevote runs` lists those that are kept.")
        if run[0] != "finished":
            raise InputError(f"Run {number} has no result. {run[1] or 'It is still running.'}")
        try:
            outcome: Outcome = unwrap_trusted(decode(data, Parcel), Outcome)
        except BadMessageError as error:
            raise RunError(f"Run {number} in {self.database.path} is damaged: {error}.") from None
        if outcome.options.period is None:
            return outcome
        with self._transaction() as db:
            by_id = dict(db.execute("SELECT id, name FROM states"))
        ids = zip(outcome.clusters, self.details(number).states or outcome.clusters, strict=True)
        return msgspec.structs.replace(
            outcome, names=outcome.names | {n: by_id[id_] for n, id_ in ids if by_id.get(id_)}
        )

    def prune(self, keep: int) -> int:
        """Delete all but the newest `keep` finished runs, the live one and the one before it. Returns how many."""
        with self._transaction() as db:
            finished = [n for (n,) in db.execute("SELECT number FROM runs WHERE state = 'finished' ORDER BY 1 DESC")]
            oldest_kept = min(finished[:keep], default=0) if keep else 2**63 - 1
            query = "DELETE FROM runs WHERE number < ? AND number NOT IN (?, ?) AND state != 'running'"
            in_use = [plan.run, plan.earlier_run or 0] if (plan := plan_in(db)) else [0, 0]
            n_pruned = db.execute(query, [oldest_kept, *in_use]).rowcount
        self.database.shrink()
        return n_pruned

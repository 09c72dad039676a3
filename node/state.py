"""What a node keeps between runs and restarts: its key, the way to its coordinator, and the last consensus."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.output import write_atomically, write_consensus
from treevote.runtime import state_folder
from treevote.runtime.key_files import read_or_make_keys
from treevote.wire.keys import KeyPair, Token

CONSENSUS_FILE = "consensus.csv"
CURRENT_FILE = "current.json"

# A node may hear which model is live only after later runs have taught it others.
_SPARE_MODELS = 4


class NoTokenYetError(Exception):
    """The token file has yet to appear, as when a node starts before its coordinator."""


class NodeState(Protocol):
    """Its methods may block."""

    keys: KeyPair
    folder: Path | None

    def token(self) -> Token: ...

    def joined(self, token: Token) -> None: ...

    def deliver(self, ids: Ids | None, labels: Array) -> None: ...

    def keep_model(self, model_id: int, data: bytes) -> None:
        """Store a model. If that fails, the node still has it until it stops."""

    def follow_model(self, model_id: int) -> bytes | None:
        """The model, if the node has it. It is then kept until two others have been followed."""

    def deliver_current(self, window: dict[str, Any]) -> None: ...

    def beat(self) -> None: ...


@dataclass
class MemoryState:
    """For a node that lasts no longer than its fleet."""

    keys: KeyPair
    given: Token
    delivered: Array | None = None
    models: dict[int, bytes] = field(default_factory=dict)
    current: dict[str, Any] | None = None
    folder: Path | None = None

    def token(self) -> Token:
        return self.given

    def joined(self, token: Token) -> None:
        pass

    def deliver(self, ids: Ids | None, labels: Array) -> None:
        self.delivered = labels

    def keep_model(self, model_id: int, data: bytes) -> None:
        self.models[model_id] = data

    def follow_model(self, model_id: int) -> bytes | None:
        return self.models.get(model_id)

    def deliver_current(self, window: dict[str, Any]) -> None:
        self.current = window

    def beat(self) -> None:
        pass


class FolderState:
    """Once the node has joined, it needs its token no more."""

    def __init__(self, state: Path, name: str, given: Token | Path | None) -> None:
        self._state, self._given = state, given
        self.folder: Path | None = state
        self._unstored: dict[int, bytes] = {}
        self._remembered = state / "coordinator.token"
        if given is None and not self._remembered.exists():
            raise InputError(
                "A new node needs the coordinator's join token. Give --join-file PATH, or set TREEVOTE_JOIN."
            )
        # A key for each name lets a cloned SD card join as a node of its own.
        self.keys = read_or_make_keys(state / f"node-{quote(name, safe='')[:200]}.key")

    def token(self) -> Token:
        if isinstance(self._given, Token):
            return self._given
        for path in filter(None, (self._given, self._remembered)):
            try:
                text = path.read_text("utf-8-sig", "replace")
            except FileNotFoundError:
                continue
            except OSError as error:
                raise InputError(f"Cannot read the join token in {path}: {error.strerror}.") from None
            if text.strip():
                return Token.parse(text, str(path))
        raise NoTokenYetError(f"Waiting for the join token to appear in {self._given}.")

    def joined(self, token: Token) -> None:
        state_folder.write_secret(self._remembered, msgspec.structs.replace(token, secret=b"").text())

    def deliver(self, ids: Ids | None, labels: Array) -> None:
        write_consensus(self._state / CONSENSUS_FILE, ids, labels)

    def keep_model(self, model_id: int, data: bytes) -> None:
        self._unstored = dict([*self._unstored.items(), (model_id, data)][-_SPARE_MODELS:])
        path = self._state / f"learnt-{model_id}.model"
        write_atomically(path, data)
        del self._unstored[model_id]
        self._keep_latest("learnt", path, _SPARE_MODELS)

    def follow_model(self, model_id: int) -> bytes | None:
        followed = self._state / f"live-{model_id}.model"
        with suppress(OSError):
            (self._state / f"learnt-{model_id}.model").replace(followed)
        if model_id in self._unstored or not followed.exists():
            return self._unstored.get(model_id)
        with suppress(OSError):
            followed.touch()
            self._keep_latest("live", followed, 2)
        return followed.read_bytes()

    def _keep_latest(self, kind: str, newest: Path, n_kept: int) -> None:
        for old in sorted(set(self._state.glob(f"{kind}-*.model")) - {newest}, key=os.path.getmtime)[: 1 - n_kept]:
            old.unlink()

    def deliver_current(self, window: dict[str, Any]) -> None:
        write_atomically(self._state / CURRENT_FILE, msgspec.json.encode(window) + b"\n")

    def beat(self) -> None:
        state_folder.beat(self._state)

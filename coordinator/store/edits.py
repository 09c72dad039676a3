"""The operator's changes to the store. A running coordinator makes them, and otherwise the command itself."""

from treevote.coordinator.store.store import Store
from treevote.protocol.timeline import Example
from treevote.wire.messages import Edit, Forget, NameCluster, PruneRuns, PruneWindows, StopLive, Teach


def apply(store: Store, edit: Edit, now_ms: int) -> int | None:
    """Returns how many things it deleted, or whether there was labelling to stop."""
    match edit:
        case NameCluster(number, name):
            store.timeline.name(number, name)
        case Teach(name, since_ms, until_ms):
            store.timeline.teach(Example(name, since_ms, until_ms))
        case Forget(name, since_ms, until_ms):
            return store.timeline.forget(name, since_ms, until_ms)
        case StopLive():
            return store.live.stop()
        case PruneRuns(keep):
            return store.prune(keep)
        case PruneWindows(before_ms):
            return store.live.prune(before_ms, now_ms)
    return None

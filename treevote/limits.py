"""The sizes of job that treevote takes on, and the refusals past them."""

import os
from contextlib import suppress
from pathlib import Path

from treevote.errors import InputError

MAX_OBJECTS = 20_000_000
MAX_NODES = 20_000
MAX_CLUSTERS = 4_096
MAX_WEIGHT = 255

# Per-object messages travel in blocks of about this many integers.
BLOCK_CELLS = 1_000_000

_FITS_ANY_GROUP_BYTES = 10_000_000  # a fifth of what an idle node takes, so the limits need not be read
_OWN_GROUPS = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def check_size(n_objects: int, n_nodes: int) -> None:
    """Refuse an ensemble with too many objects or nodes."""
    if n_objects > MAX_OBJECTS:
        raise InputError(f"There are {n_objects:,} objects, and the limit is {MAX_OBJECTS:,}.")
    if n_nodes > MAX_NODES:
        hint = " Is the array transposed? It needs one row per clustering." if n_objects < n_nodes else ""
        raise InputError(f"There are {n_nodes:,} clusterings, and the limit is {MAX_NODES:,}.{hint}")


def check_memory(size_bytes: int, what: str, way_out: str = "") -> None:
    """Refuse work that would need more memory than this machine has, or than its container or service may use."""
    machine_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    have_bytes = min([machine_bytes, *(_group_limits() if size_bytes > _FITS_ANY_GROUP_BYTES else ())])
    if size_bytes > 0.8 * have_bytes:
        has = "this machine has" if have_bytes == machine_bytes else "this container or service is limited to"
        raise InputError(
            f"{what} needs about {size_bytes / 1e9:,.1f} GB of memory, "
            f"and {has} {have_bytes / 1e9:,.1f} GB. {way_out}".strip()
        )


def _group_limits() -> list[int]:
    """The memory limits of this process's control group and of those above it, in version 2 or 1 of cgroups."""
    try:
        groups = [line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()]
    except OSError:
        return []
    limits = []
    for _, controllers, group in groups:
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            # A container may see its own group as the root, under a name that only the host knows.
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no limit is written "max"
                    limits.append(int((_CONTROL_GROUPS / controllers / folder / name).read_text()))
    return limits

import pytest

from treevote import limits
from treevote.errors import InputError


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/\n", {"memory.max": "100000000\n"}),
        ("0::/a.slice/b.service\n", {"a.slice/memory.max": "100000000\n", "a.slice/b.service/memory.max": "max\n"}),
        ("5:cpu:/docker/1\n4:memory:/docker/1\n0::/\n", {"memory/memory.limit_in_bytes": "100000000\n"}),
    ],
)
def test_a_containers_memory_limit_counts(own, files, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CONTROL_GROUPS", tmp_path)
    limits.check_memory(90_000_000, "It")
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    limits.check_memory(70_000_000, "It")
    with pytest.raises(InputError, match=r"container or service is limited to 0\.1 GB"):
        limits.check_memory(90_000_000, "It")

import stat

from treevote.files.atomic_write import atomic_write


def test_a_secret_is_never_readable_by_others(tmp_path):
    path = tmp_path / "key"
    path.write_text("old")
    path.chmod(0o644)
    with atomic_write(path, 0o600) as file:
        file.write(b"new")
        [draft] = set(tmp_path.iterdir()) - {path}
        assert (stat.S_IMODE(draft.stat().st_mode), path.read_text()) == (0o600, "old")
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text(), list(tmp_path.iterdir())) == (0o600, "new", [path])

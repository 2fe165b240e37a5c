"""A write leaves the old file or the new one, and no draft."""

import pytest

from squadtune.storage.files import atomic_write, holds_anything, remove_drafts


def as_file(draft):
    draft.write_text("new")


def as_folder(draft):
    draft.mkdir()
    (draft / "part").write_text("new")


@pytest.mark.parametrize("write", [as_file, as_folder])
def test_a_failed_write_leaves_only_what_was_there(write, tmp_path):
    (target := tmp_path / "target").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(target) as draft:
        write(draft)
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


@pytest.mark.parametrize("write", [as_file, as_folder])
def test_a_killed_writers_draft_counts_for_nothing_and_is_cleared_away(write, tmp_path):
    never_left = atomic_write(tmp_path / "target")
    write(never_left.__enter__())
    assert not holds_anything(tmp_path)
    (notes := tmp_path / "notes").touch()
    remove_drafts(tmp_path)
    assert list(tmp_path.iterdir()) == [notes]

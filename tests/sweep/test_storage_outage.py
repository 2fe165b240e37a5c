"""An object store that answers 503 for a while."""

import pickle
import threading
import time

import pytest
from sweep.flaky_s3 import flaky_s3

from squadtune.errors import StorageError
from squadtune.storage import patience
from squadtune.storage.store import Store


@pytest.fixture(scope="module")
def s3():
    with flaky_s3() as mock:
        yield mock


def as_a_worker_gets_it(store):
    return pickle.loads(pickle.dumps(store))


def recover_after(s3, refusals):
    """More than pyarrow tries by itself."""
    s3.is_down = True
    s3.refusals = 0

    def recover():
        while s3.refusals < refusals:
            time.sleep(0.01)
        s3.is_down = False

    threading.Thread(target=recover, daemon=True).start()


@pytest.mark.parametrize("action", ["write", "read", "names", "delete", "copy"])
def test_a_worker_rides_out_an_outage(action, s3, tmp_path):
    store = Store.at(s3.uri).under(action)
    store.write("trials/a", b"old")
    store = as_a_worker_gets_it(store)
    recover_after(s3, 4)
    if action == "write":
        store.write("trials/a", b"new")
    elif action == "delete":
        store.delete("trials/a")
    elif action == "copy":
        store.copy_missing("trials", Store.at(tmp_path))
        assert (tmp_path / "trials" / "a").read_bytes() == b"old"
    elif action == "names":
        assert store.names("trials") == ["a"]
    assert store.read("trials/a") == {"write": b"new", "delete": None}.get(action, b"old")
    assert s3.refusals >= 4


def test_a_lasting_outage_ends_in_an_error_and_is_not_waited_for_twice(s3, monkeypatch):
    monkeypatch.setattr(patience, "PATIENCE_SECONDS", 0)
    store = Store.at(s3.uri)
    store.write("a", b"")
    store = as_a_worker_gets_it(store)
    monkeypatch.setattr(s3, "is_down", True)
    with pytest.raises(StorageError, match="Cannot write"):
        store.write("a", b"")
    assert not store.patience.has_answered


def test_a_bucket_that_is_not_there_is_refused_at_once(s3, monkeypatch):
    monkeypatch.setattr(patience.time, "sleep", None)
    store = Store.at(s3.uri.replace("bucket-", "missing-"))
    store.patience.has_answered = True
    with pytest.raises(StorageError, match="missing-"):
        store.write("a", b"")

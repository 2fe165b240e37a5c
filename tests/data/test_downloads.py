"""The named data sets, against a stand-in for the Hugging Face hub on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def hub_files():
    rows = [{"id": "1", "title": "T", "context": "It is red.", "question": "What colour?"}]
    table, archive = io.BytesIO(), io.BytesIO()
    pq.write_table(pa.Table.from_pylist([rows[0] | {"answers": {"text": ["red"], "answer_start": [6]}}]), table)
    with zipfile.ZipFile(archive, "w") as glove:
        for size in (50, 100):
            glove.writestr(f"glove.6B.{size}d.txt", "red" + " 0.5" * size + "\n")
    folder = "/datasets/rajpurkar/squad/resolve/main/plain_text"
    files = {f"{folder}/{split}-00000-of-00001.parquet": table.getvalue() for split in ("train", "validation")}
    return files | {"/stanfordnlp/glove/resolve/main/glove.6B.zip": archive.getvalue()}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path, b"")
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked = hub_files(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def train_on_squad(hub, folder):
    environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(folder / "hf")}
    environment.pop("HF_HUB_OFFLINE", None)
    command = [sys.executable, "-m", "squadtune", "train", "baseline", "--data", "squad", "--set", "epochs=1", "--json"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_squad_and_glove_are_announced_and_downloaded_once(hub, tmp_path):
    first = train_on_squad(hub, tmp_path)
    assert first.stderr.count("Downloading") == 3, first.stderr
    assert set(hub.asked) == set(hub.files)
    manifest = json.loads((tmp_path / json.loads(first.stdout)["model"] / "squadtune.json").read_text())
    assert (manifest["data"], manifest["vectors"]) == ("SQuAD 1.1", "GloVe 6B")
    hub.asked.clear()
    assert train_on_squad(hub, tmp_path).returncode == 0
    assert not hub.asked


def test_a_failed_download_names_the_remedy_and_never_falls_back(hub, tmp_path):
    hub.files = {}
    done = train_on_squad(hub, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--train" in done.stderr and "Traceback" not in done.stderr

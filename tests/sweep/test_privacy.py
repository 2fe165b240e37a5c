"""A local sweep listens on loopback only and contacts nobody, and what others send runs no code."""

import ipaddress
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import SMALLEST_ENCODER
from sweep.launching import TINY, Launch

from squadtune import load
from squadtune.data.hub import fetch_model
from squadtune.errors import UserError, redact

# A network of its own, with a routable address to tempt Ray and a default route that leads nowhere.
DEAD_END = (
    "ip link set lo up && ip link add out type veth peer name end && ip addr add 10.9.9.9/24 dev out && "
    'ip link set out up && ip link set end up && ip route add default dev out && exec "$@"'
)
ISOLATED = "unshare", "--net", "--map-root-user", "sh", "-c", DEAD_END, "sh"


def test_a_sweep_binds_and_contacts_only_loopback(tmp_path):
    if not shutil.which("strace") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, iproute2 and the right to make a network namespace")
    watch = (
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,listen,connect,sendto,sendmsg,sendmmsg",
        "-yy",
        "-o",
        "calls",
    )
    # MLflow sends no telemetry under pytest or in CI, which would hide it from this test.
    as_a_user = "env", "-u", "MLFLOW_DISABLE_TELEMETRY", "-u", "CI", "-u", "PYTEST_CURRENT_TEST"
    Launch(tmp_path, *TINY, "--set", "epochs=2", "--trials", "2", prefix=(*ISOLATED, *as_a_user, *watch)).finish()
    calls = (tmp_path / "calls").read_text().splitlines()

    def outside(address):
        parsed = ipaddress.ip_address(address)
        return not (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback

    listening = [
        found[1] for call in calls if (found := re.search(r"listen\(\d+<TCP(?:v6)?:\[\[?([^\]]+?)\]?:\d+\]", call))
    ]
    destination = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    contacts = [(call, address) for call in calls if " bind(" not in call for address in re.findall(destination, call)]
    assert listening and contacts
    assert not list(filter(outside, listening))
    assert not [call for call, address in contacts if outside(address) or "htons(53)" in call]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("bait", ["pickled weights", "remote code"])
def test_a_model_that_someone_sent_runs_none_of_their_code(tmp_path, bait):
    folder, sprung = shutil.copytree(fetch_model(SMALLEST_ENCODER), tmp_path / "sent"), tmp_path / "sprung"
    if bait == "pickled weights":
        (folder / "model.safetensors").unlink()
        (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(sprung)))
    else:
        (folder / "theirs.py").write_text(f"open({str(sprung)!r}, 'w')")
        hooks = {"AutoConfig": "theirs.Config", "AutoModelForQuestionAnswering": "theirs.Model"}
        (folder / "config.json").write_text(json.dumps({"model_type": "theirs", "auto_map": hooks}))
    with pytest.raises(UserError, match="Cannot use"):
        load(folder)
    assert not sprung.exists()


@pytest.mark.parametrize(
    "uri", ["https://ada:p@ss/word@host/x", "postgresql+psycopg://ada:word@host/x", "https://host/x?token=word"]
)
def test_credentials_are_cut_from_messages(uri):
    assert re.fullmatch(r"to \S+://host/x failed", redact(f"to {uri} failed"))

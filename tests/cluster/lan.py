"""A network of machines made of namespaces, for a scenario that runs in its own."""

import subprocess
from pathlib import Path

from cluster.namespaces import machine
from support import ROOT
from sweep.launching import wait_for

HERE = Path.cwd()


def run(*command, cwd=ROOT):
    done = subprocess.run(list(map(str, command)), cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def build_the_lan(nodes):
    (HERE / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in nodes.items()))
    run("sh", "-c", "ip link add lan type bridge && ip addr add 10.77.0.1/24 dev lan && ip link set lan up")


def boot(name, address, command):
    booted = HERE / f"{name}.booted"
    steps = [f"hostname {name}", f"mount --bind {HERE}/hosts /etc/hosts", f"touch {booted}", command]
    node = subprocess.Popen(machine(HERE, " && ".join(steps)))
    wait_for(booted.exists)
    run("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", node.pid)
    run("ip", "link", "set", name, "master", "lan", "up")
    run("nsenter", "--net", "-t", node.pid, "sh", "-c", f"ip addr add {address}/24 dev eth0 && ip link set eth0 up")
    return node

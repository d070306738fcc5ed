"""The ports of the tests' own servers, which nothing may take between a kill and a restart."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from tools.ports import free_ports
from tools.server import ROOT, Server


def test_a_server_has_no_port_that_the_system_could_give_away(tmp_path):
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    with Server(tmp_path, {"bind.listeners": "A://127.0.0.1:0,B://127.0.0.1:0"}) as server:
        ports = [int(each.split(":")[1]) for each in (server.http, *server.listeners.values())]
    assert len(set(ports)) == 3 and max(ports) < lowest


def test_no_port_is_handed_out_twice_even_by_another_process():
    ours = free_ports(150)
    script = "from tools.ports import free_ports; print(free_ports(150))"
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))
    assert len({*ours, *theirs}) == 300


def test_a_port_in_use_is_passed_over():
    while (last := free_ports(1)[0]) % 100 == 99:
        pass
    with socket.create_server(("127.0.0.1", last + 1)):
        assert free_ports(1) != [last + 1]

"""Follows docs/guide/two-hosts.md on two hosts and a router, made of network namespaces."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import ROOT, finish, start_cli

pytestmark = pytest.mark.slow

HOSTS = "203.0.113.10 lab.example.org\n203.0.113.1 clinic.example.org\n"

ROUTER = """
ip link add inside type veth peer name eth0 netns {clinic}
ip link add outside type veth peer name eth0 netns {lab}
ip addr add 192.168.1.1/24 dev inside
ip addr add 203.0.113.1/24 dev outside
ip addr add 2001:db8:1::1/64 dev inside nodad
ip addr add 2001:db8:2::1/64 dev outside nodad
ip link set inside up
ip link set outside up
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
nft add table ip nat
nft 'add chain ip nat out {{ type nat hook postrouting priority 100; }}'
nft 'add chain ip nat in {{ type nat hook prerouting priority -100; }}'
nft add rule ip nat out oifname outside masquerade
nft add rule ip nat in iifname outside tcp dport 443 dnat to 192.168.1.20:7701
"""
# The lab has no IPv4 route to the clinic's network: only the NAT joins them.
HOST = """
ip addr add {v4}/24 dev eth0
ip addr add 2001:db8:{net}::10/64 dev eth0 nodad
ip link set eth0 up
ip -6 route add default via 2001:db8:{net}::1
"""
CLINIC = HOST.format(v4="192.168.1.20", net=1) + "ip route add default via 192.168.1.1"
LAB = HOST.format(v4="203.0.113.10", net=2)


def inside(pid):
    return ["nsenter", f"--target={pid}", "--user", "--net", "--mount", "--preserve-credentials"]


def hold(stack, *command, setup="true"):
    """A process that keeps new namespaces alive until the test closes its input."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    script = f"{setup} && echo && exec cat"
    holder = stack.enter_context(subprocess.Popen([*command, "sh", "-c", script], **pipes))
    if not holder.stdout.readline():
        pytest.skip(f"cannot make namespaces here: {holder.stderr.read().decode()}")
    return holder.pid


@pytest.fixture
def hosts(tmp_path):
    """The command prefix of each host."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip", "nft") if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)} (util-linux, iproute2, nftables)")
    (tmp_path / "hosts").write_text(HOSTS)
    with ExitStack() as stack:
        names = f"mount --bind {shlex.quote(str(tmp_path / 'hosts'))} /etc/hosts"
        router = hold(stack, "unshare", "--map-root-user", "--net", "--mount", setup=names)
        pids = {
            name: hold(stack, *inside(router), "unshare", "--net") for name in ("clinic", "lab")
        }
        scripts = {router: ROUTER.format(**pids), pids["clinic"]: CLINIC, pids["lab"]: LAB}
        for pid, script in scripts.items():
            done = subprocess.run([*inside(pid), "sh", "-ec", script], capture_output=True)
            if done.returncode:
                pytest.skip(f"this kernel cannot build the network: {done.stderr.decode()}")
        for name in pids:
            (tmp_path / name).mkdir()
            shutil.copy(ROOT / "circuits/sum_compare.py", tmp_path / name)
        yield {name: [*inside(pid), f"--wd={tmp_path / name}"] for name, pid in pids.items()}


def test_the_walk_through(hosts, tmp_path):
    blocks = re.findall(
        r"```console\n(.*?)```", (ROOT / "docs/guide/two-hosts.md").read_text(), re.S
    )
    assert len(blocks) == 7
    for block in blocks:
        commands = dict(line.split("$ gcmpc ") for line in block.splitlines())
        more = [] if "keygen" in block else ["--timeout=60"]
        started = {
            host: start_cli(*shlex.split(command), *more, "--json", prefix=hosts[host])
            for host, command in commands.items()
        }
        finished = {host: finish(process) for host, process in started.items()}
        for host, other in (("lab", "clinic"), ("clinic", "lab")):
            result = finished[host].json
            if "keygen" in block:
                shutil.copy(tmp_path / host / f"{host}.card", tmp_path / other)
            elif "ping" in block:
                assert result["peers"][0]["fingerprint"] == finished[other].json["fingerprint"]
            else:
                assert result["outputs"] == {"greater": 1}

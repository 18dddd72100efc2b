"""Names and values from a host stay text in the lines that a fix gives to paste."""

import json
import re
import subprocess

import msgspec
import pytest
import yaml

from inspector.checks import fixes
from inspector.facts.libraries import Copy
from inspector.facts.snapshot import ConfFile, Snapshot
from tests.checks.catalogue import scenes as s
from tests.checks.catalogue.scenes import contained, env, host_has, measured, servers, sparks

ODD = "$(MARK);`MARK`'\"\n  MARK"
# The starts of every host's, interface's, device's, bridge's and file's name.
NAMES = re.compile(r'(?<=")(?=host-\d|node\d|en[pP]\d|rail\d|roce[pP]|mlx5_)|(?<=/opt/)|(?<=/etc/)|(?<=["/]0000:1)')


def with_odd_names(snapshot):
    text = NAMES.sub(lambda _: json.dumps(ODD)[1:-1], msgspec.json.encode(snapshot).decode())
    snapshot.hosts = msgspec.json.decode(text, type=Snapshot).hosts


def switched_off(host):
    host.network.interfaces[2].up = False


def other_image(host):
    host.known.container = msgspec.structs.replace(host.known.container, content=host.name, image=ODD, runtime=ODD)


def acs(host):
    host.known.redirecting = {host.gpus[0].pci_path.split("/")[-2]: True}


def no_rule(host):
    host.network.rules.pop(2)


UNLINKED = Copy("/opt/lib/libnccl.so.2.30.7", "LD_LIBRARY_PATH", None, "it has no link")
ADDRESSED = {"hosts": {"host-0": {"addresses": {"rocep1s0f0": "10.5.0.1/24"}}}}
SCENES = {
    "ip link set .* up": sparks("pair", s.each(switched_off, 0), with_odd_names, overlay=ADDRESSED),
    "ip address add": sparks("pair-lopsided", with_odd_names),
    "ip link set .* mtu": sparks("pair", with_odd_names, overlay={"hosts": {"host-1": {"mtu": 9000}}}),
    "ufw allow": measured(s.dial_fails("No route to host"), with_odd_names),
    "ip rule add": servers(s.each(no_rule, 1), with_odd_names, plan="routed"),
    "setpci": servers(s.each(acs, 1), with_odd_names),
    "hosts: ": sparks("ring4-sar-ring-misordered", with_odd_names),
    "NCCL_IB_HCA=": servers(with_odd_names, storage=True),
    "NCCL_SOCKET_IFNAME=": sparks("pair", env(SOCKET_IFNAME="lo"), with_odd_names),
    "GLOO_SOCKET_IFNAME=": sparks("pair", env(GLOO_SOCKET_IFNAME="none"), with_odd_names),
    "VLLM_HOST_IP=": sparks("pair", env(VLLM_HOST_IP="10.0.0.1"), with_odd_names),
    "NCCL_PROTO=": sparks("switch4", env(PROTO=f"Simple{ODD}"), env(0, PROTO="LL")),
    "NCCL_DEBUG_FILE=": sparks("pair", env(DEBUG_FILE=f" {ODD}")),
    "/dev/null:": sparks(
        "pair", contained(conf_files=[ConfFile("/etc/nccl.conf", {"NCCL_IB_TC": "0"})]), with_odd_names
    ),
    " save ": sparks("pair", contained(), s.each(other_image)),
    "LD_PRELOAD=": sparks("pair", s.another_copy("2.31.2"), host_has(python="/opt/python"), with_odd_names),
    "ln -s": sparks("pair", host_has(copies=[UNLINKED]), with_odd_names),
}


@pytest.mark.parametrize("command", SCENES)
def test_text_from_a_host_is_quoted(command):
    pasted = [line for one in SCENES[command]() for line in one.fix.splitlines() if line.startswith("  ")]
    assert any(re.search(command, line) and "MARK" in line for line in pasted), pasted
    assert [line for line in pasted if "MARK" in re.sub(r"""'[^']*'|"'\"""", "", line)] == []


def test_a_shell_and_yaml_read_the_words_back():
    words = ["a b", "$(id)", "`id`", "it's", '"', "*", "~", "a;b", "#", "[x]", "a,b", ""]
    line = fixes.command("printf", "%s\\n", *words, on=["$(id)"]).line
    assert subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout.splitlines() == words
    assert yaml.safe_load(fixes.as_text((fixes.HostOrder(tuple(words)),))) == {"hosts": words}

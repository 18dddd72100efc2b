"""Finds the names that a text itself marks as those of hosts or users."""

import re
from collections.abc import Iterator

LABEL = r"[A-Za-z0-9][\w-]{0,62}"
NAME = rf"{LABEL}(?:\.{LABEL}){{0,8}}"
ENDINGS = "com|org|edu|gov|mil|net|io|ai|cloud|local|lan|internal|corp|localdomain|svc|arpa|cn|de|uk|jp|fr|ch|ca|eu|kr"
START = r"(?<![\w.-])"
NAMING = (
    "MASTER_ADDR", "NCCL_HOSTID", "NCCL_COMM_ID", "NCCL_RAS_ADDR", "_HOST_IP", "HOSTNAME", "--add-host", "--hostname",
    "--domainname", "--dns-search", "--master-addr", "--master_addr", "--rdzv-endpoint", "--dist-init-addr",
)  # fmt: skip
PORT = r"\]?:\d{4,5}(?![\w:])(?<!:0000)"
NOT_HEX = r"(?![0-9a-fA-F]{1,4}\b(?![.-]))"  # a part of an address, or an offset
HOSTS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{START}({NAME}):\d+(?::\d+ +\[-?\d| NCCL )",  # the head of NCCL's lines
        rf"{START}({NAME}\.(?:{ENDINGS}))(?![\w-]|\.\w)",
        rf"{START}{NOT_HEX}({NAME})<\d+>",
        rf"{START}{NOT_HEX}(?![A-Za-z_]+:)({NAME}){PORT}",  # and not a count, as in `nranks:1024`
        rf"(?://|=| to | at |host ){NOT_HEX}({NAME}){PORT}",
        rf"(?:jump host|resolve hostname|connect to host|srun: error:) {NOT_HEX}({NAME})(?=:| port|$)",
        rf"(?:{'|'.join(NAMING)})(?:=| set by environment to |(?<![A-Z]) )(?![0-9a-f]+:[0-9a-f]*:)({NAME})",
        rf"\('?({NAME})'?, \d{{4,5}}\)",  # torch's store
        rf"(?:host +: |Pid +\d+ on +|\d ON |PID \d+ on node )({NAME})(?= device| CANCELLED| exited|\s*$)",
        r"(ip(?:-\d{1,3}){4})(?!\d)",  # a cloud's name for an address
        rf"\w@(?!sha256:){NOT_HEX}({NAME})",
    )
)
DOTTED = re.compile(rf"{START}{LABEL}(?:\.[A-Za-z][\w-]{{0,62}}){{2,8}}", re.ASCII)
NO_HOST = re.compile(r".*\.(py|cc|cpp|cu|h|hpp|c|so|log|out|err|txt|gz|json|yaml|env|conf|\d+)|pci.*|sha256")
HOME = re.compile(r"((?:/(?:home\d*|homes|Users|users|u)/|(?<![\w.])~))([\w@.-]*\w)")
LOGIN = re.compile(rf"{START}([\w.-]{{1,64}})@(?!sha256:)(?=[\w\[])")


def hosts_in(text: str) -> Iterator[str]:
    return (name for pattern in HOSTS for name in pattern.findall(text) if not NO_HOST.fullmatch(name))


def dotted_in(text: str) -> Iterator[str]:
    return (name for name in DOTTED.findall(text) if not NO_HOST.fullmatch(name))


def users_in(text: str) -> list[str]:
    return [*(found[2] for found in HOME.finditer(text)), *LOGIN.findall(text)]

"""Finds the names that a text itself marks as those of hosts or users."""

import re
from collections.abc import Iterator

LABEL = r"[A-Za-z0-9][\w-]{0,62}"
NAME = rf"{LABEL}(?:\.{LABEL}){{0,8}}"
TLDS = "com|org|edu|gov|mil|net|io|ai|cloud|local|lan|internal|corp|localdomain|svc|arpa|cn|de|uk|jp|fr|ch|ca|eu|kr"
START = r"(?<![\w.-])"  # of a word
# The variables and flags whose value is a host.
HOST_SETTINGS = (
    "MASTER_ADDR", "NCCL_HOSTID", "NCCL_COMM_ID", "NCCL_RAS_ADDR", "_HOST_IP", "HOSTNAME", "--add-host", "--hostname",
    "--domainname", "--dns-search", "--master-addr", "--master_addr", "--rdzv-endpoint", "--dist-init-addr",
)  # fmt: skip
PORT = r"\]?:\d{4,5}(?![\w:])(?<!:0000)"
NOT_HEX = r"(?![0-9a-fA-F]{1,4}\b(?![.-]))"  # rules out a part of an address, or an offset
HOST_PATTERNS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{START}({NAME}):\d+(?::\d+ +\[-?\d| NCCL )",  # the head of NCCL's lines
        rf"{START}({NAME}\.(?:{TLDS}))(?![\w-]|\.\w)",  # a full domain name
        rf"{START}{NOT_HEX}({NAME})<\d+>",  # NCCL's host<port>
        rf"{START}{NOT_HEX}(?![A-Za-z_]+:)({NAME}){PORT}",  # host:port, but not a count as in `nranks:1024`
        rf"(?://|=| to | at |host ){NOT_HEX}({NAME}){PORT}",  # host:port where it can be no count
        rf"(?:jump host|resolve hostname|connect to host|srun: error:) {NOT_HEX}({NAME})(?=:| port|$)",
        rf"(?:{'|'.join(HOST_SETTINGS)})(?:=| set by environment to |(?<![A-Z]) )(?![0-9a-f]+:[0-9a-f]*:)({NAME})",
        rf"\('?({NAME})'?, \d{{4,5}}\)",  # torch's store
        rf"(?:host +: |Pid +\d+ on +|\d ON |PID \d+ on node )({NAME})(?= device| CANCELLED| exited|\s*$)",
        r"(ip(?:-\d{1,3}){4})(?!\d)",  # a cloud's name for an address
        rf"\w@(?!sha256:){NOT_HEX}({NAME})",  # user@host
    )
)
DOTTED = re.compile(rf"{START}{LABEL}(?:\.[A-Za-z][\w-]{{0,62}}){{2,8}}", re.ASCII)
# Files, PCI addresses and digests, which can stand where a host does.
NO_HOST = re.compile(r".*\.(py|cc|cpp|cu|h|hpp|c|so|log|out|err|txt|gz|json|yaml|env|conf|\d+)|pci.*|sha256")
# A home directory, in two groups: what comes before the user's name, and the name.
HOME = re.compile(r"((?:/(?:home\d*|homes|Users|users|u)/|(?<![\w.])~))([\w@.-]*\w)")
LOGIN = re.compile(rf"{START}([\w.-]{{1,64}})@(?!sha256:)(?=[\w\[])")


def hosts_in(text: str) -> Iterator[str]:
    """Yield the names that stand where only a host does."""
    for pattern in HOST_PATTERNS:
        for name in pattern.findall(text):
            if not NO_HOST.fullmatch(name):
                yield name


def dotted_in(text: str) -> Iterator[str]:
    """Yield the names of three or more labels, which may be hosts with their domains."""
    return (name for name in DOTTED.findall(text) if not NO_HOST.fullmatch(name))


def users_in(text: str) -> list[str]:
    """Return the users of the home directories in a text, and then those of its user@host logins."""
    return [user for _, user in HOME.findall(text)] + LOGIN.findall(text)

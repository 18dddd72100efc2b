"""NCCL's settings as a process on this host would get them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .wire import Message

# Environments hold tokens, so only these names ever leave the host or reach a saved run.
RELEVANT = re.compile(
    r"NCCL_\w+|TORCH_NCCL_\w+|(GLOO|TP)_SOCKET_IFNAME|CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|LD_LIBRARY_PATH|LD_PRELOAD"
    r"|(VLLM|SGLANG)_(NCCL_SO_PATH|HOST_IP)|SGLANG_LOCAL_IP_NIC|TF_NCCL_LIB"
    r"|VLLM_ENABLE_CUDA_COMPATIBILITY|VLLM_CUDA_COMPATIBILITY_PATH"
    r"|TORCH_(DISTRIBUTED_DEBUG|FR_BUFFER_SIZE|GLOO_LAZY_INIT)"
)
SECRET = re.compile(r"(?i)TOKEN|SECRET|(?<!BY)PASS(W|PHRASE|$)|CREDENTIAL|_AUTH|PSK|(?<!P)KEY")


def is_relevant(name: str) -> bool:
    return bool(RELEVANT.fullmatch(name.strip().removeprefix("export "))) and not SECRET.search(name)


def relevant(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: printable(value) for name, value in environment.items() if is_relevant(name)}


def printable(value: str) -> str:
    """Return the text with "?" for bytes that are not UTF-8. They arrive as lone surrogates, which JSON refuses."""
    return value.encode(errors="replace").decode()


def read_conf(path: str) -> dict[str, str]:
    """Return the settings in a nccl.conf.

    NCCL trims neither spaces nor quotes, and the first line for a name wins (misc/param.cc, v2.30.7-1).
    """
    values: dict[str, str] = {}
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file.read(1 << 20).split("\n"):
            name, found, value = line.partition("=")
            if found and not name.startswith("#") and is_relevant(name):
                values.setdefault(name, value)
    return values


def conf_files(environment: Mapping[str, str], root: str = "") -> list[Message]:
    """Return the files that NCCL can read, the winner first."""
    home = environment.get("HOME")
    user_file = environment.get("NCCL_CONF_FILE") or (home and f"{home}/.nccl.conf")
    files = []
    for path in filter(None, (user_file, "/etc/nccl.conf")):
        try:
            files.append({"path": path, "values": read_conf(root + path)})
        except OSError:  # NCCL, run by this user, cannot read it either
            continue
    return files


def effective(environment: Mapping[str, str], files: list[Message]) -> dict[str, str]:
    values: dict[str, str] = {}
    for file in reversed(files):
        values.update(file["values"])
    values.update(environment)
    return values

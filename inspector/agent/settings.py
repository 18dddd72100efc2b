"""NCCL's settings as a process on this host would get them."""

from __future__ import annotations

import os
import pwd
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

# The releases in which misc/param.cc changed. The model has all others, in model/nccl/releases.py.
CONF_FILE_SINCE = (2, 23)  # NCCL_CONF_FILE
HOME_VARIABLE_SINCE = (2, 30, 3)  # before, the home directory is the account's, from getpwuid
CRLF_SINCE = (2, 30, 3)  # before, a carriage return is part of the value
LONGEST_VALUE = 1023


def is_relevant(name: str) -> bool:
    return bool(RELEVANT.fullmatch(name.strip().removeprefix("export "))) and not SECRET.search(name)


def relevant(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: printable(value) for name, value in environment.items() if is_relevant(name)}


def printable(value: str) -> str:
    """Return the text with "?" for bytes that are not UTF-8. They arrive as lone surrogates, which JSON refuses."""
    return value.encode(errors="replace").decode()


def predates(version: str, release: tuple[int, ...]) -> bool:
    """Return whether a library's version is before that release. An unknown one, which is empty, counts as recent."""
    return bool(version) and tuple(map(int, re.findall(r"[0-9]{1,9}", version)[:3])) < release


def read_conf(path: str, version: str = "") -> dict[str, str]:
    """Return the settings that NCCL of that version finds in a nccl.conf.

    NCCL trims neither spaces nor quotes, and the first line for a name wins (misc/param.cc, v2.30.7-1).
    """
    values: dict[str, str] = {}
    keeps_carriage_return = predates(version, CRLF_SINCE)
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        for line in file.read(1 << 20).split("\n"):
            name, found, value = line.partition("=")
            if not keeps_carriage_return:
                value = value.removesuffix("\r")
            if found and not name.startswith("#") and is_relevant(name):
                values.setdefault(name, value[:LONGEST_VALUE])
    return values


def account_home(uid: int, root: str = "") -> str | None:
    """Return the home directory that getpwuid gives a process whose files are under `root`, or None."""
    try:
        if not root or os.path.samefile(f"{root}/etc/passwd", "/etc/passwd"):
            return pwd.getpwuid(uid).pw_dir
        with open(f"{root}/etc/passwd", encoding="utf-8", errors="replace") as file:
            accounts = [line.split(":") for line in file.read(1 << 20).splitlines()]
    except (KeyError, OSError):
        return None
    return next((fields[5] for fields in accounts if len(fields) > 5 and fields[2] == str(uid)), None)


def user_conf_path(environment: Mapping[str, str], version: str, uid: int, root: str) -> str | None:
    """Return the file that NCCL of that version reads before /etc/nccl.conf, or None if it has no home to look in."""
    if environment.get("NCCL_CONF_FILE") and not predates(version, CONF_FILE_SINCE):
        return environment["NCCL_CONF_FILE"]
    home = account_home(uid, root) if predates(version, HOME_VARIABLE_SINCE) else environment.get("HOME")
    return f"{home}/.nccl.conf" if home else None


def conf_files(
    environment: Mapping[str, str], root: str = "", version: str = "", uid: int | None = None
) -> list[Message]:
    """Return the files that NCCL of that version can read, the winner first. The user is by default this one."""
    user_file = user_conf_path(environment, version, os.getuid() if uid is None else uid, root)
    files = []
    for path in filter(None, (user_file, "/etc/nccl.conf")):
        try:
            files.append({"path": path, "values": read_conf(root + path, version)})
        except OSError:  # NCCL, run by this user, cannot read it either
            continue
    return files


def effective(environment: Mapping[str, str], files: list[Message]) -> dict[str, str]:
    values: dict[str, str] = {}
    for file in reversed(files):
        values.update(file["values"])
    values.update(environment)
    return values

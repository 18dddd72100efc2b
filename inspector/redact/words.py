"""Tells a host that is named `a` or `head` from the word."""

import re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Checks read these as values, so a run without them would give other findings.
RESERVED = words(
    """localhost local localdomain lo eth0 ib0 mlx5 init ok failed timeout skipped nccl gloo cuda torch python vllm
    sglang ray mpi docker podman slurm name tp pp dp ep"""
)
# Words of reports, of paths and of NCCL's lines. They count as names only where a sentence has a host.
COMMON = words(
    """a i an as at be by do go ib id if in ip is it ms no of on or so to up us host node gpu cpu rank ring tree net dev
    port comm socket lib usr opt sys etc tmp home root user admin nvidia ubuntu debian error warning ready unknown
    switch cable link test none all one two first second left right login server client main cluster runner build
    data model job run size count mtu pid"""
)
# Names that are also parts of other names, such as `spark-vllm-docker` and `worker_main`.
ROLES = words("head master worker spark dgx host0 gpu0")
DETERMINED = re.compile(
    r"(?:\b(?:an?|the|each|every|any|no|this|its|their|per|other|another|same|own|one|which|Ray|inspect) |\w')$", re.I
)
VERBS = """and or to on in at via with has have had is are was were does do did cannot can could will would may must
    also only itself alone uses loads runs sees lacks needs gets takes sends waits reaches resolves listens dials picks
    offers binds opens shows reports logged never failed lost stopped answered"""
DEVICE = r"[a-z][a-zA-Z_]{0,15}\d"
# What follows a host and not a noun's article: the end, a mark, a verb, or the name of a device.
AFTER_HOST = re.compile(
    r"$|[,;:)|'\"<\]\n]|\.(?!\w)"
    rf"| +(?:[>-]|\((?:rank|pid|\d)|(?:{'|'.join(VERBS.split())}|[b-z])\b|{DEVICE}|\d+\.\d+\.\d)"
)
TAG = re.compile(r"=|:(?:latest|\d+\.\d)")  # of a setting or an image
LOG_FILE = re.compile(r"\.(?:log|out|err|txt)(?:\.gz|\.\d+)?$")


def is_plain(name: str) -> bool:
    return any(name.lower() in own for own in (RESERVED, COMMON, ROLES)) or (len(name) < 3 and name.isalpha())


def is_name(word: re.Match[str]) -> bool:
    """Whether a plain word that some host is called stands for that host here."""
    text, (start, end) = word.string, word.span()
    before = text[max(0, start - 12) : start]
    if before.endswith(("-", ".", "_", "$", "%", "\\")) or TAG.match(text, end):
        return False
    if word[0].lower() not in COMMON:
        return (len(word[0]) == 1 and not before.endswith("'")) or not DETERMINED.search(before)
    in_path = before.endswith("/") and not before.endswith("//")
    return bool(AFTER_HOST.match(text, end)) and not in_path and not DETERMINED.search(before)

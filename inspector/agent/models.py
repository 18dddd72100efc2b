"""Finds a model's config.json, by its path or in the Hugging Face cache. The controller uses this for itself too."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping

from .wire import Message

LARGEST = 16 << 20
REPOSITORY = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


def caches(environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the caches that these variables name, in huggingface_hub's order of precedence."""
    for name, below in (
        ("HF_HUB_CACHE", ""),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "/hub"),
        ("XDG_CACHE_HOME", "/huggingface/hub"),
    ):
        if environment.get(name):
            yield environment[name] + below


def in_cache(cache: str, name: str, revision: str | None) -> str | None:
    """Return the path of a model's config.json in one cache, or None."""
    root = os.path.join(os.path.expanduser(cache), "models--" + name.replace("/", "--"))
    try:
        with open(os.path.join(root, "refs", revision or "main"), errors="replace") as file:
            commit = file.read(64).strip()
    except OSError:  # a download by commit writes no reference
        commit = revision or ""
    pattern = os.path.join(glob.escape(root), "snapshots", glob.escape(commit) + "*", "config.json")
    return max(filter(os.path.isfile, glob.glob(pattern)), key=os.path.getmtime, default=None)


def find_config(name: str, revision: str | None, folders: list[str]) -> str | None:
    """Return the path of the configuration of a model, which is named by a folder, a file or a repository."""
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        files = [os.path.join(path, file) for file in ("config.json", "params.json")]  # the second is Mistral's
        return next(filter(os.path.exists, files), files[0])
    if path.endswith(".json") and os.path.isfile(path):
        return path
    if REPOSITORY.fullmatch(name):
        for cache in (*folders, *caches(os.environ), "~/.cache/huggingface/hub"):
            if found := in_cache(cache, name, revision):
                return found
    return None


def read_config(name: str, revision: str | None, folders: list[str]) -> Message | None:
    """Return the `path`, with the file's `text` or the reason why it is `unreadable`. None for no such model."""
    path = find_config(name, revision, folders)
    if path is None:
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        return {"path": path, "unreadable": error.strerror}
    if len(data) > LARGEST:
        return {"path": path, "unreadable": f"larger than the limit of {LARGEST >> 20} MiB"}
    return {"path": path, "text": data.decode(json.detect_encoding(data), errors="replace")}

"""Tries the ways in which a job can load libnccl, and picks the job's own."""

from __future__ import annotations

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor

from . import children, copies, elf
from .wire import Message, unreadable

ENGINE_VARIABLES = ("VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH", "TF_NCCL_LIB")
NAMED = "nccl.library"


def ways(environment: dict[str, str], library: str | None, thorough: bool) -> dict[str, str | None]:
    """Return each way of loading and the file that it asks for. The first that gives a library is the job's."""
    files: dict[str, str | None] = {}
    if library:
        files[NAMED] = os.path.expanduser(library)
        if not thorough:
            return files
    for variable in ENGINE_VARIABLES:
        if environment.get(variable):
            files[variable] = environment[variable]
    files["torch"] = None
    files["name"] = None
    if thorough and (preloaded := copies.preloads(environment)):
        files["LD_PRELOAD"] = preloaded[0]
    return files


def load(way: str, file: str | None, environment: dict[str, str], timeout: float) -> Message:
    """Return what a fresh process got when it loaded libnccl in one way."""
    # An engine imports torch first, and a bare name then finds torch's copy already loaded.
    torch = way == "torch" or (way in ENGINE_VARIABLES and "/" not in str(file))
    request = {"way": way, "file": file, "torch": torch}
    answers, reason = children.ask("loader", environment, request, timeout * (2 if torch else 1), site=torch)
    subject = "importing torch" if torch and "torch" in answers else f"loading {file or copies.SONAME}"
    return {"way": way, "file": file, "library": unreadable(f"{subject} {reason}"), **answers}


def add_hashes(libraries: list[Message]) -> None:
    hashes: dict[str, str] = {}
    for library in libraries:
        with contextlib.suppress(OSError, ValueError):
            if library["path"] not in hashes:
                hashes[library["path"]] = elf.describe(library["path"], hashed=True)["sha256"]
            library["sha256"] = hashes[library["path"]]


def is_library(fact: Message | None) -> bool:
    return bool(fact and fact["type"] == "Library")


def settle_torch(loaders: dict[str, Message], environment: dict[str, str], timeout: float) -> Message | None:
    """Return the fact about torch, and take its entry out of `loaders` unless it says something about libnccl."""
    loader = loaders["torch"]
    torch: Message | None = loader.get("torch")
    library: Message | None = loader["library"]
    if library is None:
        del loaders["torch"]
        return torch
    if is_library(library):
        return {**(torch or {}), "nccl_path": library["path"]}
    if re.search("nccl|crashed", library["reason"], re.IGNORECASE):
        return torch
    # The error does not say whether NCCL is at fault, so its wheel is tried alone.
    if wheels := loader.get("wheels"):
        alone = load("wheel", wheels[0], environment, timeout / 2)["library"]
        if not is_library(alone):
            loader["library"] = alone
            return torch
    del loaders["torch"]
    return library  # torch is broken for a reason of its own


def collect(environment: dict[str, str], library: str | None, thorough: bool, timeout: float) -> Message:
    """Return the job's libnccl, what each way of loading gave, the copies on disk, and the installed torch."""
    files = ways(environment, library, thorough)
    with ThreadPoolExecutor(len(files)) as pool:
        futures = {way: pool.submit(load, way, file, environment, timeout) for way, file in files.items()}
    loaders = {way: future.result() for way, future in futures.items()}
    torch = None
    found = []
    installer = "pip"
    if "torch" in loaders:
        installer = loaders["torch"].get("installer", installer)
        found = copies.find(environment, loaders["torch"].get("wheels", []), thorough)
        torch = settle_torch(loaders, environment, timeout)
    if thorough:
        add_hashes([entry["library"] for entry in (*loaders.values(), *found) if is_library(entry["library"])])
    reported = ("way", "file", "library", "mapped")
    entries = [{key: loader[key] for key in reported if key in loader} for loader in loaders.values()]
    return {
        "library": entries[0]["library"],
        "loaders": entries,
        "copies": found,
        "torch": torch,
        "installer": installer,
    }

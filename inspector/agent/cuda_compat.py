"""vLLM's switch for CUDA forward compatibility, which lets a newer CUDA run on an older driver.

On import, vLLM puts the folder of the newer libcuda first on LD_LIBRARY_PATH, and its workers inherit that
(vllm/env_override.py).
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from . import children, job_variables


def torch_cuda_version(environment: dict[str, str], timeout: float) -> str | None:
    answers, _ = children.ask("cuda_compat", environment, {}, timeout, site=True)
    return answers.get("cuda")


def compat_folder(environment: dict[str, str], timeout: float) -> str | None:
    """Return the folder that vLLM would take, or None if the switch is off or there is no such folder."""
    if environment.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").strip().lower() not in ("1", "true"):
        return None
    candidates = [environment.get("VLLM_CUDA_COMPATIBILITY_PATH", "")]
    if conda := environment.get("CONDA_PREFIX"):
        candidates.append(os.path.join(conda, "cuda-compat"))
    if not any(map(os.path.isdir, candidates)) and (version := torch_cuda_version(environment, timeout)):
        candidates.append(f"/usr/local/cuda-{version}/compat")
    return next(filter(os.path.isdir, candidates), None)


def follow_switch(env: Mapping[str, str], timeout: float) -> None:
    """Extend LD_LIBRARY_PATH as vLLM would in a job with the variables `env`."""
    environment = job_variables.environment(env)
    folder = compat_folder(environment, timeout)
    if not folder:
        return
    folders = [os.path.normpath(folder)]
    if path := environment.get("LD_LIBRARY_PATH"):
        folders += [other for other in path.split(":") if os.path.normpath(other) != folders[0]]
    job_variables.change("LD_LIBRARY_PATH", ":".join(folders), env)


def main() -> None:
    """As a child, report the version of CUDA that the job's torch was built for."""
    from .loader import find_torch

    _, writer = children.begin()
    writer.send(cuda=(find_torch() or {}).get("cuda"))

"""Small libraries that load as libnccl and torch do, for tests of which copy wins."""

import subprocess
import sys
import venv
from pathlib import Path

NCCL = """
#include <unistd.h>
const char *const strings[] = {"NCCL version %(version)s+cuda%(cuda)s", "%(names)s"};
int ncclGetVersion(int *version) { *version = %(code)d; return 0; }
__attribute__((constructor)) static void on_load(void) { %(on_load)s }
%(extra)s
"""
TORCH_CUDA = "int ncclGetVersion(int *), %s(int *); int used(int *v) { return ncclGetVersion(v) + %s(v); }"
# As the wheel does: NCCL's file is opened by path, then the library whose run path leads to it.
TORCH = """
import ctypes, os, types
here = os.path.dirname(__file__)
if os.path.exists(wheel := f"{here}/../nvidia/nccl/lib/libnccl.so.2"):
    ctypes.CDLL(wheel)
ctypes.CDLL(f"{here}/lib/libtorch_cuda.so")
_C = types.SimpleNamespace(_nccl_version=None)
cuda = types.SimpleNamespace(nccl=types.SimpleNamespace(version=lambda: (2, 19, 3)))
"""
ROUTING = "NCCL_IB_SUBNET_AWARE_ROUTING"


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-Wl,--build-id", "-o", path, "-xc", "-", "-xnone", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def nccl(folder, version, cuda="13.0", names="", on_load="", extra="", file="libnccl.so.2"):
    major, minor, patch = map(int, version.split("."))
    values = locals() | {"code": major * 10000 + minor * 100 + patch}
    return compile_library(Path(folder) / file, NCCL % values, "-Wl,-soname,libnccl.so.2")


def for_another_machine(path):
    data = bytearray(path.read_bytes())
    data[18] = 183 if data[18] == 62 else 62
    path.write_bytes(data)
    return path


class Environment:
    """A virtual environment whose torch has a CUDA library. `wheel` is its NCCL; with None that is linked in."""

    def __init__(self, folder, wheel="2.28.9", needs="ncclGetVersion", **options):
        venv.create(folder, symlinks=True)
        self.python = Path(folder) / "bin/python"
        self.packages = Path(folder) / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
        self.torch_cuda = self.packages / "torch/lib/libtorch_cuda.so"
        if wheel:
            self.wheel = nccl(self.packages / "nvidia/nccl/lib", wheel, **options)
            run_path = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia/nccl/lib"
            compile_library(self.torch_cuda, TORCH_CUDA % (needs, needs), self.wheel, run_path)
        else:
            compile_library(self.torch_cuda, "int nothing_exported;")
        (self.packages / "torch/__init__.py").write_text(TORCH)
        (self.packages / "torch/version.py").write_text("__version__ = '2.9.0+cu130'\ncuda: Optional[str] = '13.0'\n")

"""A sitecustomize that has a rank's CPU torch pass for a CUDA one. Its "nccl" group is Gloo on a sound interface."""

import ctypes
import os
import sys

if sys.orig_argv[-1].endswith("torch_rank"):
    import torch
    import torch.distributed as dist

    cpu, start = torch.device("cpu"), dist.init_process_group

    def init_process_group(backend, device_id, **options):
        assert (backend, device_id) == ("nccl", cpu)
        os.environ["GLOO_SOCKET_IFNAME"] = "enP7s7"
        start("gloo", **options)
        del os.environ["GLOO_SOCKET_IFNAME"]

    class Disguised:
        """Only the runner sees this; torch's own modules keep the real one."""

        def __getattr__(self, name):
            return (lambda *_: cpu) if name == "device" else getattr(torch, name)

    ctypes.CDLL(os.environ["DISGUISE_NCCL"], ctypes.RTLD_GLOBAL)
    torch.version.cuda = "13.0"
    torch.cuda.set_device = torch.cuda.synchronize = lambda device: None
    dist.is_nccl_available, dist.init_process_group = lambda: True, init_process_group
    sys.modules["torch"] = Disguised()

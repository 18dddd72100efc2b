"""A training loop over NCCL for torchrun, with a fault planted in rank 1: torch_job.py FAULT FOLDER.

Every rank uses the first GPU. Once a rank has connected, it leaves a file in FOLDER.
"""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, FAULTY_STEP, STRAY = 5, 3, 1
ITEMS = 1024


def train(fault, rank, folder):
    steps = 1_000_000 if fault == "endless" else STEPS
    for step in range(steps):
        planted = fault if (rank, step) == (STRAY, FAULTY_STEP) else None
        gradient = torch.ones(ITEMS, device="cuda")
        if planted in ("absent", "stuck"):
            time.sleep(600)
        if planted == "out-of-memory":
            torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
        if planted == "operation":
            dist.all_gather_into_tensor(torch.empty(ITEMS * dist.get_world_size(), device="cuda"), gradient)
        if step == FAULTY_STEP - 1:
            (folder / f"connected-{rank}").touch()
        dist.all_reduce(gradient)
        print(f"rank {rank} step {step} sum {gradient[0].item()}", flush=True)
        time.sleep(0.05)


def main():
    fault, folder, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
    if fault != "duplicate-gpu":
        os.environ["NCCL_HOSTID"] = f"host-{rank}"
    # A job that is asked about while it is stuck must outlast the questions.
    timeout = timedelta(seconds=600 if fault in ("stuck", "endless") else 15)
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", timeout=timeout, device_id=torch.device("cuda", 0))
    train(fault, rank, folder)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

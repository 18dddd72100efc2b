"""Real torch jobs over Gloo on the loopback, with a fault planted in one rank.

gloo_job.py DIRECTORY SIZE STRAY FAULT... leaves each job's dumps in DIRECTORY/FAULT.
torch is imported once, and the ranks are forked from this process.
"""

import os
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, FAULTY_STEP = 5, 3
QUIET_SECONDS = 0.8  # without a new entry for this long, a rank is stuck or finished


def train(folder, fault, rank, stray):
    mine = rank == stray
    pair = dist.new_group([stray - 1, stray]) if fault == "subgroup" else None
    for step in range(STEPS + (mine and fault == "extra")):
        now = mine and step == FAULTY_STEP
        if step == FAULTY_STEP:
            (folder / f".near-{rank}").touch()
        if now and fault in ("absent", "no-dump", "wrapped", "subgroup"):
            return
        if now and fault == "exit":
            raise SystemExit
        if now and fault == "break":
            break
        if now and fault == "receive":
            dist.recv(torch.ones(8), 0)
        if pair and rank in (stray - 1, stray):
            dist.all_reduce(torch.ones(2), group=pair)
        if now and fault == "operation":
            dist.broadcast(torch.ones(8), 0)
        dtype = torch.int32 if now and fault == "dtype" else torch.float32
        dist.all_reduce(torch.ones(4 if now and fault == "shape" else 8, dtype=dtype))
    dist.barrier()


def save(folder, rank, stacks):
    recorder = torch._C._distributed_c10d
    data = recorder._dump_fr_trace_json() if rank % 2 and not stacks else recorder._dump_fr_trace(True, stacks, False)
    (folder / f"trace_{rank}").write_bytes(data)


def await_all(folder, mark, size):
    while len(list(folder.glob(f".{mark}-*"))) < size:
        time.sleep(0.05)


def run_rank(folder, fault, rank, size, stray):
    if fault == "wrapped":
        os.environ["TORCH_FR_BUFFER_SIZE"] = "2"
    store = f"file://{folder.parent}/.{fault}.store"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size, timeout=timedelta(seconds=60))
    left = threading.Event()

    def work():
        try:
            train(folder, fault, rank, stray)
        except SystemExit:
            left.set()
        except RuntimeError:  # a peer has gone
            pass

    threading.Thread(target=work, daemon=True).start()
    await_all(folder, "near", size)
    last = None
    while (present := torch._C._distributed_c10d._dump_fr_trace_json()) != last and not left.wait(QUIET_SECONDS):
        last = present
    if not (fault == "no-dump" and rank == stray):
        save(folder, rank, stacks=fault == "operation")
    (folder / f".done-{rank}").touch()
    if not left.is_set():
        await_all(folder, "done", size)


def main():
    directory, size, stray = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    for fault in sys.argv[4:]:
        (folder := directory / fault).mkdir()
        for rank in range(size):
            if not os.fork():
                signal.alarm(60)
                try:
                    run_rank(folder, fault, rank, size, stray)
                finally:
                    os._exit(0)
        for _ in range(size):
            os.wait()


if __name__ == "__main__":
    main()

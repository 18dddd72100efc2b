"""Real torch jobs of three ranks over Gloo on the loopback, each with one fault.

torch_job.py DIRECTORY FAULT... leaves each rank's standard error in DIRECTORY/FAULT.
"""

import os
import signal
import socket
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

SIZE, STRAY = 3, 1
ALONE = ("not-joined", "no-store", "port-taken", "no-interface")


def run(folder, fault, rank):
    start = {"init_method": f"file://{folder}/.store", "timeout": timedelta(seconds=60)}
    if fault in ALONE:
        held = socket.socket()
        held.bind(("127.0.0.1", 0))  # nobody else can listen on this port, and nothing answers there
        port = 0 if fault == "not-joined" else held.getsockname()[1]
        if fault == "no-interface":
            os.environ["GLOO_SOCKET_IFNAME"] = "missing0"
        else:
            if fault == "port-taken":
                held.listen()
            dist.TCPStore("127.0.0.1", port, SIZE, fault != "no-store", timedelta(seconds=1))
    if fault == "mismatch":
        dist.set_debug_level(dist.DebugLevel.DETAIL)
    dist.init_process_group("gloo", rank=rank, world_size=SIZE, **start)
    dist.all_reduce(torch.ones(8))
    if fault == "crash" and rank == STRAY:
        raise KeyError("input_ids")
    dist.all_reduce(torch.ones(4 if rank == STRAY else 8))


def main():
    for fault in sys.argv[2:]:
        (folder := Path(sys.argv[1], fault)).mkdir()
        ranks = range(1 if fault in ALONE else SIZE)
        for rank in ranks:
            if not os.fork():
                signal.alarm(90)
                os.dup2(os.open(folder / f"{rank}.log", os.O_WRONLY | os.O_CREAT), 2)
                try:
                    run(folder, fault, rank)
                except Exception:
                    sys.excepthook(*sys.exc_info())
                os._exit(0)
        for _ in ranks:
            os.wait()


if __name__ == "__main__":
    main()

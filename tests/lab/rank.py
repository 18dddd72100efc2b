"""One NCCL rank for truth.py, run as a script on a host: rank.py RANK SIZE DIRECTORY [GPU].

Each line of standard input is a list of steps, `init` or OPERATION:BYTES. When they are done, or one has failed, it
appends `ok` or `failed` to DIRECTORY/RANK.results. It imports little, because it starts thousands of times.

The step `group:NAME:2,0` makes a communicator of those ranks, in that order, from an id of its own, as vLLM, SGLang
and torch do. Later steps use it, and the other ranks sit them out. Earlier communicators stay open.
"""

import ctypes
import os
import sys
import time
from ctypes import byref, c_int, c_size_t, c_void_p

FLOAT32, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


class CallError(Exception):
    pass


class Rank:
    def __init__(self, rank: int, size: int, directory: str, gpu: int = 0):
        self.rank, self.size, self.directory, self.gpu = rank, size, directory, gpu
        self.cuda, self.nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnccl.so.2")
        self.comm, self.stream = c_void_p(), c_void_p()
        self.own, self.idle = rank, False

    def call(self, name: str, *arguments) -> None:
        if code := getattr(self.nccl if name.startswith("nccl") else self.cuda, name)(*arguments):
            raise CallError(f"{name} returned {code}")

    def share_id(self, name: str) -> UniqueId:
        path = f"{self.directory}/unique-id{name}"
        if self.rank == 0:
            unique_id = UniqueId()
            self.call("ncclGetUniqueId", byref(unique_id))
            with open(f"{path}.new", "wb") as file:
                file.write(unique_id)
            os.rename(f"{path}.new", path)
        while not os.path.exists(path):
            time.sleep(0.005)
        with open(path, "rb") as file:
            return UniqueId.from_buffer_copy(file.read())

    def init(self, name: str = "") -> None:
        device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), self.gpu)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", byref(self.stream), 0)
        self.call("ncclCommInitRank", byref(self.comm), self.size, self.share_id(name), self.rank)

    def join(self, name: str, members: list[int]) -> None:
        self.idle = self.own not in members
        if not self.idle:
            self.rank, self.size, self.comm = members.index(self.own), len(members), c_void_p()
            self.init(f"-{name}")

    def allocate(self, size: int) -> c_void_p:
        pointer = c_void_p()
        self.call("cuMemAlloc_v2", byref(pointer), c_size_t(size))
        return pointer

    def enqueue(self, kind: str, source: c_void_p, target: c_void_p, count: int) -> None:
        data, tail = (c_size_t(count), FLOAT32), (self.comm, self.stream)
        if kind == "allreduce":
            self.call("ncclAllReduce", source, target, *data, SUM, *tail)
        elif kind == "reducescatter":
            self.call("ncclReduceScatter", source, target, *data, SUM, *tail)
        elif kind == "allgather":
            self.call("ncclAllGather", source, target, *data, *tail)
        elif kind == "broadcast":
            self.call("ncclBroadcast", source, target, *data, 0, *tail)
        else:
            self.call("ncclGroupStart")
            for distance in {"sendnext": [1], "sendprevious": [-1], "alltoall": range(1, self.size)}[kind]:
                self.call("ncclSend", source, *data, (self.rank + distance) % self.size, *tail)
                self.call("ncclRecv", target, *data, (self.rank - distance) % self.size, *tail)
            self.call("ncclGroupEnd")

    def step(self, step: str) -> None:
        if step == "init":
            self.init()
            return
        if step.startswith("group:"):
            _, name, members = step.split(":")
            self.join(name, [int(member) for member in members.split(",")])
            return
        if self.idle:
            return
        kind, size = step.split(":")
        # Nothing touches these pages, so they cost no memory.
        parts = 1 if kind == "allreduce" else self.size
        source, target = (self.allocate(int(size) * parts) for _ in range(2))
        self.enqueue(kind, source, target, int(size) // 4)


def main() -> None:
    rank = Rank(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], *map(int, sys.argv[4:]))
    with open(f"{rank.directory}/{rank.rank}.results", "a", buffering=1) as results:
        for line in sys.stdin:
            try:
                for step in line.split():
                    rank.step(step)
            except CallError as error:
                print(f"failed: {error}", file=results)
            else:
                print("ok", file=results)


if __name__ == "__main__":
    main()

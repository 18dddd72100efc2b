"""A child that connects RC queue pairs as NCCL does, and writes over them with pyverbs."""

from __future__ import annotations

import errno
import hashlib
import importlib
import os
import time
from typing import Any

from . import workers
from .wire import Message

# From <infiniband/verbs.h>; pyverbs has renamed the module that holds them.
RC, RDMA_WRITE, ETHERNET, GRH_REQUIRED = 2, 0, 2, 1
LOCAL_AND_REMOTE_WRITE = 1 | 2
STATUSES = {1: "local length error", 9: "remote invalid request", 10: "remote access error", 12: "retries exceeded"}
BYTES = 16384  # four packets of RoCE's largest MTU
ACK_TIMEOUT, RETRIES = 17, 6  # about 4 s in all; Soft-RoCE takes 7 to mean for ever
CONNECT_TRIES, WRITE_SECONDS = 3, 15


def pyverbs(name: str) -> Any:
    """Return a class of pyverbs, named as "module.Class"."""
    module, _, attribute = name.partition(".")
    return getattr(importlib.import_module(f"pyverbs.{module}"), attribute)


def pattern(seed: str) -> bytes:
    return hashlib.shake_128(seed.encode()).digest(BYTES)


def difference(got: bytes, sent: bytes) -> Message:
    """Return the failure that says how the buffers differ, or an empty result."""
    if got == sent:
        return {}
    wrong = [offset for offset in range(BYTES) if got[offset] != sent[offset]]
    return {"detail": f"{len(wrong)} of {BYTES} bytes differ, from byte {wrong[0]}"}


def failure(error: Exception) -> Message:
    code = getattr(error, "error_code", None)
    if isinstance(code, int) and code > 0:
        return {"detail": f"{os.strerror(code)} (errno {code})", "errno": code}
    return {"detail": str(error) or type(error).__name__}


class QueuePair:
    """One end of a link. The first half of its buffer is sent, and the second is written by the peer."""

    def __init__(self, device: str, port: int, gid_index: int, seed: str) -> None:
        self._port, self._gid_index = port, gid_index
        self._context = pyverbs("device.Context")(name=device)
        self._state = self._context.query_port(port)
        self._domain, self._queue = pyverbs("pd.PD")(self._context), pyverbs("cq.CQ")(self._context, 16)
        self._buffer = pyverbs("mr.MR")(self._domain, 2 * BYTES, LOCAL_AND_REMOTE_WRITE)
        self._buffer.write(pattern(seed) + bytes(BYTES), 2 * BYTES)
        initial = pyverbs("qp.QPInitAttr")(qp_type=RC, scq=self._queue, rcq=self._queue, cap=pyverbs("qp.QPCap")())
        self._pair = pyverbs("qp.QP")(self._domain, initial)
        self.connection_info: Message = {  # what the peer needs
            "number": self._pair.qp_num,
            "gid": self._context.query_gid(port, gid_index).gid,
            "lid": self._state.lid,
            "mtu": self._state.active_mtu,
            "address": self._buffer.buf + BYTES,
            "key": self._buffer.rkey,
            "seed": seed,
        }

    def connect(self, peer: Message, traffic_class: int, service_level: int, pkey_index: int) -> None:
        """Connect with the attributes of ncclIbQpRtr, and the smaller MTU (transport/net_ib/connect.cc, v2.30.7-1)."""
        self._peer = peer
        route = pyverbs("addr.GlobalRoute")(
            dgid=pyverbs("addr.GID")(peer["gid"]),
            sgid_index=self._gid_index,
            hop_limit=255,
            traffic_class=traffic_class,
        )
        is_global = self._state.link_layer == ETHERNET or getattr(self._state, "flags", 0) & GRH_REQUIRED
        wanted = pyverbs("qp.QPAttr")(port_num=self._port, path_mtu=min(self.connection_info["mtu"], peer["mtu"]))
        wanted.ah_attr = pyverbs("addr.AHAttr")(
            dlid=peer["lid"], sl=service_level, is_global=int(bool(is_global)), port_num=self._port, gr=route
        )
        wanted.dest_qp_num, wanted.pkey_index = peer["number"], pkey_index
        wanted.qp_access_flags = LOCAL_AND_REMOTE_WRITE
        wanted.max_dest_rd_atomic = wanted.max_rd_atomic = 1
        wanted.min_rnr_timer, wanted.timeout, wanted.retry_cnt, wanted.rnr_retry = 12, ACK_TIMEOUT, RETRIES, RETRIES
        for tries_left in reversed(range(CONNECT_TRIES)):
            try:
                self._pair.to_rts(wanted)
                return
            except Exception as error:  # a cold ARP cache can time out once on a sound link
                if not tries_left or failure(error).get("errno") != errno.ETIMEDOUT:
                    raise

    def post(self) -> None:
        source = pyverbs("wr.SGE")(self._buffer.buf, BYTES, self._buffer.lkey)
        request = pyverbs("wr.SendWR")(opcode=RDMA_WRITE, num_sge=1, sg=[source])
        request.set_wr_rdma(self._peer["key"], self._peer["address"])
        self._pair.post_send(request)

    def completion(self, deadline: float) -> Message:
        while not (done := self._queue.poll(1)[1]):
            if time.monotonic() > deadline:
                return {"detail": f"no completion in {WRITE_SECONDS} s"}
            time.sleep(0.005)
        status = done[0].status
        return {"detail": f"{STATUSES.get(status, 'completion error')} (status {status})"} if status else {}

    def compare(self) -> Message:
        return difference(self._buffer.read(BYTES, BYTES), pattern(self._peer["seed"]))


class QueuePairs:
    """The steps of the test. Each takes and returns entries by link. A result with a `detail` is a failure."""

    def __init__(self) -> None:
        self._ends: dict[str, QueuePair] = {}

    def ready(self) -> None:
        for name in ("device.Context", "pd.PD", "cq.CQ", "mr.MR", "qp.QP", "addr.GID", "wr.SendWR"):
            pyverbs(name)

    def open(self, jobs: dict[str, Message]) -> Message:
        results = {}
        for name, job in jobs.items():
            try:
                self._ends[name] = QueuePair(**job)
                results[name] = self._ends[name].connection_info
            except Exception as error:
                results[name] = failure(error)
        return results

    def connect(self, jobs: dict[str, Message]) -> Message:
        results: Message = {name: {} for name in jobs}
        for name, job in jobs.items():
            try:
                self._ends[name].connect(**job)
            except Exception as error:
                results[name] = failure(error)
        return results

    def write(self, jobs: dict[str, Message]) -> Message:
        for name in jobs:
            self._ends[name].post()
        deadline = time.monotonic() + WRITE_SECONDS
        return {name: self._ends[name].completion(deadline) for name in jobs}

    def compare(self, jobs: dict[str, Message]) -> Message:
        return {name: self._ends[name].compare() for name in jobs}


def main() -> None:
    workers.serve(QueuePairs())

"""Finds which netdev shares a link with which, and the largest packet that crosses it. That needs no root."""

from __future__ import annotations

import contextlib
import errno
import itertools
import json
import select
import socket
import struct
import threading
import time
from typing import Any

from .wire import Message

ALL_NODES = "ff02::1"
NEIGHBOURS = 4
ROUNDS, ROUND_SECONDS = 3, 0.04
# From <linux/in.h> and <linux/in6.h>. PROBE forbids fragments, and ignores what the kernel believes about the path.
IP_PKTINFO, IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, PMTUDISC_PROBE = 8, 10, 23, 3
SMALLEST = 576  # every IP path carries this
COPIES, RESEND_SECONDS, SEARCH_SECONDS = 3, 0.5, 15
FIRST_WAIT, LATER_WAIT = 2, 8  # the first answer may never come; after it, silence is a busy peer


def header_bytes(family: int) -> int:
    """Return the size of the IP and UDP headers."""
    return 48 if family == socket.AF_INET6 else 28


def nearest(heard: set[tuple[str, str, str]], this_host: str) -> list[tuple[str, str, str]]:
    """Return the beacons to report, each as (netdev, sender, sender's netdev).

    On a large switch these are only from the hosts whose names come just after and before this one's. Over all hosts,
    that still joins everything on the switch.
    """
    kept = set()
    for netdev in {netdev for netdev, _, _ in heard}:
        senders = {sender for arrived_on, sender, _ in heard if arrived_on == netdev}
        ring = sorted(senders, key=lambda sender: (sender < this_host, sender))
        kept |= {(netdev, sender) for sender in ring[:NEIGHBOURS] + ring[-NEIGHBOURS:]}
    return sorted(beacon for beacon in heard if beacon[:2] in kept)


class Station:
    """Notes the beacons of this run's other hosts, and acknowledges their probes. It answers nobody else."""

    def __init__(self, token: str, host: str, port: int) -> None:
        self._token, self._host, self._port = token, host, port
        self._names = dict(socket.if_nameindex())
        self._heard: set[tuple[str, str, str]] = set()
        self._sockets: dict[int, socket.socket] = {}
        self._lock = threading.Lock()
        self.listen_error = ""
        try:
            self._bind(socket.AF_INET6, socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO)
        except OSError as error:
            self.listen_error = f"it cannot listen on UDP port {port} over IPv6: {error.strerror}"
        with contextlib.suppress(OSError):  # its peers then get no answer
            self._bind(socket.AF_INET, socket.IPPROTO_IP, IP_PKTINFO)
        threading.Thread(target=self._serve, daemon=True).start()

    def _bind(self, family: socket.AddressFamily, level: int, arrival_option: int) -> None:
        link = socket.socket(family, socket.SOCK_DGRAM)
        link.setblocking(False)
        link.setsockopt(level, arrival_option, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        if family == socket.AF_INET6:
            link.setsockopt(level, socket.IPV6_MULTICAST_LOOP, 0)
            link.setsockopt(level, socket.IPV6_V6ONLY, 1)
        link.bind(("", self._port))
        self._sockets[family] = link

    def _serve(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # closed
            while links := list(self._sockets.values()):
                select.select(links, [], [], 0.5)
                self._drain()

    def _drain(self) -> None:
        with self._lock:
            for link in self._sockets.values():
                with contextlib.suppress(OSError):
                    for _ in range(100_000):
                        self._take(link, *link.recvmsg(1 << 16, 64))

    def _take(self, link: socket.socket, data: bytes, control: list[Any], _: int, sender: Any) -> None:
        """Note a beacon, or answer an MTU probe, which is the token and then only padding."""
        if not data.startswith(self._token.encode()):
            return
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            level, kind, info = control[0]
            # The arrival interface's index, from in6_pktinfo or in_pktinfo.
            (index,) = struct.unpack_from("i", info, 16 if link.family == socket.AF_INET6 else 0)
            beacon = data[len(self._token) :].rstrip(b"\0")
            if not beacon:
                answer = json.dumps([len(data) + header_bytes(link.family), self._host, self._names[index]])
                link.sendmsg([answer.encode()], [(level, kind, info)], 0, sender)  # out of the port that it came in by
                return
            host, netdev = json.loads(beacon)
            if host != self._host:
                self._heard.add((self._names[index], str(host), str(netdev)))

    def announce(self, netdevs: list[str]) -> None:
        """Send beacons to all nodes on each of these netdevs' links."""
        link = self._sockets.get(socket.AF_INET6)
        for _ in range(ROUNDS):
            for index, name in self._names.items():
                if link and name in netdevs:
                    beacon = self._token + json.dumps([self._host, name])
                    with contextlib.suppress(OSError):  # IPv6 may be off on this netdev
                        link.sendto(beacon.encode(), (ALL_NODES, self._port, 0, index))
            time.sleep(ROUND_SECONDS)

    def heard(self) -> list[tuple[str, str, str]]:
        """Return the beacons that have arrived, each as (netdev, sender, sender's netdev)."""
        self._drain()
        with self._lock:
            return nearest(self._heard, self._host)

    def path_mtu(self, netdev: str, mtu: int, source: str, host: str, address: str) -> Message:
        """Return the largest IP packet, up to `mtu`, that reaches `host` at `address` through `netdev`."""
        try:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with socket.socket(family, socket.SOCK_DGRAM) as link:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, netdev.encode())
                if family == socket.AF_INET6:
                    link.setsockopt(socket.IPPROTO_IPV6, IPV6_MTU_DISCOVER, PMTUDISC_PROBE)
                else:
                    link.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, PMTUDISC_PROBE)
                link.bind((source, 0))
                return self._search(link, host, address, min(mtu, 65535))
        except OSError:
            return {"largest": 0}

    def _search(self, link: socket.socket, host: str, address: str, mtu: int) -> Message:
        """Return the largest size that arrives, and on which netdev, by bisection.

        A small marker follows each large packet. Once the marker is answered, the large one has arrived or is lost.
        """
        arrived: dict[int, str] = {}  # by size: the peer's netdev
        search_deadline = time.monotonic() + SEARCH_SECONDS
        markers = itertools.count(SMALLEST - 1, -1)  # told apart by their sizes

        def send(size: int) -> None:
            packet = self._token.encode().ljust(size - header_bytes(link.family), b"\0")
            try:
                link.sendto(packet, socket.MSG_DONTWAIT, (address, self._port))
            except OSError as error:
                if error.errno not in (errno.EMSGSIZE, errno.ENOBUFS, errno.EAGAIN):
                    raise

        def receive(seconds: float) -> None:
            if select.select([link], [], [], seconds)[0]:
                with contextlib.suppress(ValueError, TypeError):
                    size, name, netdev = json.loads(link.recv(1024))
                    if name == host:
                        arrived[int(size)] = str(netdev)

        def exchange(sizes: list[int], seconds: float) -> None:
            marker = next(markers)
            deadline = min(time.monotonic() + seconds, search_deadline)
            while marker not in arrived:
                if time.monotonic() > deadline:
                    raise TimeoutError
                resend_at = time.monotonic() + RESEND_SECONDS
                for size in [*sizes, marker]:
                    send(size)
                while marker not in arrived and (left := resend_at - time.monotonic()) > 0:
                    receive(left)

        def passes(size: int) -> bool:
            for _ in range(COPIES):
                if size not in arrived:
                    exchange([size], LATER_WAIT)
            return size in arrived

        exchange([], FIRST_WAIT)  # resolves the neighbour
        low, high = max(arrived), mtu + 1  # the one passes, and the other does not
        size = mtu
        while high - low > 1:
            if passes(size):
                low = size
            else:
                high = size
            size = (low + high) // 2
        return {"largest": low, "arrived_on": arrived[low]}

    def close(self) -> None:
        with self._lock:
            while self._sockets:
                self._sockets.popitem()[1].close()

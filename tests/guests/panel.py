"""A patch panel. Every Ethernet frame between the guests passes through here, so cables can change while they run."""

import contextlib
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path

ETHERNET_HEADER = 14


@dataclass
class Cable:
    """Two plugs, or a switch with more. A plug is `guest:netdev`."""

    physical_ports: tuple[str, ...]
    mtu: int = 9000
    multicast: bool = True  # IPv6's
    bytes_per_second: float | None = None

    def passes(self, frame):
        return len(frame) <= self.mtu + ETHERNET_HEADER and (self.multicast or not frame.startswith(b"\x33\x33"))


class Panel:
    def __init__(self, folder: Path, physical_ports):
        self.cables: list[Cable] = []
        self._folder, self._sockets = folder, {}
        for physical_port in physical_ports:
            self._sockets[physical_port] = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            self._sockets[physical_port].bind(self.path(physical_port, "panel"))
            threading.Thread(target=self._relay, args=(physical_port,), daemon=True).start()

    def path(self, physical_port, side):
        return str(self._folder / f"{physical_port}.{side}")

    def _relay(self, physical_port):
        with self._sockets[physical_port] as link:
            while frame := link.recv(1 << 16):
                for cable in self.cables:
                    if physical_port in cable.physical_ports and cable.passes(frame):
                        if cable.bytes_per_second:
                            time.sleep(len(frame) / cable.bytes_per_second)
                        for other in set(cable.physical_ports) - {physical_port}:
                            with contextlib.suppress(OSError):  # that guest is not running
                                link.sendto(frame, self.path(other, "guest"))

    def close(self):
        for link in self._sockets.values():
            link.shutdown(socket.SHUT_RDWR)

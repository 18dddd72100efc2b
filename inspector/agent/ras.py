"""Asks the RAS thread of a running NCCL job for its status, on this host's loopback and nowhere else."""

from __future__ import annotations

import ipaddress
import re
import socket
import time

from .wire import Message

GREETING_SECONDS = 1.5
ATTEMPTS = 3  # a host's ranks share the port, and the kernel may hand the connection to one that is stopped
ANSWER_BYTES = 16 << 20
ADDRESS = re.compile(r"(?:\[([^\]]+)\]|([^:]+)):(\d{1,5})")


def endpoints(address: str) -> list[tuple[str, int]]:
    """Return where NCCL_RAS_ADDR can be reached on the loopback. No name is looked up."""
    match = ADDRESS.fullmatch(address.strip())
    if not match or not 0 < int(match[3]) < 65536:
        return []
    name, port = match[1] or match[2], int(match[3])
    if name.lower() == "localhost":
        return [("127.0.0.1", port), ("::1", port)]
    try:
        ip = ipaddress.ip_address(name)
    except ValueError:
        return []
    if ip.is_unspecified:
        return [("127.0.0.1" if ip.version == 4 else "::1", port)]
    return [(str(ip), port)] if ip.is_loopback else []


def read_status(endpoint: tuple[str, int], deadline: float) -> str:
    def receive(until: float) -> bytes:
        connection.settimeout(max(0.001, min(until, deadline) - time.monotonic()))
        return connection.recv(1 << 16)

    with socket.create_connection(endpoint, GREETING_SECONDS) as connection:
        connection.sendall(b"CLIENT PROTOCOL 2\n")
        if not receive(time.monotonic() + GREETING_SECONDS).startswith(b"SERVER PROTOCOL"):
            raise ValueError("something other than RAS listens there")
        # A version without JSON refuses the first command, and answers the second in text.
        connection.sendall(b"SET FORMAT json\nVERBOSE STATUS\n")
        answer = bytearray()
        while chunk := receive(deadline):
            answer += chunk
            if len(answer) > ANSWER_BYTES or time.monotonic() > deadline:
                raise ValueError("its answer does not end")
        return answer.decode(errors="replace")


def query(address: str, timeout: float) -> Message:
    """Return the `answer`, or the `problem` that kept it back."""
    deadline, places = time.monotonic() + timeout, endpoints(address)
    if not places:
        return {"problem": f"NCCL_RAS_ADDR={address} is not a port on the loopback, so it was not asked"}
    problem = (
        f"nothing listens on {address}: no job with NCCL 2.24 or later runs here, or its RAS is off or elsewhere; "
        "give the job's logs or dumps instead, or its NCCL_RAS_ADDR with --env"
    )
    for endpoint in places:
        for _ in range(ATTEMPTS):
            try:
                return {"answer": read_status(endpoint, deadline)}
            except socket.timeout:
                problem = f"{address} accepts a connection and gives no answer, as a stopped process does"
                if time.monotonic() >= deadline:
                    return {"problem": problem}
            except ValueError as error:
                return {"problem": f"{address}: {error}"}
            except OSError:
                break
    return {"problem": problem}

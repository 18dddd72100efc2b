"""The byte stream under a paramiko connection: TCP, a ProxyCommand or a jump host's channel."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Callable
from concurrent.futures import wait

from paramiko import Channel, ChannelException, SSHException, Transport

from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.process import GRACE, background, stop
from inspector.collect.transports.ssh import failures
from inspector.collect.transports.ssh.options import Options

_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


def direct(options: Options, deadline: Deadline) -> socket.socket:
    where = f"{options.hostname} port {options.port}"
    family = _FAMILIES.get(options.get("addressfamily"), socket.AF_UNSPEC)
    try:
        addresses = deadline.run(
            lambda: socket.getaddrinfo(options.hostname, options.port, family, socket.SOCK_STREAM),
            failures.slow_lookup(where),
        )
    except (OSError, UnicodeError) as error:
        raise failures.unknown_name(f"{options.hostname}: {error}") from None
    failure = failures.no_answer(where)
    for index, (family, kind, _, _, address) in enumerate(addresses):
        try:
            with contextlib.ExitStack() as unless_connected:
                peer = unless_connected.enter_context(socket.socket(family, kind))
                # A dead address must leave time for the next.
                peer.settimeout(max(deadline.left() / (len(addresses) - index), 0.01))
                deadline.run(lambda: peer.connect(address), failures.no_answer(where))  # noqa: B023
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                unless_connected.pop_all()
                return peer
        except TimeoutError:
            failure = failures.no_answer(where)
        except OSError as error:
            failure = failures.network(f"{where}: {error.strerror}") or failures.unexpected(error)
    raise failure


def through_jump(jump: Transport, options: Options, deadline: Deadline) -> Channel:
    where = f"{options.hostname} port {options.port}"
    try:
        return deadline.run(
            lambda: jump.open_channel("direct-tcpip", (options.hostname, options.port), ("127.0.0.1", 0)),
            failures.beyond_jump(f"{where}: no answer"),
        )
    except (SSHException, EOFError, OSError) as error:
        raise failures.beyond_jump(f"{where}: {error.text if isinstance(error, ChannelException) else error}") from None


def through_command(
    options: Options, environment: dict[str, str], cleanup: contextlib.ExitStack
) -> tuple[socket.socket, Callable[[], str]]:
    """Start the ProxyCommand, and return its socket and a function that returns its errors.

    paramiko's own ProxyCommand uses no shell, and misses the end of the output.
    """
    ours, theirs = socket.socketpair()
    argv = [os.environ.get("SHELL") or "/bin/sh", "-c", "exec " + options.expand(options.get("proxycommand"))]
    with theirs:
        end = theirs.fileno()
        process = subprocess.Popen(
            argv, stdin=end, stdout=end, stderr=subprocess.PIPE, env=environment, start_new_session=True
        )
    cleanup.callback(stop, process)
    cleanup.callback(ours.close)

    def drain() -> str:
        assert process.stderr
        tail = b""
        with process.stderr:
            while chunk := os.read(process.stderr.fileno(), 4096):
                tail = (tail + chunk)[-4096:]
        return tail.decode(errors="replace").strip()

    errors = background(drain)
    return ours, lambda: errors.result() if wait([errors], GRACE).done else ""

"""Runs a command through paramiko, over jump connections that all hosts share."""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, field

from paramiko import Channel, Message, SSHException, Transport
from paramiko.common import cMSG_CHANNEL_REQUEST
from paramiko.ssh_exception import IncompatiblePeer

from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.process import GRACE, PipeStream, background
from inspector.collect.transports.ssh import dial, failures, retry
from inspector.collect.transports.ssh.askpass import askpass
from inspector.collect.transports.ssh.auth import authenticate
from inspector.collect.transports.ssh.identities import KeyFiles
from inspector.collect.transports.ssh.known_hosts import KnownHosts
from inspector.collect.transports.ssh.options import Options
from inspector.collect.transports.ssh.prompts import Login, Prompts
from inspector.collect.transports.stream import Unreachable

# paramiko logs a traceback for each failed connection, which Python prints where no handler takes it.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

_OPENSSH_ONLY = (
    "BindAddress",
    "BindInterface",
    "GSSAPIKeyExchange",
    "KnownHostsCommand",
    "NoHostAuthenticationForLocalhost",
    "PKCS11Provider",
    "ProxyUseFdpass",
    "RevokedHostKeys",
    "VerifyHostKeyDNS",
)
_ALGORITHMS = {"ciphers": "ciphers", "digests": "macs", "kex": "kexalgorithms", "key_types": "hostkeyalgorithms"}
_KEEPALIVE = 15
_NEVER = 86400  # for paramiko's own timeouts, which would count the time that the user takes


@dataclass
class _Connection:
    transport: Transport
    cleanup: contextlib.ExitStack

    def close(self) -> None:
        _release(self.cleanup)


@dataclass
class _Jump:
    lock: threading.Lock = field(default_factory=threading.Lock)
    outcome: _Connection | Unreachable | None = None


class Client:
    def __init__(self, prompts: Prompts) -> None:
        self._prompts = prompts
        self._files = KeyFiles()
        self._jumps: dict[object, _Jump] = {}

    def open(self, route: list[Options], command: str, deadline: Deadline, fallback: bool) -> PipeStream:
        for option in _OPENSSH_ONLY:
            if any(hop.on(option.lower()) for hop in route):
                raise failures.NeedsOpenSsh(f"the option {option}")
        via = None
        for count in range(1, len(route)):
            via = self._jump(route[:count], via, deadline, fallback)
        connection = self._connect(route[-1], via, deadline, fallback)
        try:
            channel = deadline.run(lambda: _execute(connection.transport, route[-1], command), failures.stalled())
        except BaseException:
            connection.close()
            raise

        def finish() -> None:
            channel.shutdown_write()
            if not channel.status_event.wait(GRACE):
                _terminate(channel)

        def release() -> None:
            wait([background(finish)], 1.5 * GRACE)
            connection.close()

        return PipeStream(channel.sendall, channel.recv, channel.recv_stderr, release)

    def close(self) -> None:
        for jump in reversed(list(self._jumps.values())):
            if isinstance(jump.outcome, _Connection):
                jump.outcome.close()

    def _jump(self, hops: list[Options], via: Transport | None, deadline: Deadline, fallback: bool) -> Transport:
        """Return the connection to the last of these jump hosts. The first host that needs it makes it."""
        jump = self._jumps.setdefault((fallback, *((hop.alias, hop.flags) for hop in hops)), _Jump())
        deadline.acquire(jump.lock)
        try:
            if isinstance(jump.outcome, _Connection) and not jump.outcome.transport.is_active():
                jump.outcome.close()
                jump.outcome = None
            if jump.outcome is None:
                jump.outcome = self._connect(hops[-1], via, deadline, fallback)
        except Unreachable as error:
            jump.outcome = error
        finally:
            jump.lock.release()
        if isinstance(jump.outcome, Unreachable):
            raise failures.at_jump(hops[-1].name, jump.outcome)
        return jump.outcome.transport

    def _connect(self, options: Options, via: Transport | None, deadline: Deadline, fallback: bool) -> _Connection:
        def log_in(transport: Transport, known: KnownHosts, login: Login) -> None:
            assert transport.host_key  # get_remote_server_key() would fail once the server has hung up
            key = transport.host_key
            known.verify(key.get_name(), key.asbytes(), login, self._prompts.accept_new_host_keys)
            authenticate(transport, options, login, self._files, fallback)

        def attempt() -> _Connection:
            cleanup = contextlib.ExitStack()
            try:
                with Login(self._prompts, deadline, batch=options.on("batchmode")) as login:
                    known = KnownHosts(options)
                    transport = _handshake(options, via, known, login, deadline, cleanup)
                    deadline.run(lambda: log_in(transport, known, login), failures.stalled())
            except BaseException:
                _release(cleanup)
                raise
            transport.set_keepalive(_KEEPALIVE)
            return _Connection(transport, cleanup)

        return retry.while_dropped(attempt, deadline)


def _terminate(channel: Channel) -> None:
    """Have sshd send SIGTERM to the command's process group (RFC 4254, 6.9; OpenSSH 7.9 and later).

    Nothing else reaches a shell start-up file that blocks: with no terminal, a closed connection sends no SIGHUP.
    """
    request = Message()
    request.add_byte(cMSG_CHANNEL_REQUEST)
    request.add_int(channel.remote_chanid)
    request.add_string("signal")
    request.add_boolean(False)  # no reply is wanted
    request.add_string("TERM")
    channel.get_transport()._send_user_message(request)  # type: ignore[attr-defined]
    channel.status_event.wait(GRACE / 2)


def _release(cleanup: contextlib.ExitStack) -> None:
    # Closing a jump host's channel writes to it, which blocks if it has stalled.
    wait([background(cleanup.close)], 2 * GRACE)


def _handshake(
    options: Options,
    via: Transport | None,
    known: KnownHosts,
    login: Login,
    deadline: Deadline,
    cleanup: contextlib.ExitStack,
) -> Transport:
    """Return a connection that has exchanged keys, and has neither checked the host's nor logged in."""
    where = f"{options.hostname} port {options.port}"
    proxy_errors: Callable[[], str] = str  # with no ProxyCommand, there are none
    with contextlib.ExitStack() as questions:
        if via:
            transport = Transport(dial.through_jump(via, options, deadline))
        elif options.get("proxycommand"):
            peer, proxy_errors = dial.through_command(options, questions.enter_context(askpass(login)), cleanup)
            transport = Transport(peer)
        else:
            transport = Transport(dial.direct(options, deadline))
        cleanup.callback(transport.sock.close)
        cleanup.callback(transport.close)
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = _NEVER
        _choose_algorithms(transport, options, known)
        try:
            deadline.run(transport.start_client, failures.silent(where))
        except IncompatiblePeer as error:
            raise failures.NeedsOpenSsh("the server's choice of algorithms", str(error)) from None
        except (SSHException, EOFError, OSError) as error:
            if login.failure:
                raise login.failure from None
            if (errors := proxy_errors()) and "exchange_identification" not in errors:
                raise failures.from_ssh(errors, options.name) or failures.proxy_failed(errors) from None
            if isinstance(error.__context__, TimeoutError):  # a greeting of another protocol, then nothing
                raise failures.silent(where) from None
            if isinstance(error, SSHException) and not any(word in str(error) for word in ("banner", "Negotiation")):
                raise failures.NeedsOpenSsh("the server's key exchange", str(error)) from None
            raise failures.Dropped(f"{where}: {error}") from None
    return transport


def _choose_algorithms(transport: Transport, options: Options, known: KnownHosts) -> None:
    """Keep to the algorithms that the user's configuration allows, with the known host key's type first."""
    security = transport.get_security_options()
    for attribute, option in _ALGORITHMS.items():
        listed = options.get(option).replace("curve25519-sha256", "curve25519-sha256@libssh.org,", 1).split(",")
        # Only `ssh -G` turns "+name" and "-name" into a whole list.
        if listed[0][:1].isalnum():
            setattr(security, attribute, [name for name in getattr(security, attribute) if name in listed])
    kinds = known.kinds()
    if kinds and not kinds & set(security.key_types):
        raise failures.NeedsOpenSsh("the type of the known host key")
    security.key_types = sorted(security.key_types, key=lambda kind: kind not in kinds)


def _execute(transport: Transport, options: Options, command: str) -> Channel:
    try:
        channel = transport.open_session()
        for name, value in options.environment().items():
            channel.set_environment_variable(name, value)
        channel.exec_command(command)
    except (SSHException, EOFError, OSError) as error:
        raise failures.no_command(str(error)) from None
    return channel

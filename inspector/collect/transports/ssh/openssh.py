"""Runs a command through the system's ssh."""

import re
import shlex

from inspector.collect.transports.deadline import TICK, Deadline
from inspector.collect.transports.process import ProcessStream
from inspector.collect.transports.ssh import failures, retry
from inspector.collect.transports.ssh.askpass import askpass
from inspector.collect.transports.ssh.options import Options
from inspector.collect.transports.ssh.prompts import Login, Prompts
from inspector.collect.transports.stream import Unreachable

# ssh has no sign of success that also works over a shared connection, so the host prints one.
_MARK = "nccl-inspect-connected"
_MAX_NOISE = 1 << 20
_OVERRIDES = (
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "Tunnel=no",
    "PermitLocalCommand=no",
    "ControlMaster=no",  # uses a master that exists, and leaves none behind
    "LogLevel=INFO",
    "ServerAliveInterval=15",
)
# Older releases reject these, and then `ssh -G` does not print them.
_NEWER_OVERRIDES = {"sessiontype": "default", "stdinnull": "no", "forkafterauthentication": "no"}
_DROPPED = re.compile("Connection (closed|reset)|Broken pipe")


def open_stream(route: list[Options], command: str, prompts: Prompts, deadline: Deadline) -> ProcessStream:
    def attempt() -> ProcessStream:
        argv = [*_arguments(route, prompts.accept_new_host_keys, deadline.left()), "--", route[-1].alias]
        with Login(prompts, deadline, batch=False) as login, askpass(login) as environment:
            stream = ProcessStream([*argv, f"echo {_MARK}; {command}"], environment)
            try:
                _await_login(stream, route, login, deadline)
            except BaseException:
                stream.process.terminate()
                stream.close()
                raise
            return stream

    return retry.while_dropped(attempt, deadline)


def _arguments(route: list[Options], accept_new: bool, seconds: float) -> list[str]:
    """Return the ssh command for the last host of a route, without the host's name."""
    *jumps, hop = route
    options = [*_OVERRIDES, *(f"{key}={value}" for key, value in _NEWER_OVERRIDES.items() if key in hop.values)]
    if accept_new or hop.accepts_new_keys:
        options.append("StrictHostKeyChecking=accept-new")  # "no" would let a changed key pass
    if hop.shared_connection:
        # In newer releases the socket's name can depend on ProxyJump, which is replaced below.
        options.append(f'ControlPath="{hop.path(hop.get("controlpath")).replace("%", "%%")}"')
    if jumps:
        # ProxyJump would hand none of these options to the jump host's ssh.
        inner = [*_arguments(jumps, accept_new, seconds), "-W", f"[{hop.hostname}]:{hop.port}", "--", jumps[-1].alias]
        options.append("ProxyCommand=" + shlex.join(inner).replace("%", "%%"))
    elif not hop.get("proxycommand"):
        # Just inside the deadline, so that ssh says how far it got. Behind a proxy it would count the user's time.
        options += ["ProxyJump=none", f"ConnectTimeout={max(1, int(seconds - 0.3))}"]
    argv = ["ssh", "-T", *hop.flags]
    for option in options:
        argv += ["-o", option]
    return argv


def _await_login(stream: ProcessStream, route: list[Options], login: Login, deadline: Deadline) -> None:
    """Wait for the host to print the mark, or raise Unreachable. Other output is left in the stream."""
    mark, output = f"{_MARK}\n".encode(), b""
    while mark not in output and len(output) < _MAX_NOISE:
        chunk = stream.receive(TICK)
        if chunk == b"":
            stream.close()
            # Any other status is that of a login shell or a forced command, whose output says why.
            if login.failure or not 0 <= stream.process.returncode < 255:
                raise _diagnose(stream.errors(), route, login)
            break
        if chunk is None and deadline.left() <= 0:
            raise failures.stalled(stream.errors().strip())
        output += chunk or b""
    stream.unread(output.replace(mark, b"", 1))


def _diagnose(errors: str, route: list[Options], login: Login) -> Unreachable:
    """Return why ssh ended before the login, and at which host of the route."""
    *jumps, hop = route
    detail = errors.strip()[-1000:]
    failure = login.failure or failures.from_ssh(errors, hop.name)
    if not login.failure and (denied := re.search(r"\S+ Permission denied \((.*)\)", errors)):
        unasked = hop.on("batchmode") and re.search("password|keyboard-interactive", denied[1])
        failure = failures.password_needed(denied[0]) if unasked else login.refusal(detail, password_offered=False)
    # ssh says this when its proxy ends before the host's greeting.
    proxy_ended = re.search("exchange_identification|UNKNOWN port 65535", errors)
    if failure is None:
        if hop.get("proxycommand") and not all(_DROPPED.search(line) for line in errors.splitlines()):
            return failures.proxy_failed(detail)
        return failures.Dropped(detail) if _DROPPED.search(errors) else failures.unexpected(OSError(detail))
    if jumps and proxy_ended and "jump host" not in failure.cause:
        culprit = next((jump for jump in jumps if jump.hostname in failure.detail), jumps[0])
        return failures.at_jump(culprit.name, failure)
    return failure

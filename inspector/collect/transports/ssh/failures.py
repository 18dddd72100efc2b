"""Why a host cannot be reached, in the same words for both clients."""

import re
import shlex

from inspector.collect.transports.stream import Unreachable

_TRY = "Run `ssh -v HOST` to see where it stops."


class Dropped(Unreachable):
    """The server hung up before the login, which is worth another try."""

    def __init__(self, detail: str) -> None:
        fix = "Check that the port is sshd's, and look in its log on HOST for MaxStartups or a ban on this machine."
        super().__init__("the server closed the connection before the login", fix, detail)


class NeedsOpenSsh(Unreachable):
    """The connection needs something that paramiko lacks. With `client: auto`, the system's ssh takes over."""

    def __init__(self, feature: str, detail: str = "") -> None:
        fix = "Install the OpenSSH client on this machine, and set `ssh: {client: auto}`, which is the default."
        super().__init__(f"{feature} needs the system's ssh", fix, detail)


def unexpected(error: Exception) -> Unreachable:
    fix = "If `ssh HOST` works, set `ssh: {client: openssh}`; if not, `ssh -v HOST` shows where it stops."
    return Unreachable("the connection failed", fix, f"{type(error).__name__}: {error}")


def bad_config(detail: str) -> Unreachable:
    fix = "Correct the file or setting that the evidence names; `ssh -G HOST` checks the result."
    return Unreachable("the SSH configuration cannot be used", fix, detail)


def unknown_name(detail: str) -> Unreachable:
    fix = "Check the spelling of HOST, give its address, or add it to the SSH configuration."
    return Unreachable("the name is unknown", fix, detail)


def no_answer(detail: str = "") -> Unreachable:
    fix = "Check that HOST is on, that its address is right, and that no firewall drops SSH."
    return Unreachable("the connection timed out", fix, detail)


def silent(detail: str = "") -> Unreachable:
    fix = "Check that the port is sshd's, and that HOST is not frozen or out of memory."
    return Unreachable("the server accepted the connection but did not answer", fix, detail)


def stalled(detail: str = "") -> Unreachable:
    fix = f"Check the load, home directory and login scripts of HOST, and the SSH agent here. {_TRY}"
    return Unreachable("the login did not finish in time", fix, detail)


def slow_lookup(detail: str) -> Unreachable:
    return Unreachable("looking up the name timed out", "Check this machine's DNS, or give HOST's address.", detail)


def no_command(detail: str) -> Unreachable:
    fix = "Check that `ssh HOST true` works, and MaxSessions in HOST's sshd_config."
    return Unreachable("the server refused to run a command", fix, detail)


def key_refused(detail: str) -> Unreachable:
    fix = "Run `ssh-copy-id HOST`, or set ssh.user and ssh.key to an account and a key that HOST accepts."
    return Unreachable("the server accepted none of the SSH keys", fix, detail)


def too_many_keys(detail: str) -> Unreachable:
    fix = "Name HOST's key with IdentityFile, and set `IdentitiesOnly yes`, in the SSH configuration."
    return Unreachable("the server gave up after too many failed logins", fix, detail)


def password_needed(detail: str) -> Unreachable:
    fix = "Run this in a terminal, with BatchMode off, or install a key with `ssh-copy-id HOST`."
    return Unreachable("no key was accepted, and a password cannot be asked for without a terminal", fix, detail)


def password_refused(detail: str) -> Unreachable:
    fix = "Check ssh.user and the password, or install a key with `ssh-copy-id HOST`."
    return Unreachable("the password was refused or not given", fix, detail)


def key_locked(detail: str) -> Unreachable:
    fix = "Load the key with `ssh-add`, or run this in a terminal and give the passphrase."
    return Unreachable("the SSH key needs its passphrase", fix, detail)


def unknown_host_key(detail: str) -> Unreachable:
    fix = "Check the fingerprint, then run again with --accept-new-host-keys, or connect once with `ssh HOST`."
    return Unreachable("the host key is not known", fix, detail)


def changed_host_key(entry: str, file: str, name: str, detail: str) -> Unreachable:
    """`entry` is what known_hosts calls the host. HOST stands for it only where it is the host's own name."""
    general = re.sub(rf"^(\[?){re.escape(name)}(?=$|\]:)", r"\1HOST", entry)
    remove = shlex.join(["ssh-keygen", "-f", file, "-R", general])
    fix = f"If HOST was reinstalled, run `{remove}`. If not, someone may be intercepting the connection."
    return Unreachable("the host key has changed", fix, detail)


def revoked_host_key(detail: str) -> Unreachable:
    fix = "Have new host keys made on HOST, then forget the old ones with `ssh-keygen -R HOST`."
    return Unreachable("the host key is revoked", fix, detail)


def proxy_failed(detail: str) -> Unreachable:
    return Unreachable("the ProxyCommand failed", f"Check ProxyCommand in the SSH configuration. {_TRY}", detail)


def at_jump(name: str, error: Unreachable) -> Unreachable:
    """Return the error as one of the jump host `name`."""
    if isinstance(error, NeedsOpenSsh):
        return error
    return Unreachable(f"jump host {name}: {error.cause}", error.fix.replace("HOST", name), error.detail)


def beyond_jump(detail: str) -> Unreachable:
    if "prohibited" in detail.lower():
        fix = "Allow it with AllowTcpForwarding and PermitOpen in the jump host's sshd_config."
        return Unreachable("the jump host does not forward connections", fix, detail)
    fix = "Check that HOST is on, and that the jump host can resolve its name and reach its SSH port."
    return Unreachable("the jump host cannot reach the host", fix, detail)


def network(text: str) -> Unreachable | None:
    """Return the fault that one of the C library's messages names, or None. Both clients pass them on."""
    if "Could not resolve host" in text:
        return unknown_name(text)
    if "Connection refused" in text:
        fix = "Start sshd on HOST (`sudo systemctl start ssh`), or set ssh.port to its port."
        return Unreachable("the connection was refused", fix, text)
    if re.search("No route to host|Network is unreachable|Host is down", text):
        fix = "Check that HOST is on, and that this machine is on its network or VPN."
        return Unreachable("there is no route to the host", fix, text)
    return no_answer(text) if re.search("(Connection|Operation) timed out", text) else None


def from_ssh(errors: str, name: str) -> Unreachable | None:
    """Return the fault that the standard error of a failed ssh shows, or None."""
    lines = [line.strip() for line in errors.splitlines() if line.strip() and not line.startswith("@")]
    detail = "\n".join(lines[-6:])
    if re.search("REVOKED HOST KEY|revoked by file", errors):
        return revoked_host_key(detail)
    if entry := re.search(r"Host key for (\S+) has changed", errors):
        file = re.search(r"Offending \S+ key in (.*):\d+", errors)
        fingerprint = re.search(r"(SHA256|MD5):[\w+/:]+", errors)
        detail = f"{entry[1]} now offers {fingerprint[0] if fingerprint else 'another key'}"
        return changed_host_key(entry[1], file[1] if file else "~/.ssh/known_hosts", name, detail)
    if "Host key verification failed" in errors:
        return unknown_host_key(detail)
    if "Too many authentication failures" in errors:
        return too_many_keys(detail)
    if re.search(r"Permission denied \(", errors):
        return key_refused(detail)
    if re.search("stdio forwarding failed|Stdio forwarding request failed", errors, re.I):
        return beyond_jump(detail)
    if re.search("exec request failed|channel 0: open failed", errors):
        return no_command(detail)
    if "timed out during banner exchange" in errors:
        return silent(detail)
    if "Unable to negotiate" in errors:
        fix = "Upgrade sshd on HOST, or allow one of the algorithms that it offers in the SSH configuration."
        return Unreachable("the client and the server share no algorithm", fix, detail)
    return network(detail)

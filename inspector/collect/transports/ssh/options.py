"""What the user's SSH configuration says about a host and the jump hosts before it."""

import contextlib
import fnmatch
import getpass
import glob
import hashlib
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from inspector.collect.transports.deadline import Deadline
from inspector.collect.transports.ssh import failures
from inspector.inputs.inventory import Host, Ssh
from inspector.inputs.names import parse_target

_MAX_DEPTH = 8


@dataclass(frozen=True)
class Options:
    name: str  # what reports call it
    alias: str  # what ssh is given
    flags: tuple[str, ...]  # with which ssh arrives at the same values
    values: dict[str, list[str]]  # as `ssh -G` prints them

    def get(self, key: str, default: str = "") -> str:
        value = self.values.get(key, [default])[0]
        return "" if value == "none" else value

    def on(self, key: str, default: str = "no") -> bool:
        return self.get(key, default).lower() not in ("", "no", "false", "off")

    @property
    def hostname(self) -> str:
        return self.get("hostname", self.alias)

    @property
    def port(self) -> int:
        return int(self.get("port", "22"))

    @property
    def user(self) -> str:
        return self.get("user") or getpass.getuser()

    @property
    def shared_connection(self) -> bool:
        return bool(self.get("controlpath")) and os.path.exists(self.path(self.get("controlpath")))

    @property
    def accepts_new_keys(self) -> bool:
        return self.get("stricthostkeychecking") == "accept-new" or not self.on("stricthostkeychecking", "ask")

    def expand(self, text: str) -> str:
        """Return the text with the %-tokens of ssh_config(5) filled in."""
        local = socket.gethostname()
        tokens = {"%": "%", "h": self.hostname, "p": str(self.port), "r": self.user, "n": self.alias}
        tokens |= {"k": self.get("hostkeyalias") or self.alias, "l": local, "L": local.partition(".")[0]}
        tokens |= {"d": _home(), "i": str(os.getuid()), "u": getpass.getuser()}
        tokens["C"] = hashlib.sha1("".join(tokens[letter] for letter in "lhpr").encode()).hexdigest()
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def path(self, text: str) -> str:
        return os.path.expanduser(os.path.expandvars(self.expand(re.sub("^~(?=/)", "%d", text))))

    def paths(self, key: str) -> list[str]:
        return [self.path(text) for text in self.values.get(key, []) if text != "none"]

    def known_hosts(self, key: str) -> list[str]:
        # `ssh -G` joins these with spaces and quotes nothing.
        return [self.path(text) for text in re.split(r" +(?=[/~%])", self.get(key)) if text]

    def environment(self) -> dict[str, str]:
        """Return the variables that SendEnv and SetEnv give the command."""
        variables = {}
        for pattern in " ".join(self.values.get("sendenv", [])).split():
            for name in fnmatch.filter(os.environ, pattern):
                variables[name] = os.environ[name]
        for assignment in self.values.get("setenv", []):
            name, _, value = assignment.partition("=")
            variables[name] = value
        return variables


class Resolver:
    def __init__(self) -> None:
        self._jumps: dict[tuple[str, Ssh], Options] = {}
        self._lock = threading.Lock()

    def route(self, host: Host, deadline: Deadline) -> list[Options]:
        """Return the jump hosts in the order of connection, then the host."""
        for label, path in (("ssh.key", host.ssh.key), ("ssh.config", host.ssh.config)):
            if path and not os.path.exists(path):
                raise failures.bad_config(f"{label}: {path} does not exist")
        route = [_resolve(host.name, host.address, host.ssh, deadline)]
        while chain := route[0].get("proxyjump"):
            if len(route) > _MAX_DEPTH:
                raise failures.bad_config("ProxyJump leads in a circle: give the jump host `ProxyJump none`")
            before, _, last = route[0].expand(chain).rpartition(",")
            try:
                target = parse_target(last)
            except ValueError as error:
                raise failures.bad_config(f"ProxyJump: {error}") from None
            ssh = Ssh(user=target.user, port=target.port, config=host.ssh.config, jump=before or None)
            with self._lock:
                if (target.address, ssh) not in self._jumps:
                    self._jumps[target.address, ssh] = _resolve(target.address, target.address, ssh, deadline)
            route.insert(0, _with_key(self._jumps[target.address, ssh], host.ssh.key))
        return route


def _with_key(jump: Options, key: str | None) -> Options:
    """Return a jump host's options with ssh.key after its own keys, which a lone `-i` would hide."""
    if key is None:
        return jump
    files = [*filter(os.path.exists, jump.paths("identityfile")), key]
    flags = tuple(word for file in files for word in ("-i", file))
    return replace(jump, flags=jump.flags + flags, values=jump.values | {"identityfile": files})


def _home() -> str:
    # ssh ignores $HOME.
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return os.path.expanduser("~")


def _resolve(name: str, alias: str, ssh: Ssh, deadline: Deadline) -> Options:
    """Return a host's options, as `ssh -G` gives them where ssh is installed."""
    given = {"-F": ssh.config, "-l": ssh.user, "-p": ssh.port, "-i": ssh.key}
    flags = tuple(word for flag, value in given.items() if value for word in (flag, str(value)))
    if not shutil.which("ssh"):
        return Options(name, alias, flags, _without_openssh(alias, ssh))
    argv = ["ssh", "-G", "-T", *flags]
    if ssh.jump:
        argv += ["-o", f"ProxyJump={ssh.jump}"]
    argv += ["--", alias]
    try:
        done = subprocess.run(
            argv, input="", capture_output=True, errors="replace", timeout=deadline.left(), start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise failures.bad_config("`ssh -G` did not finish: check `Match exec` and CanonicalizeHostname") from None
    if done.returncode:
        raise failures.network(done.stderr.strip()) or failures.bad_config(done.stderr.strip())
    values: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        values.setdefault(key, []).append(value)
    return Options(name, alias, flags, values)


def _without_openssh(alias: str, ssh: Ssh) -> dict[str, list[str]]:
    """Return what `ssh -G` would print, from paramiko's parser."""
    import paramiko

    given = {"User": ssh.user, "Port": ssh.port, "IdentityFile": ssh.key, "ProxyJump": ssh.jump}
    lines = [f"{key} {value}" for key, value in given.items() if value]
    files = [ssh.config] if ssh.config else filter(os.path.exists, [f"{_home()}/.ssh/config", "/etc/ssh/ssh_config"])
    try:
        for file in files:
            lines += _config_lines(Path(file), "Host *", 0)
        found = paramiko.SSHConfig.from_text("\n".join(lines)).lookup(alias)
        values = {key: value if isinstance(value, list) else [value or "none"] for key, value in found.items()}
        values["setenv"] = shlex.split(found.get("setenv", ""))
        int(found.get("port", "22"))
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise failures.bad_config(str(error)) from None
    return {
        "identityfile": [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")],
        "userknownhostsfile": ["~/.ssh/known_hosts ~/.ssh/known_hosts2"],
        "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    } | values


def _config_lines(path: Path, section: str, depth: int) -> list[str]:
    """Return a file's lines in a form that paramiko's parser reads as ssh would.

    By itself it skips Include, keeps trailing comments, and lets Match criteria that it lacks match.
    """
    if depth > _MAX_DEPTH:
        raise ValueError(f"{path}: Include leads in a circle")
    lines = [section]
    for written in path.read_text(errors="replace").splitlines():
        line = re.sub(r"\s+#.*", "", written).strip()
        if re.match(r"(?i)match\s.*\b(tagged|localnetwork|sessiontype|command|version)\s", line):
            line = "Host !*"
        if re.match(r"(?i)(host|match)[\s=]", line):
            section = line
        if include := re.match(r"(?i)include[\s=]+(.*)", line):
            for pattern in shlex.split(include[1]):
                for file in sorted(glob.glob(os.path.join(_home(), ".ssh", os.path.expanduser(pattern)))):
                    lines += _config_lines(Path(file), section, depth + 1)
            line = section
        lines.append(line)
    return lines

"""Checks a host key as ssh does. paramiko's reader knows neither patterns nor markers."""

import base64
import contextlib
import fnmatch
import hashlib
import hmac
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from inspector.collect.transports.ssh import failures
from inspector.collect.transports.ssh.options import Options
from inspector.collect.transports.ssh.prompts import Login

_WRITING = threading.Lock()


class _Line(NamedTuple):
    marker: str
    kind: str
    key: bytes
    file: str
    number: int


class KnownHosts:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._user_files = options.known_hosts("userknownhostsfile")
        self._files = self._user_files + options.known_hosts("globalknownhostsfile")
        alias = options.get("hostkeyalias")
        self._bare = (alias or options.hostname).lower()
        self._entry = self._bare if alias or options.port == 22 else f"[{self._bare}]:{options.port}"
        self._lines = list(self._find(self._entry))

    def kinds(self) -> set[str]:
        """Return the algorithms to ask for first, since a key of another type would look like a changed one."""
        kinds = {line.kind for line in self._lines if not line.marker}
        if "ssh-rsa" in kinds:
            kinds |= {"rsa-sha2-512", "rsa-sha2-256"}
        return kinds

    def verify(self, kind: str, key: bytes, login: Login, accept_new: bool) -> None:
        """Raise Unreachable unless the key is known or is accepted, and record it if it is new."""
        fingerprint = "SHA256:" + _encode(hashlib.sha256(key).digest()).rstrip("=")
        offer = f"{self._entry} offers {fingerprint}"
        known = [line for line in self._lines if not line.marker]
        # ssh also takes a key that is recorded without the port.
        lines = self._lines if known else self._lines + list(self._find(self._bare))
        for line in lines:
            if line.marker == "@revoked" and line.key == key:
                raise failures.revoked_host_key(f"{offer}, which {line.file}:{line.number} revokes")
        if any(not line.marker and line.key == key for line in lines):
            return
        if any(line.marker == "@cert-authority" for line in lines):
            raise failures.NeedsOpenSsh("a host certificate")
        if known:
            detail = f"{offer}, but {known[0].file}:{known[0].number} has another key"
            raise failures.changed_host_key(self._entry, known[0].file, self._options.name, detail)
        if not (accept_new or self._options.accepts_new_keys):
            if self._options.get("stricthostkeychecking", "ask") != "ask":
                raise failures.unknown_host_key(f"{offer}, and StrictHostKeyChecking is on")
            login.trust(self._entry, fingerprint)
        # As with ssh, a full or read-only home does not stop the connection.
        with _WRITING, contextlib.suppress(OSError):
            if self._user_files and not any(line.key == key for line in self._find(self._entry)):
                self._append(Path(self._user_files[0]), kind, key)

    def _append(self, path: Path, kind: str, key: bytes) -> None:
        name = _hashed(self._entry, os.urandom(20)) if self._options.on("hashknownhosts") else self._entry
        path.parent.mkdir(mode=0o700, exist_ok=True)
        unfinished = path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("a") as file:
            if unfinished:
                file.write("\n")
            file.write(f"{name} {kind} {_encode(key)}\n")

    def _find(self, name: str) -> Iterator[_Line]:
        for file in self._files:
            try:
                text = Path(file).read_text(errors="replace")
            except OSError:
                continue
            for number, line in enumerate(text.split("\n"), 1):
                words = line.split()
                marker = words.pop(0) if words and words[0].startswith("@") else ""
                with contextlib.suppress(ValueError):  # ssh skips damaged lines too
                    if len(words) >= 3 and not words[0].startswith("#") and _matches(words[0], name):
                        yield _Line(marker, words[1], base64.b64decode(words[2]), file, number)


def _matches(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        return patterns == _hashed(name, base64.b64decode(patterns.split("|")[2]))
    matched = False
    for written in patterns.lower().split(","):
        pattern = written.removeprefix("!")
        has_wildcard = "*" in pattern or "?" in pattern
        # To ssh, a bracket is part of the name, as in [host]:2222.
        if pattern == name or (has_wildcard and fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))):
            if written.startswith("!"):
                return False
            matched = True
    return matched


def _hashed(name: str, salt: bytes) -> str:
    return f"|1|{_encode(salt)}|{_encode(hmac.digest(salt, name.encode(), 'sha1'))}"


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()

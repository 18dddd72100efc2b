"""The user's keys, from the agent and from files, with their certificates."""

import base64
import contextlib
import copy
import os
import re
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paramiko import AgentKey, PKey, SSHException
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob

from inspector.collect.transports.ssh.options import Options
from inspector.collect.transports.ssh.prompts import Login

_UNENCRYPTED = b"openssh-key-v1\0\0\0\0\4none"


class _HeldKey(AgentKey):
    def asbytes(self) -> bytes:
        # paramiko would offer a certificate's bare key under the certificate's type.
        return self.blob


class KeyFiles:
    """Decrypts each key once, because that is slow on purpose."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str, str], PKey | None] = {}
        self._lock = threading.Lock()

    def load(self, path: str, passphrase: str = "") -> PKey | None:
        with self._lock:
            if (path, passphrase) not in self._keys:
                secret: Any = passphrase.encode() or None  # declared as str, but handed to cryptography as it is
                try:
                    self._keys[path, passphrase] = PKey.from_path(path, secret)
                except Exception:  # paramiko and cryptography have no common error for a key that they cannot read
                    self._keys[path, passphrase] = None
            return self._keys[path, passphrase]


class Identities:
    """The keys for one host. `unusable` names those that only the system's ssh could offer."""

    def __init__(self, options: Options, files: KeyFiles, login: Login) -> None:
        self._options, self._files, self._login = options, files, login
        self._agent = socket.socket(socket.AF_UNIX)
        self.unusable: list[str] = []

    def close(self) -> None:
        self._agent.close()

    def keys(self) -> Iterator[PKey]:
        """Yield the keys to offer: the configured ones first, since sshd allows few tries, and encrypted ones last."""
        held = self._agent_keys()
        encrypted = []
        for path in dict.fromkeys(self._options.paths("identityfile")):
            text = _read(path)
            material = _decoded(text) + _decoded(_read(f"{path}.pub")) + _decoded(_read(f"{path}-cert.pub"))
            if in_agent := [key for key in held if key.blob in material]:
                held = [key for key in held if key.blob not in material]
                for key in in_agent:
                    yield from self._with_certificates(key, path)
            elif b"@openssh.com" in _decoded(text):
                self.unusable.append(path)  # a hardware key
            elif "ENCRYPTED" in text or ("OPENSSH PRIVATE" in text and not _decoded(text).startswith(_UNENCRYPTED)):
                encrypted.append(path)
            elif loaded := self._files.load(path):
                yield from self._with_certificates(loaded, path)
            elif text:
                self.unusable.append(path)
        if not self._options.on("identitiesonly"):
            for key in held:
                yield from self._with_certificates(key, None)
        for path in encrypted:
            if loaded := self._unlock(path):
                yield from self._with_certificates(loaded, path)

    def _unlock(self, path: str) -> PKey | None:
        for _ in range(3):
            if not (passphrase := self._login.answer(f"Enter passphrase for key '{path}': ")):
                break
            if key := self._files.load(path, passphrase):
                return key
        self._login.locked_key = f"key '{path}'"
        self.unusable.append(path)  # ssh reads more ciphers, and the keychain on macOS
        return None

    def _agent_keys(self) -> list[AgentKey]:
        where = self._options.get("identityagent", "SSH_AUTH_SOCK")
        if re.fullmatch(r"SSH_AUTH_SOCK|\$\w+", where):
            where = os.environ.get(where.removeprefix("$"), "")
        # paramiko's Agent can only connect to $SSH_AUTH_SOCK.
        agent = AgentSSH()
        with contextlib.suppress(OSError, SSHException):
            if where:
                self._agent.connect(self._options.path(where))
                agent._connect(self._agent)  # type: ignore[attr-defined]
        # paramiko signs before it asks whether a key is welcome, which would cost a touch for every hardware key.
        self.unusable += [f"{key.name} in the agent" for key in agent.get_keys() if key.name.startswith("sk-")]
        return [key for key in agent.get_keys() if not key.name.startswith("sk-")]

    def _with_certificates(self, key: PKey, path: str | None) -> Iterator[PKey]:
        """Yield the key with each of its certificates, and then bare."""
        numbers = key.asbytes()[4 + len(key.get_name()) :]  # a certificate repeats these after its nonce
        certificates: list[PublicBlob | None] = []
        files = self._options.paths("certificatefile")
        if path and not files:
            files = [f"{path}-cert.pub"]
        for file in files:
            with contextlib.suppress(OSError, ValueError):
                certificate = PublicBlob.from_file(file)
                if numbers in certificate.key_blob:
                    certificates.append(certificate)
        for blob in [*certificates, None]:
            offered = _HeldKey(key.agent, key.blob) if isinstance(key, AgentKey) else copy.copy(key)
            offered.public_blob = blob
            yield offered


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _decoded(text: str) -> bytes:
    """Return the body of a public or an OpenSSH private key. Even an encrypted one has the public key in the clear."""
    match = re.search(r"BEGIN OPENSSH PRIVATE KEY-+([^-]*)", text) or re.match(r"\S+ (AAAA\S+)", text)
    try:
        return base64.b64decode(match[1]) if match else b""
    except ValueError:
        return b""

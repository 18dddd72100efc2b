"""Routes the questions of a child ssh, which has no terminal, to a Login."""

import contextlib
import os
import re
import shlex
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inspector.collect.transports.process import background
from inspector.collect.transports.ssh.prompts import Login
from inspector.collect.transports.stream import Unreachable

# With no answer it ends the ssh that started it, which would otherwise try an empty password.
_PROGRAM = """
import os, signal, socket, sys
if os.environ.get("SSH_ASKPASS_PROMPT"):
    sys.exit(1)
peer = socket.socket(socket.AF_UNIX)
peer.connect(sys.argv[1] + "/socket")
peer.sendall(os.fsencode(sys.argv[2]))
peer.shutdown(socket.SHUT_WR)
answer = peer.makefile("rb").read()
if not answer:
    os.kill(os.getppid(), signal.SIGTERM)
sys.stdout.buffer.write(answer)
"""
_HOST_KEY = re.compile(r"The authenticity of host '([^ ']+).*?key fingerprint is:? (\S+?)\.?\n", re.DOTALL)


@contextlib.contextmanager
def askpass(login: Login) -> Iterator[dict[str, str]]:
    """Yield the child's environment. Answers travel over a socket in a private folder."""
    parent = None if len(tempfile.gettempdir()) < 70 else "/tmp"  # a socket's path holds about 100 bytes
    with (
        tempfile.TemporaryDirectory(prefix="inspect-", dir=parent) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        program = Path(folder, "askpass")
        program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-ISc", _PROGRAM, folder])} "$1"\n')
        program.chmod(0o700)
        listener.bind(f"{folder}/socket")
        listener.listen()
        listener.settimeout(0.2)
        background(lambda: _serve(listener, login))
        # Before OpenSSH 8.4, SSH_ASKPASS counts only where DISPLAY is set.
        yield {"DISPLAY": "none", **os.environ, "SSH_ASKPASS": str(program), "SSH_ASKPASS_REQUIRE": "force"}


def _serve(listener: socket.socket, login: Login) -> None:
    while listener.fileno() >= 0:
        with contextlib.suppress(OSError, Unreachable), listener.accept()[0] as peer, peer.makefile("rb") as file:
            prompt = file.read().decode(errors="replace")
            if key := _HOST_KEY.match(prompt):
                login.trust(key[1], key[2])
                answer = "yes"
            else:
                answer = login.answer(prompt)
            peer.sendall(os.fsencode(answer) + b"\n")

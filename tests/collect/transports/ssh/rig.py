"""Real sshd processes on loopback, with keys and a client configuration of their own."""

import getpass
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from inspector.collect.remote.connect import Connector
from inspector.collect.transports.stream import Stream, Unreachable
from inspector.inputs.inventory import Host, Ssh

SSHD = "/usr/sbin/sshd"
USER = getpass.getuser()
PASSWORD = "correct horse"


def keygen(path: Path, kind: str = "ed25519", passphrase: str = "") -> Path:
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run(["ssh-keygen", "-q", "-t", kind, *size, "-a", "1", "-N", passphrase, "-f", path], check=True)
    return path


def public(key: Path) -> str:
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


def sign(authority: Path, key: Path, principal: str, *flags: str) -> Path:
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "t", "-n", principal, *flags, f"{key}.pub"], check=True)
    return Path(f"{key}-cert.pub")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def read_all(stream: Stream) -> str:
    data = b""
    while chunk := stream.receive(10):
        data += chunk
    assert chunk == b"", "the output did not end"
    return data.decode()


def eventually(condition) -> bool:
    end = time.monotonic() + 10
    while not condition() and time.monotonic() < end:
        time.sleep(0.02)
    return bool(condition())


def running(pid: int) -> bool:
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Rig:
    def __init__(self, folder: Path, client: str) -> None:
        self.folder, self.client = folder, client
        self.key, self.host_key = keygen(folder / "id"), keygen(folder / "host")
        self.config, self.known_hosts = folder / "config", folder / "known_hosts"
        self.authorized = folder / "authorized_keys"
        self.authorized.write_text(public(self.key) + "\n")
        self.known_hosts.write_text(f"* {public(self.host_key)}\n")
        self.port = 0
        self.processes: list[subprocess.Popen] = []
        self.connectors: list[Connector] = []
        self.questions: list[tuple[str, bool]] = []

    def serve(self, *settings: str, accounts: bool = False, private: bool = True) -> int:
        """Starts an sshd. With `accounts`, it sees an /etc/shadow in which the user's password is PASSWORD."""
        port = free_port()
        self.port = self.port or port
        config = self.folder / f"sshd-{port}.conf"
        lines = [
            *settings,
            f"ListenAddress 127.0.0.1:{port}",
            f"HostKey {self.host_key}",
            f"AuthorizedKeysFile {self.authorized}",
            f"SetEnv HOME={self.folder}",
            "PidFile none\nStrictModes no\nUsePAM no\nPermitRootLogin yes\nPermitUserRC no\nLogLevel VERBOSE",
            "PasswordAuthentication no\nKbdInteractiveAuthentication no",
        ]
        config.write_text("\n".join(lines) + "\n")
        argv = [SSHD, "-D", "-f", str(config), "-E", str(self.folder / f"sshd-{port}.log")]
        if os.getuid() == 0 and private:
            # As root, sshd wants /run/sshd and reads /etc/shadow. Both are replaced in a private mount namespace.
            hashed = subprocess.check_output(["openssl", "passwd", "-5", PASSWORD], text=True) if accounts else "*"
            shadow = self.folder / f"shadow-{port}"
            shadow.write_text(f"{USER}:{hashed.strip()}:19000::::::\n")
            setup = f'mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && mount --bind {shadow} /etc/shadow && exec "$@"'  # noqa: E501
            argv = ["unshare", "--mount", "sh", "-c", setup, "sh", *argv]
        self.processes.append(process := subprocess.Popen(argv))
        assert eventually(lambda: "Server listening" in self.log(port) or process.poll() is not None)
        assert process.poll() is None, self.log(port)
        return port

    def log(self, port: int) -> str:
        path = self.folder / f"sshd-{port}.log"
        return path.read_text() if path.exists() else ""

    def agent(self, *keys: Path) -> Path:
        path = self.folder / "agent"
        self.processes.append(subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL))
        assert eventually(path.exists)
        subprocess.run(["ssh-add", "-q", *keys], env=os.environ | {"SSH_AUTH_SOCK": str(path)}, check=True)
        return path

    def authorize(self, key: Path) -> Path:
        self.authorized.write_text(public(key) + "\n")
        return key

    def configure(self, *lines: str) -> None:
        """Every name leads to the first sshd, and nothing to the real ~/.ssh."""
        defaults = [
            f"Host *\nHostName 127.0.0.1\nPort {self.port or self.serve()}",
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null",
            "IdentityAgent none\nKexAlgorithms curve25519-sha256",
            "" if any("IdentityFile" in line for line in lines) else f"IdentityFile {self.key}",
        ]
        self.config.write_text("\n".join([*lines, *defaults]) + "\n")

    def host(self, name: str = "spark-a", **ssh) -> Host:
        if not self.config.exists():
            self.configure()
        return Host(name, name, ssh=Ssh(**{"config": str(self.config), "client": self.client} | ssh))

    def connector(self, *answers: str, timeout: float = 20, accept: bool = False, think: float = 0) -> Connector:
        """With no answers there is no terminal. The last answer is repeated."""

        def ask(prompt: str, secret: bool) -> str:
            self.questions.append((prompt, secret))
            count = len(self.questions)
            time.sleep(think)
            assert len(self.questions) == count, "two questions at once"
            return answers[min(count, len(answers)) - 1]

        self.connectors.append(Connector(timeout, accept, ask if answers else None))
        return self.connectors[-1]

    def run(self, command: str = "echo ok", connector: Connector | None = None, **ssh) -> str:
        return read_all((connector or self.connector()).open(self.host(**ssh), command))

    def run_many(self, count: int, connector: Connector, **ssh) -> list[str]:
        hosts = [self.host(f"node{index}", **ssh) for index in range(count)]
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda host: read_all(connector.open(host, "echo ok")), hosts))

    def failure(self, connector: Connector | None = None, **ssh) -> Unreachable:
        with pytest.raises(Unreachable) as caught:
            self.run(connector=connector, **ssh)
        error = caught.value
        assert error.fix and "spark-a" not in error.cause + error.fix
        return error

    def close(self) -> None:
        for connector in self.connectors:
            connector.close()
        for process in self.processes:
            process.terminate()
            process.wait()

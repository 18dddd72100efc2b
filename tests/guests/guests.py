"""A ring of running guests. Two make a pair with two cables."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.guests import image
from tests.guests.panel import Cable, Panel
from tests.support.command import INSPECT, eventually

NETDEVS = ("lan0", "cable0", "cable1")
BOOT_SECONDS = 400


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Guests:
    """Cable N joins cable0 of guest N (10.0.N.1) to cable1 of the next (10.0.N.2); in a pair, like ports are joined."""

    def __init__(self, count=2):
        self.names = [f"guest-{number}" for number in range(count)]
        following = [*self.names[1:], self.names[0]]
        self.ring = [(f"{own}:cable0", f"{other}:cable1") for own, other in zip(self.names, following, strict=True)]
        if count == 2:
            self.ring = [tuple(f"{name}:{netdev}" for name in self.names) for netdev in NETDEVS[1:]]

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="guests-", dir="/tmp")))
            self._panel = Panel(self.folder, [f"{name}:{netdev}" for name in self.names for netdev in NETDEVS])
            stack.callback(self._panel.close)
            ports = {name: free_port() for name in self.names}
            self._write_files(ports)
            for name, port in ports.items():
                stack.callback(stack.enter_context(self._boot(name, port)).kill)
            for name in self.names:
                log = self.folder / f"{name}.log"
                eventually(lambda log=log: any(w in log.read_text() for w in ("is ready", "panic")), BOOT_SECONDS)
                assert "is ready" in log.read_text(), log.read_text()
            self.cable(*map(Cable, self.ring))
            for number, physical_ports in enumerate(self.ring):
                for end, (name, netdev) in enumerate((physical_port.split(":") for physical_port in physical_ports), 1):
                    self.root(name, f"ip address add 10.0.{number}.{end}/24 dev {netdev}")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _write_files(self, ports):
        for key in ("key", "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True)
        shutil.copy(Path(__file__).with_name("start.sh"), self.folder)
        (self.folder / "known_hosts").write_text(f"guest {(self.folder / 'host_key.pub').read_text()}")
        (self.folder / "ssh_config").write_text(
            "".join(f"Host {name}\nPort {port}\n" for name, port in ports.items())
            + f"Host *\nHostName 127.0.0.1\nUser lab\nIdentityFile {self.folder}/key\nIdentitiesOnly yes\n"
            f"HostKeyAlias guest\nUserKnownHostsFile {self.folder}/known_hosts\nBatchMode yes\n"
        )

    def _boot(self, name, port):
        files, number, stem = image.prepare(), self.names.index(name), self.folder / name
        kernel = f"console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests number={number} folder={self.folder}"
        command = [
            *("setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-accel", "tcg", "-m", "768"),
            *("-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-monitor", f"unix:{stem}.monitor,server=on,wait=off"),
            *("-kernel", files / "kernel", "-initrd", files / "initramfs.cpio", "-append", kernel),
            *("-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"),
            *("-netdev", f"user,id=login,restrict=on,ipv6=off,net=192.168.76.0/24,hostfwd=tcp:127.0.0.1:{port}-:22"),
            *("-device", "virtio-net-pci,netdev=login,romfile="),
        ]
        for index, netdev in enumerate(NETDEVS):
            own, far = (self._panel.path(f"{name}:{netdev}", side) for side in ("guest", "panel"))
            command += [
                "-netdev",
                f"dgram,id={netdev},local.type=unix,local.path={own},remote.type=unix,remote.path={far}",
            ]
            command += ["-device", f"virtio-net-pci,netdev={netdev},romfile=,mac=52:54:00:00:{number:02x}:f{index}"]
        with open(f"{stem}.log", "w") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def cable(self, *cables):
        """Replaces the cabling. The management LAN stays."""
        self._panel.cables = [Cable(tuple(f"{name}:lan0" for name in self.names)), *cables]

    def carrier(self, physical_ports, on):
        for name, netdev in (physical_port.split(":") for physical_port in physical_ports):
            with socket.socket(socket.AF_UNIX) as monitor:
                monitor.connect(str(self.folder / f"{name}.monitor"))
                monitor.sendall(f"set_link {netdev} {'on' if on else 'off'}\n".encode())
                state = f"/sys/class/infiniband/rxe{netdev[-1]}/ports/1/state"
                self.root(name, f"until grep -q {'ACTIVE' if on else 'DOWN'} {state}; do sleep 0.2; done")

    def root(self, name, script):
        """Runs shell commands as root, over a connection that ends with the guest."""
        shared = ["-o", "ControlMaster=auto", "-o", f"ControlPath={self.folder}/{name}.ssh", "-o", "ControlPersist=yes"]
        command = ["ssh", "-F", self.folder / "ssh_config", *shared, f"root@{name}", f"set -e; {script}"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=200)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def command(self, name, *arguments, **inventory):
        """The installed command, as an ordinary user of the guests. `inventory` adds keys to hosts.yaml."""
        inventory |= {"hosts": self.names, "ssh": {"config": str(self.folder / "ssh_config")}}
        inventory["env"] = {"NCCL_SOCKET_IFNAME": "lan0"} | inventory.get("env", {})
        (self.folder / "hosts.yaml").write_text(yaml.safe_dump(inventory))
        return [INSPECT, name, self.folder / "hosts.yaml", "--timeout", "200", *arguments]

    def inspect(self, *arguments, **inventory):
        argv = self.command(*arguments, **inventory)
        result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def left_running(self):
        return "".join(self.root(name, "find /proc -maxdepth 1 -user lab 2>/dev/null || true") for name in self.names)

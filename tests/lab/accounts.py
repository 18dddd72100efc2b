"""The one user of the lab: its homes, its SSH keys and its environment on each machine."""

import subprocess
from pathlib import Path

from .cache import DECLINING_PLUGIN, PRELOAD
from .requirements import SYSTEM_PATH, program
from .scenario import Host, Scenario

USER, USER_ID = "lab", 1000
CONTROLLER = "controller"
EXCHANGE = "/run/exchange"

# Unfinished lines and stray bytes are what break a protocol that shares the stream.
NOISE = "echo 'Welcome back {\"motd\": 1}'\nsh -c 'echo quota exceeded >&2'\nprintf '\\033[1m\\377no newline'\n"
START_UP_FILES = (".bashrc", ".tcshrc", ".config/fish/config.fish")

SSHD_OPTIONS = {
    "UsePAM": "no",
    "UseDNS": "no",
    "StrictModes": "no",
    "PasswordAuthentication": "no",
    "KbdInteractiveAuthentication": "no",
    "KexAlgorithms": "curve25519-sha256,curve25519-sha256@libssh.org",
    "MaxStartups": "100",
    "Subsystem": "sftp internal-sftp",
}


def home(directory: Path, machine: str) -> Path:
    return directory / "home" / machine


def sshd_directory(directory: Path, host: str) -> Path:
    return directory / "sshd" / host


def environment(host: Host, doubles: Path, library: Path | None) -> dict[str, str]:
    """What a login on this host has beyond the usual variables. NCCL's settings are left to hosts.yaml."""
    gpu = host.profile["gpu"]
    folders = [doubles]
    if library:
        folders.append(library.parent)
    if host.declining_plugin:
        folders.append(doubles / Path(DECLINING_PLUGIN).parent)
    return {
        "PATH": SYSTEM_PATH,
        "XDG_RUNTIME_DIR": f"/run/user/{USER_ID}",
        "LD_PRELOAD": str(doubles / PRELOAD),
        "LD_LIBRARY_PATH": ":".join(map(str, folders)),
        "DOUBLE_GPU_NAME": gpu["name"],
        "DOUBLE_GPU_BUS_ID": ",".join(gpu["pci"].upper() for gpu in host.gpus),
        "DOUBLE_GPU_DISCRETE": str(int(gpu.get("discrete", False))),
        "DOUBLE_GPU_NVLINKS": str(gpu.get("nvlinks", 0)),
        "DOUBLE_GPU_MULTICAST": str(int(host.multicast)),
        "DOUBLE_GPU_SM": str(gpu["sm"]),
        "DOUBLE_GPU_PRESENT": str(int(host.gpu)),
        "DOUBLE_GPU_BUSY": str(int(host.gpu_busy)),
        "DOUBLE_MEMLOCK_KIB": str(host.memlock_kib),
        "DOUBLE_EXCHANGE": EXCHANGE,
        **{name: value for name, value in host.env.items() if name.startswith("DOUBLE_")},
    }


def put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755 if text.startswith("#!") else 0o644)


def make_homes(directory: Path, scenario: Scenario) -> None:
    home(directory, CONTROLLER).mkdir(parents=True)
    for host in scenario.hosts:
        home(directory, host.name).mkdir()
        if host.noisy:
            for name in START_UP_FILES:
                put(home(directory, host.name) / name, NOISE)
        if host.shell == "fish":
            # Otherwise its first start forks a long scan of the manual pages.
            (home(directory, host.name) / ".local/share/fish/generated_completions").mkdir(parents=True)


def _new_key(path: Path) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", USER, "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def make_ssh(directory: Path, scenario: Scenario, environments: dict[str, dict[str, str]]) -> None:
    client = home(directory, CONTROLLER) / ".ssh"
    public_key = _new_key(client / "id_ed25519")
    config = known_hosts = ""
    for host in scenario.hosts:
        server = sshd_directory(directory, host.name)
        known_hosts += f"{host.name},{host.address} {_new_key(server / 'host_key')}"
        config += f"Host {host.name}\n    HostName {host.address}\n    User {USER}\n"
        put(home(directory, host.name) / ".ssh/authorized_keys", public_key)
        options = SSHD_OPTIONS | {
            "ListenAddress": host.address,
            "HostKey": _quoted(str(server / "host_key")),
            "PidFile": _quoted(str(server / "pid")),
            "SetEnv": " ".join(_quoted(f"{name}={value}") for name, value in environments[host.name].items()),
        }
        if host.noisy:
            put(server / "banner", "Authorised use only.\n")
            options["Banner"] = _quoted(str(server / "banner"))
        put(server / "config", "".join(f"{name} {value}\n" for name, value in (options | host.sshd).items()))
    put(client / "config", config)
    put(client / "known_hosts", known_hosts)

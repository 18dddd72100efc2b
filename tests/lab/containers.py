"""Real containers on a lab's hosts: rootless podman, with images made by `podman import`."""

import io
import json
import sys
import tarfile

from . import accounts, cache
from .lab import Lab


class Podman:
    """An image holds its settings and a few files. Programs and the simulated /sys are mounted into every container."""

    def __init__(self, lab: Lab):
        self.lab = lab
        shared = ["/usr", "/sys", "/sys/fs/cgroup", sys.base_prefix, cache.root(), lab.directory / "shared"]
        (lab.directory / "shared").mkdir(exist_ok=True)
        volumes = [*(f"{path}:{path}:ro" for path in dict.fromkeys(shared)), f"{accounts.EXCHANGE}:{accounts.EXCHANGE}"]
        for host in lab.scenario.hosts:
            home = lab.home(host.name)
            engine = {"runtime": "runc", "cgroup_manager": "cgroupfs", "events_logger": "none", "lock_type": "file"}
            # With no flag a container has a network of its own, as with Docker's bridge.
            containers = {"volumes": volumes, "netns": "none", "default_sysctls": [], "log_driver": "none"}
            sections = {"containers": containers, "engine": engine | {"tmp_dir": f"{home}/tmp"}}
            lines = (
                f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in section.items())
                for name, section in sections.items()
            )
            accounts.put(home / ".config/containers/containers.conf", "".join(lines))
            storage = f'[storage]\ndriver = "vfs"\nrunroot = "{home}/run"\ngraphroot = "{home}/storage"\n'
            accounts.put(home / ".config/containers/storage.conf", storage)

    def __call__(self, host: str, *arguments) -> str:
        result = self.lab.on(host, ["podman", *map(str, arguments)])
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def image(self, host: str, name: str, env: dict | None = None, files: dict | None = None) -> None:
        """By default a container has its host's login environment; None in `env` removes a variable."""
        archive = self.lab.home(host) / "image.tar"
        with tarfile.open(archive, "w") as tar:
            for link in ("bin", "sbin", "lib", "lib64"):
                entry = tarfile.TarInfo(link)
                entry.type, entry.linkname = tarfile.SYMTYPE, f"usr/{link}"
                tar.addfile(entry)
            for path, text in {"/etc/nsswitch.conf": "hosts: files\n", "/tmp/.keep": "", **(files or {})}.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.size, entry.mode = len(text.encode()), 0o755
                tar.addfile(entry, io.BytesIO(text.encode()))
        login = {k: v for k, v in self.lab.environment(host).items() if k not in ("HOME", "USER", "LOGNAME")}
        variables = [f"--change=ENV {k}={v}" for k, v in (login | (env or {})).items() if v is not None]
        self(host, "import", "--quiet", *variables, archive, name)

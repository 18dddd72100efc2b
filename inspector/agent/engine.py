"""Docker or podman on this host: what it has, and the command that enters a container. It never pulls."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import uuid
from typing import Any

from .refusal import Refusal, last_lines
from .secrecy import holds_secret
from .wire import Message

RUNTIMES = ("docker", "podman")
THROWAWAY = "nccl-inspector-"
MEMLOCK = ("--ulimit", "memlock=-1:-1")
# A shell reads one line and runs it, so that no setting shows in a command line.
SHELL = ("-c", 'IFS= read -r line && eval "$line"')

Option = tuple[str, str]


def short_name(image: str) -> str:
    return re.sub(r"^(localhost/|docker\.io/(library/)?)|:latest$", "", image)


def expanded(path: str) -> str:
    """A login starts in the home folder."""
    return os.path.expanduser(re.sub(r"^(\$\{?(HOME|PWD)\}?|\$\(pwd\)|`pwd`|\.)(?=/|$)", "~", path))


class Engine:
    def __init__(self, container: Message, timeout: float) -> None:
        self.container, self.timeout = container, timeout
        self.name: str | None = container["name"]
        self.throwaway: str | None = None
        self.options: list[Option] = []
        self.left_out: list[str] = []
        self.unset: list[str] = []
        wanted = [container["runtime"]] if container["runtime"] else list(RUNTIMES)
        installed = [name for name in wanted if shutil.which(os.path.expanduser(name))]
        if not installed:
            fix = "Name the program in container.runtime, or write `container: none` for this host."
            raise Refusal(f"it has no {' or '.join(wanted)}", fix)
        refusals = []
        for self.runtime in installed:
            try:
                self.found = self._find()
                return
            except Refusal as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def command(self, *arguments: str) -> list[str]:
        return [*(("sudo", "-n") if self.container["sudo"] else ()), os.path.expanduser(self.runtime), *arguments]

    def call(self, *arguments: str, new_session: bool = False) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                self.command(*arguments),
                input="",
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self.timeout,
                start_new_session=new_session,
            )
        except subprocess.TimeoutExpired:
            fix = f"Check that `{self.runtime} ps` answers on HOST."
            raise Refusal(f"{self.runtime} gave no answer in {self.timeout:g} s", fix) from None
        except OSError as error:
            raise Refusal(
                f"{error.filename} cannot be run", "Install it, or correct `container:`.", str(error)
            ) from None

    def refusal(self, errors: str) -> Refusal:
        runtime, detail = self.runtime, last_lines(errors)
        if errors.startswith("sudo:"):
            return Refusal(f"`sudo -n {runtime}` is refused", f"Let this user run {runtime} with no password.", detail)
        if "permission denied" in errors.lower():
            fix = "Write `sudo: true` under `container:`, or run this on HOST and log in again:"
            return Refusal(f"this user may not use {runtime}", f"{fix}\n  sudo usermod -aG docker $USER", detail)
        return Refusal(f"{runtime} does not work", f"Check that `{runtime} ps` works on HOST.", detail)

    def inspect(self, kind: str, name: str) -> Any:
        result = self.call(kind, "inspect", name)
        if result.returncode and re.search(r"(?i)no such (image|container|volume|object)|not known", result.stderr):
            return None
        try:
            return json.loads(result.stdout)[0]
        except (ValueError, LookupError):
            raise self.refusal(result.stderr) from None

    def running_from(self, image: str, image_id: str) -> list[str]:
        """By name too, because the tag may have moved to a new build since the job started."""
        up = filter(None, (self.inspect("container", name) for name in self.call("ps", "--quiet").stdout.split()))
        ours = (
            one for one in up if one["Image"] == image_id or short_name(one["Config"]["Image"]) == short_name(image)
        )
        return [name for name in (one["Name"].lstrip("/") for one in ours) if not name.startswith(THROWAWAY)]

    def _find(self) -> Any:
        image, runtime = self.container["image"], self.runtime
        if image and not (found := self.inspect("image", image)):
            fix = f"Nothing is pulled unasked. On HOST, load or build it, or run:\n  {runtime} pull {image}"
            raise Refusal(f"{runtime} has no image {image}", fix)
        if image and not self.container["running"]:
            return found
        if image:
            names = self.running_from(image, found["Id"])
            if len(names) != 1:
                fix = "Start the job, or name its container in container.name."
                raise Refusal(f"{len(names) or 'no'} containers of the image {image} are running", fix)
            self.name = names[0]
        found = self.inspect("container", str(self.name))
        if not found or not found["State"]["Running"] or found["State"].get("Paused"):
            fix = "Start it, or name its image in container.image to inspect a throwaway one."
            raise Refusal(f"the container {self.name} {'is not running' if found else 'does not exist'}", fix)
        return found

    def defaults(self) -> list[Option]:
        """What a job needs, as far as this host has it."""
        gpus = ("--device", "nvidia.com/gpu=all") if "podman" in os.path.basename(self.runtime) else ("--gpus", "all")
        has_gpus = os.path.exists("/proc/driver/nvidia") or os.path.exists("/dev/nvidiactl")
        devices = [("--device", "/dev/infiniband")] if os.path.isdir("/dev/infiniband") else []
        wanted = [
            *[gpus] * has_gpus,
            ("--network", "host"),
            ("--ipc", "host"),
            *devices,
            ("--cap-add", "IPC_LOCK"),
            MEMLOCK,
        ]
        given = [(name, value) for name, value in self.container["options"]]
        single = {name for name, _ in given} & {"--gpus", "--network", "--ipc"}
        single |= {"--ipc"} if any(name == "--shm-size" for name, _ in given) else set()
        single |= {"--ulimit"} if any(value.startswith("memlock=") for _, value in given) else set()
        return [option for option in wanted if option[0] not in single and option not in given]

    def present(self, name: str, value: str) -> str | None:
        """The value as it is passed on. None for a mount whose source the runtime would have to create."""
        if name == "--env-file":
            return expanded(value)
        source = re.search(r"^([^:]+):" if name == "--volume" else r"(?:^|,)(?:source|src)=([^,]+)", value)
        if name not in ("--volume", "--mount") or not source:
            return value
        place = expanded(source[1])
        try:
            exists = bool(os.stat(place) if "/" in place else "$" not in place and self.inspect("volume", place))
        except PermissionError:
            exists = True
        except OSError:
            exists = False
        return value[: source.start(1)] + place + value[source.end(1) :] if exists else None

    def prepare(self) -> None:
        given = [*(self.defaults() if self.container["assumed"] and not self.name else ()), *self.container["options"]]
        for name, value in given:
            if self.name and name not in ("--user", "--env", "--env-file", "--workdir", "--privileged"):
                continue  # `exec` takes no others
            if holds_secret(f"{name} {value}"):  # it would show in the runtime's command line
                self.left_out.append(f"{name}: it seems to hold a secret")
            elif (kept := self.present(name, value)) is None:
                unknown = "$" in expanded(value.partition(":")[0])
                self.left_out.append(
                    f"{name} {value}: its source {'holds a shell variable' if unknown else 'does not exist'}"
                )
            elif name == "--env" and "=" not in value and value not in os.environ:
                self.unset.append(value)
            else:
                self.options.append((name, kept))

    def entry(self) -> list[str]:
        flags = [f"{name}={value}" for name, value in self.options]
        if self.name:
            return self.command("exec", "--interactive", *flags, self.name, "/bin/sh", *SHELL)
        self.throwaway = f"{THROWAWAY}{uuid.uuid4().hex[:12]}"
        own = ["--rm", "--interactive", "--pull=never", f"--name={self.throwaway}", "--entrypoint=/bin/sh"]
        return self.command("run", *own, *flags, self.container["image"], *SHELL)

    def drop_memlock(self, errors: str) -> bool:
        """A rootless runtime cannot raise the limit. True if the start is worth another try."""
        if "rlimit" not in errors or not self.container["assumed"] or MEMLOCK not in self.options:
            return False
        self.options.remove(MEMLOCK)
        self.left_out.append(f"{' '.join(MEMLOCK)}: the runtime may not raise this user's limit")
        return True

    def remove(self) -> None:
        if self.throwaway:
            # In a session of its own, so that a signal to the agent's process group cannot leave the container behind.
            self.call("rm", "--force", "--volumes", self.throwaway, new_session=True)

    def exec_context(self) -> Message:
        shared = self.found["HostConfig"].get("PidMode") == "host"
        return {"shared_pids": shared, "image_environment": self.found["Config"].get("Env") or []}

    def facts(self) -> Message:
        image = (self.inspect("image", self.found["Image"]) or {}) if self.name else self.found
        # An image's id depends on the host's image store. Its layers and settings do not.
        content = [image.get("RootFS", {}).get("Layers"), sorted(image.get("Config", {}).get("Env") or [])]
        mounts = [mount["Destination"] for mount in self.found.get("Mounts") or []]
        mounts += [part for name, value in self.options if name == "--volume" for part in value.split(":")[1:2]]
        mounts += [
            part for _, value in self.options for part in re.findall(r"(?:target|dst|destination)=([^,]+)", value)
        ]
        return {
            "runtime": os.path.basename(self.runtime),
            "name": self.name,
            "image": self.found["Config"]["Image"] if self.name else self.container["image"],
            "image_id": str(image.get("Id", "")).removeprefix("sha256:")[:12],
            "content": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12] if content[0] else None,
            "flags": [name if value == "true" else f"{name} {value}" for name, value in self.options],
            "assumed": self.container["assumed"] and not self.name,
            "left_out": self.left_out,
            "unset": self.unset,
            "scripts": self.container["scripts"],
            "mounts": mounts,
        }

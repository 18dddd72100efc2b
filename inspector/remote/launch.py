"""Starts the agent on a stream, and explains why when it does not start."""

import re
import shlex

from inspector.agent import boot
from inspector.agent.secrecy import secrets_in
from inspector.agent.wire import Message
from inspector.inventory.model import Host
from inspector.remote.stream import Unreachable

# The only text that the login shell sees, whether it is bash, csh or fish. Values arrive quoted, on standard input.
COMMAND = """exec /bin/sh -c 'IFS= read -r line && eval "$line"'"""
NO_PYTHON, NO_BASH, SETUP_FAILED = "the interpreter was not found", "bash was not found", "the setup line failed"
CHECK_SLURM = "Check that `srun --overlap -N1 -n1 -w HOST true` works, and what `sinfo -R` says of the node."
# `conda activate` is a function that only an interactive shell is given.
CONDA = (
    'if [ "$(type -t conda)" != function ]; then for c in "$CONDA_EXE" "$(command -v conda)" '
    "{~,/opt}/{miniconda3,miniforge3,anaconda3,conda}/bin/conda; do "
    'if [ -x "$c" ]; then eval "$("$c" shell.bash hook)"; break; fi; done; fi; '
)


def quote_path(path: str) -> str:
    return f'"$HOME"/{shlex.quote(path[2:])}' if path.startswith("~/") else shlex.quote(path)


def python_line(python: str | None) -> str:
    python, *arguments = boot.command(python or "python3", "main")
    python = quote_path(python)
    found = f'[ -x "$(command -v {python})" ] || {{ echo {NO_PYTHON} >&2; exit 127; }}'
    return f"{found}; exec {python} {shlex.join(arguments)}"


def job_script(host: Host) -> str:
    """Starts the agent where the job runs. Start-up files and the setup line get none of its input."""
    # A container that ends with input unread can lose its last words.
    linger = "trap 'sleep 1' EXIT; " if host.container else ""
    exports = linger + "".join(f"{line}; " for line in (host.container.exports if host.container else ()))
    if not host.setup:
        return f"{exports}{python_line(host.python)}\n"
    # `module` needs a login shell. In a container, /etc/profile would overwrite the image's PATH.
    bash = f"""bash {"" if host.container else "-l "}-c 'IFS= read -r line <&3 && eval "$line"' 3<&0 </dev/null"""
    escaped = host.setup.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n").replace("\r", "")
    setup = f"{CONDA * ('conda' in host.setup)}eval $'{escaped}' >&2 3<&- || {{ echo {SETUP_FAILED} >&2; exit 1; }}"
    first = f"command -v bash >/dev/null || {{ echo {NO_BASH} >&2; exit 127; }}; exec {bash}"
    return f"{exports}{first}\n{linger}{setup}; {python_line(host.python)} <&3 3<&-\n"


def script(host: Host) -> bytes:
    return (python_line(None) + "\n" if host.container else job_script(host)).encode()


def container_request(host: Host, running: bool) -> Message | None:
    """`running` asks for the job's own container, where the inventory names only its image."""
    if not (container := host.container):
        return None
    fields = {key: getattr(container, key) for key in container.__struct_fields__}
    fields["scripts"] = () if host.setup else container.scripts  # the user has said what they do
    return fields | {"script": job_script(host), "running": running, "keep_python": bool(host.python or host.setup)}


def secrets_of(host: Host) -> list[str]:
    return secrets_in({name: variable.value for name, variable in host.env.items()}, host.setup or "")


def ending(text: str) -> str:
    return " / ".join(text.strip().splitlines()[-3:])


def job_failure(host: Host, errors: str, subject: str) -> Unreachable | None:
    python = host.python or "python3"
    place = "in the image" if host.container else "on HOST"
    choose = f"Install Python 3.9 or later {place}, or name the job's interpreter with `python:` in hosts.yaml."
    if NO_BASH in errors:
        return Unreachable(f"{subject} has no bash, which `setup:` needs", f"Install bash {place}.")
    if SETUP_FAILED in errors:
        fix = f"Correct `setup:` in hosts.yaml: it must succeed in bash {place}."
        return Unreachable("its `setup:` line failed", fix, ending(errors.replace(SETUP_FAILED, "")))
    if NO_PYTHON in errors:
        return Unreachable(f"{subject} has no {python}", choose)
    if old := re.search(r"Python (\d+\.\d+) is too old", errors):
        return Unreachable(f"its {python} is Python {old[1]}, and 3.9 or later is needed", choose)
    return None


def explain(host: Host, errors: str, noise: str) -> Unreachable:
    """Why the command ended before the agent spoke."""
    if host.container and (NO_PYTHON in errors or "is too old" in errors):
        return Unreachable("it has no python3 of 3.9 or later outside the container", "Install one on HOST.")
    if host.slurm and not job_failure(host, errors, "it"):
        return Unreachable("srun could not start a step on it", CHECK_SLURM, ending(errors.strip() or noise))
    return job_failure(host, errors, "it") or Unreachable(
        "the login ended before the agent started",
        f"Check that `ssh HOST {host.python or 'python3'} -V` works, "
        "and that no shell start-up file exits or reads input.",
        ending(errors.strip() or noise),
    )


def explain_container(host: Host, errors: str) -> Unreachable:
    fix = "Check the flags under `container:`; the runtime's message says which."
    if re.search(r"could not select device driver|unresolvable CDI|nvidia-container", errors):
        fix = "Install the NVIDIA Container Toolkit on HOST. For podman, also run `sudo nvidia-ctk cdi generate`."
    elif "exec format error" in errors:
        fix = "The image is for another architecture. Build or pull the one for HOST."
    return job_failure(host, errors, "its container") or Unreachable("its container did not start", fix, ending(errors))

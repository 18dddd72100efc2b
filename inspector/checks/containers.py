"""What a container lacks of its host, and what its image brings along."""

import re
from collections import Counter
from collections.abc import Iterator
from ipaddress import ip_interface

from inspector.agent.settings import is_relevant
from inspector.checks import paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, Gap, capped, grouped, listed, minority, per_host
from inspector.snapshot.container import Container, JobProcess
from inspector.snapshot.facts import Host, HostFacts, Unreadable

MAY_HOLD_NCCL = re.compile(r"(?i)nccl|-packages|venv|conda|/lib(64)?\b")
LEAST_SHARED = 1 << 30
DEFAULT_BRIDGES = ("127.0.0.0/8", "172.17.0.0/16", "10.88.0.0/16", "10.0.2.0/24")  # Docker, podman, rootless


def contained(case: Case) -> list[tuple[Host, HostFacts, Container]]:
    return [(host, facts, facts.container) for host, facts in case.known if facts.container]


def add_flags(flags: str, compose: str) -> str:
    return f"Start the container with:\n  {flags}\nIn a Compose file that is {compose}."


def lost_roce(host: Host) -> bool:
    tables = [port.gids for device in host.devices for port in device.ports if isinstance(port.gids, list)]
    container = host.known.container if host.known else None
    return bool(container and container.host_has_roce and not any(tables))


def cut_off(case: Case) -> list[str]:
    """Containers whose own network hides the fabric or the other ranks. Every fault of routing follows from that."""
    isolated = [host for host in case.hosts if host.isolated and len(case.hosts) > 1]
    listeners = {name: one.address.ip for name, one in case.now.listeners.items() if one}
    uses = Counter(listeners.values())
    apart = {end.host for pair in case.now.bootstrap_gaps for end in pair}

    def bridged(host: Host) -> bool:
        """A runtime's default bridge has the same subnet on every host, and leads to none of the others."""
        address = listeners.get(host.name)
        return not address or uses[address] > 1 or any(address in ip_interface(net).network for net in DEFAULT_BRIDGES)

    return [one.name for one in isolated if (case.uses_fabric and lost_roce(one)) or one.name in apart or bridged(one)]


def network(case: Case) -> Iterator[Finding]:
    def sees(name: str) -> str:
        own = case.fabric.hosts[name].network
        return f"the container has {listed(one.name for one in own.interfaces) if own else 'no readable network'}"

    if hosts := cut_off(case):
        yield Finding(
            code="bootstrap-interface",
            severity="error",
            hosts=hosts,
            message=f"The container on {listed(hosts)} has a network of its own, without the host's interfaces, "
            "so the ranks cannot find each other or use RoCE.",
            evidence=capped(per_host(hosts, sees)),
            fix=add_flags("--network host", "`network_mode: host`"),
        )


def gpus(case: Case) -> Iterator[Finding]:
    blind = [(one.runtime, host.name) for host, facts, one in contained(case) if one.host_gpus and facts.cuda is None]
    for runtime, hosts in grouped(blind).items():
        yield Finding(
            code="container-flags",
            severity="error",
            basis="observed",
            hosts=hosts,
            message=f"The container on {listed(hosts)} sees none of its host's GPUs.",
            fix=add_flags("--device nvidia.com/gpu=all" if "podman" in runtime else "--gpus all", "`gpus: all`")
            + " If it has that, check CUDA_VISIBLE_DEVICES.",
        )


def shared_memory(case: Case) -> Iterator[Finding]:
    sizes = {host.name: facts.shared_memory for host, facts, _ in contained(case) if facts.shared_memory}
    if small := [host for host, size in sizes.items() if size < LEAST_SHARED]:
        yield Finding(
            code="small-shm",
            severity="warning",
            hosts=small,
            message=f"/dev/shm in the container on {listed(small)} is too small for ranks that share a host, "
            "and for the engines' message queues.",
            evidence=capped(per_host(small, lambda host: f"{sizes[host] >> 20} MiB")),
            fix=add_flags("--ipc host", "`ipc: host`") + " `--shm-size 16g` serves too.",
        )


def images(case: Case) -> Iterator[Finding]:
    known = {host.name: (facts.architecture, one) for host, facts, one in contained(case) if one.content}
    for names in grouped((architecture, name) for name, (architecture, _) in known.items()).values():
        if len({known[name][1].content for name in names}) > 1:
            odd = minority({name: known[name][1].content for name in names})
            container = known[next((name for name in names if name not in odd), names[0])][1]
            runtime = paste.word(container.runtime)
            yield Finding(
                code="image-mismatch",
                severity="warning",
                basis="observed",
                hosts=odd,
                message=f"The image on {listed(odd)} is not the same as on the other hosts.",
                evidence=capped(per_host(names, lambda name: f"{known[name][1].image}, id {known[name][1].image_id}")),
                fix="Copy the right one from a host that has it, and start the containers again:\n"
                f"  {runtime} save {paste.word(container.image)} | ssh HOST {runtime} load",
            )


def baked_conf(case: Case) -> Iterator[Finding]:
    baked = (
        ((file.path, tuple(file.values.items())), host.name)
        for host, facts, container in contained(case)
        for file in facts.conf_files
        if file.values and not any(f"{file.path}/".startswith(f"{to.rstrip('/')}/") for to in container.mounts)
    )
    for (path, values), hosts in grouped(baked).items():
        yield Finding(
            code="baked-conf",
            severity="warning",
            basis="observed",
            hosts=hosts,
            message=f"The image on {listed(hosts)} has {path}, which sets what no launch command shows.",
            evidence=capped(f"{name}={value}" for name, value in values),
            fix="These are taken into account. If they were meant for other hardware, hide the file:\n"
            + paste.command("-v", f"/dev/null:{path}:ro"),
        )


def basis(facts: HostFacts, container: Container) -> str:
    if isinstance(job := facts.job_process, JobProcess):
        return f"in the running container {container.name}, with the settings of its process {job.name}"
    if container.name:
        return f"in the running container {container.name}"
    flags = " ".join(container.flags) or "no flags"
    return f"in a throwaway container of {container.image}, without its entry point, with {flags}"


def premises(case: Case) -> Iterator[Finding]:
    def omissions(one: Container) -> tuple[str, ...]:
        return (*one.left_out, *(f"{script}: the command's script is not run" for script in one.scripts))

    keyed = (((basis(facts, one), one.assumed, omissions(one)), host.name) for host, facts, one in contained(case))
    for (where, assumed, left_out), hosts in grouped(keyed).items():
        if assumed:
            fix = "To inspect the job's own flags, give its `docker run` line in container.run, or container.compose."
        else:
            fix = "Correct a path that the job needs, and repeat in `setup:` what a script exports." * bool(left_out)
        yield Finding(
            code="container-flags",
            severity="warning" if left_out and not assumed else "info",
            basis="observed",
            hosts=hosts,
            message=f"{listed(hosts)}: inspected {where}."
            + " The verdict assumes that the job has these flags too." * assumed,
            evidence=[f"left out: {line}" for line in left_out],
            fix=fix,
        )


def missed(host: Host, container: Container) -> Iterator[str]:
    for line in container.left_out:
        if MAY_HOLD_NCCL.search(line.rpartition(": ")[0]):
            yield f"a mount that may decide which NCCL loads was left out: {line}"
    if names := [
        name for name in container.unset if is_relevant(name) and "DEBUG" not in name and name not in host.env
    ]:
        yield f"the container takes {listed(names)} from your shell; give each a value under `env:`, or take it out"


def gaps(case: Case) -> Iterator[Gap]:
    reasons = ((reason, host.name) for host, _, container in contained(case) for reason in missed(host, container))
    yield from (Gap(hosts, reason) for reason, hosts in grouped(reasons).items())
    hidden = ((facts.job_process, host.name) for host, facts in case.known)
    for reason, hosts in grouped((job.reason, host) for job, host in hidden if isinstance(job, Unreadable)).items():
        yield Gap(hosts, f"the job's settings could not be read in its container: {reason}; give them in `env`")


def check(case: Case) -> Iterator[Finding]:
    for subject in (network, gpus, shared_memory, images, baked_conf, premises):
        yield from subject(case)

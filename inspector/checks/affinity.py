"""The way from each GPU to its NIC: which NICs the job is given, GPUDirect RDMA, and ACS."""

from collections import Counter
from collections.abc import Iterator

from inspector.checks import observed, paste
from inspector.checks.case import Case
from inspector.checks.finding import Finding, capped, grouped, listed, per_host, ranges
from inspector.checks.remedies import instructions
from inspector.checks.settings import present
from inspector.fabric.affinity import beside, bridges, nearest
from inspector.nccl.node import Node

TOPOLOGY_FIX = (
    "Compare `nvidia-smi topo -m` with the board. If it is wrong, update the firmware, or give NCCL the vendor's "
    "topology file in NCCL_TOPO_FILE."
)


def own_ports(case: Case, nodes: list[Node]) -> str:
    def wanted(node: Node) -> str:
        # A port that is down stays in, so that the list is still right once it is mended.
        taken = [lane.endpoint for lane in node.lanes]
        near = [end for gpu in node.host.gpus for end in nearest(gpu, node.endpoints, taken)]
        ends = {*near, *taken} - case.model.auxiliary
        return "=" + ",".join(end.name for end in node.endpoints if end in ends)

    return instructions(case, {node.name: {"NCCL_IB_HCA": wanted(node)} for node in nodes})


def left_out(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    def idle(node: Node) -> Iterator[str]:
        taken = [lane.endpoint for lane in node.lanes]
        spare = {*taken, *case.model.auxiliary}
        ready = [end for end in node.offered if end not in spare and (end.addresses or not end.roce)]
        for number, gpu in enumerate(node.host.gpus if ready else []):
            own = nearest(gpu, node.endpoints, taken)
            if (near := [end for end in ready if end in own]) and not any(end in own for end in taken):
                where = "beside" if beside(gpu, near[0]) else f"on NUMA node {gpu.numa_node} with"
                yield f"GPU {number} is {where} {listed(end.name for end in near)}"

    if found := {node.name: lines for node in nodes if (lines := list(idle(node)))}:
        yield Finding(
            code="gpu-nic-affinity",
            severity="warning",
            hosts=list(found),
            message=f"NCCL_IB_HCA leaves out the NIC beside a GPU on {listed(found)}, so GPUs share a farther one.",
            evidence=present(case, list(found), "NCCL_IB_HCA")
            + capped(per_host(list(found), lambda host: "; ".join(found[host]))),
            fix=own_ports(case, [case.now.nodes[host] for host in found]),
        )


def crowded(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    def sharing(node: Node) -> str:
        own = [nic for nic in node.wiring.starts if nic.lanes[0].endpoint not in case.model.auxiliary]
        if len(own) != len(node.host.gpus) or node.unmodelled or node.settings.text("CUDA_VISIBLE_DEVICES"):
            return ""
        counts = Counter(filter(None, node.homes))
        shared = (nic for nic, count in counts.items() if count > 1)
        return "; ".join(
            f"GPU {listed(at for at, home in enumerate(node.homes) if home is nic)} are nearest to {nic.name}"
            for nic in shared
        )

    if found := {node.name: text for node in nodes if (text := sharing(node))}:
        yield Finding(
            code="gpu-nic-affinity",
            severity="warning",
            hosts=list(found),
            message=f"There is a NIC for each GPU on {listed(found)}, and the PCI tree sends several through one.",
            evidence=capped(per_host(list(found), found.__getitem__)),
            fix=TOPOLOGY_FIX,
        )


def strays(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    spare = case.model.auxiliary
    found = {node.name: own for node in nodes if (own := [n.endpoint for n in node.lanes if n.endpoint in spare])}
    given = [case.now.nodes[host] for host in found if len(found[host]) < len(case.now.nodes[host].lanes)]
    if given:
        reached = any(lane.endpoint in spare for node in given for nic in node.usable for lane in nic.lanes)
        hosts = [node.name for node in given]
        yield Finding(
            code="hca-selection",
            severity="warning" if reached else "info",
            hosts=hosts,
            message=f"NCCL is also given ports that look meant for storage or management on {listed(hosts)}"
            + (", and may send through them." if reached else ", though it should prefer the GPUs' own."),
            evidence=capped(
                per_host(
                    hosts, lambda host: listed(f"{e.name} ({e.port.link_layer}, {e.speed:g} Gb/s)" for e in found[host])
                )
            ),
            fix=own_ports(case, given),
        )


def gpu_direct(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    discrete = (node for node in nodes if node.host.gpus and not any(gpu.integrated for gpu in node.host.gpus))
    near = (n for n in discrete if any(beside(gpu, lane.endpoint) for gpu in n.host.gpus for lane in n.lanes))
    off = [node for node in near if node.gpu_direct is False]
    if told := [node.name for node in off if node.refuses_gpu_direct]:
        yield Finding(
            code="gpudirect-off",
            severity="info",
            hosts=told,
            message=f"GPUDirect RDMA is switched off on {listed(told)}, so all data is copied through host memory.",
            evidence=present(case, told, "NCCL_NET_GDR_LEVEL"),
            fix="Unless that works around a fault, remove NCCL_NET_GDR_LEVEL.",
        )
    if hosts := [node.name for node in off if not node.refuses_gpu_direct]:
        yield Finding(
            code="gpudirect-off",
            severity="warning",
            hosts=hosts,
            message=f"GPUDirect RDMA is not available on {listed(hosts)}, so all data is copied through host memory.",
            evidence=["nvidia_peermem is not loaded, and DMA-BUF is not supported or is switched off"],
            fix="Use NVIDIA's open kernel modules with NCCL_DMABUF_ENABLE unset, or load the module:\n"
            "  sudo modprobe nvidia_peermem",
        )


def redirecting(node: Node) -> Iterator[str]:
    """The downstream ports at which traffic between a GPU and the NIC beside it would turn round."""
    states = node.host.known.redirecting if node.host.known else {}
    for gpu in node.host.gpus if any(states.values()) and node.gpu_direct is not False else []:
        for end in (lane.endpoint for lane in node.lanes if beside(gpu, lane.endpoint)):
            apart = set(bridges(gpu.pci_path)) ^ set(bridges(end.device.pci_path))
            yield from sorted(filter(states.get, apart))


def acs(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    if found := {node.name: own for node in nodes if (own := list(dict.fromkeys(redirecting(node))))}:
        commands = [
            f"  for b in {ports}; do sudo setpci -s $b ECAP_ACS+0x6.w=0000; done{paste.remark(ranges(hosts))}"
            for ports, hosts in grouped((" ".join(map(paste.word, own)), host) for host, own in found.items()).items()
        ]
        yield Finding(
            code="pcie-acs",
            severity="warning",
            hosts=list(found),
            message=f"ACS on {listed(found)} sends GPUDirect traffic through the CPU, which slows or breaks transfers.",
            evidence=capped(per_host(list(found), lambda host: f"{listed(found[host])} redirect peer traffic")),
            fix="\n".join(
                ["On bare metal, turn it off in the BIOS, or until the next boot with:", *capped(commands, 4)]
            )
            + "\nA virtual machine needs ACS: turn ATS on in the NICs instead.",
        )


def translated(node: Node) -> list[str]:
    """Grace needs its SMMU, so this is only for x86."""
    ends = [lane.endpoint for lane in node.lanes if (lane.endpoint.device.iommu or "").startswith("DMA")]
    direct = ends and node.host.known and node.host.known.architecture == "x86_64" and node.gpu_direct
    return [end.name for end in ends if direct and any(beside(gpu, end) for gpu in node.host.gpus)]


def iommu(case: Case, nodes: list[Node]) -> Iterator[Finding]:
    if found := {node.name: own for node in nodes if (own := translated(node)) and not any(redirecting(node))}:
        yield Finding(
            code="pcie-acs",
            severity="info" if observed.passed(case, "all_reduce") else "warning",
            hosts=list(found),
            message=f"The IOMMU on {listed(found)} translates for the NICs, which usually comes with ACS, and can slow "
            "or break GPUDirect.",
            evidence=capped(
                per_host(list(found), lambda host: f"{listed(found[host])}: the IOMMU group is of type DMA")
            ),
            fix="On bare metal, boot with iommu=pt, and turn ACS off in the BIOS if this shows ReqRedir+:\n"
            "  sudo lspci -vvv | grep ACSCtl",
        )


def check(case: Case) -> Iterator[Finding]:
    if case.uses_fabric:
        nodes = [node for node in case.now.known if node.transport in ("IB", "plugin") and not node.foreign]
        for subject in (left_out, strays, crowded, gpu_direct, acs, iommu):
            yield from subject(case, nodes)

"""What a line means and what to do about it, where the line says it all."""

from collections.abc import Iterable
from typing import NamedTuple

from inspector.checks.hosts import CONTAINER_FLAGS
from inspector.logs.events import Note, Warned
from inspector.logs.nccl import RankLog

ONE_INTERFACE = "Name a network that all hosts share in NCCL_SOCKET_IFNAME, and let the firewall pass every port on it."
EXACT_PORTS = "List the job's ports exactly, for each host if their names differ:\n  NCCL_IB_HCA==mlx5_0,mlx5_1"
MORE_SHARED_MEMORY = (
    "Start the container with --ipc=host or --shm-size=1g. In a pod, mount a memory emptyDir at /dev/shm."
)
CHECK_PLAN = "To check a launch command against the hosts and the model:\n  inspect plan hosts.yaml -- COMMAND"
ACS_MESSAGE = "The NIC was refused access to GPU memory, which usually means that ACS or the IOMMU blocks GPUDirect."
ACS_FIX = (
    "If the job works with NCCL_NET_GDR_LEVEL=0, turn ACS off on the PCIe bridges that show SrcValid+ in:\n"
    "  sudo lspci -vvv | grep ACSCtl"
)
GID_FIX = (
    "From NCCL 2.21 on, remove NCCL_IB_GID_INDEX. Before, set it on each host to the index of the RoCE v2 IPv4 "
    "entry that `show_gids` lists."
)
SAME_VALUE = "Give every rank the same value, and see that the launcher passes it on."
FIND_STRAY = "Make every rank issue the same collectives in the same order. `inspect hang` names the rank that strayed."


class Advice(NamedTuple):
    code: str
    message: str
    fix: str


# By the kind of NCCL's warning. Each is a fault of the process that logs it.
WARNINGS = {
    "shared-memory": Advice(
        "small-shm", "NCCL could not get shared memory: /dev/shm is too small.", MORE_SHARED_MEMORY
    ),
    "foreign-memory": Advice(
        "step-failed",
        "A rank could not open shared memory that a rank on the same host had made.",
        "Give the containers of a host one /dev/shm (--ipc=host), and load one NCCL version in all of them.",
    ),
    "duplicate-gpu": Advice(
        "step-failed",
        "Two ranks of one communicator use the same GPU.",
        "Start one rank for each GPU, and have each select its own before the first collective.",
    ),
    "duplicate-rank": Advice(
        "step-failed",
        "A rank's number is taken, or is beyond the size of the job.",
        "Give each host its own node rank and the same world size, and stop what is left of earlier runs.",
    ),
    "truncated": Advice(
        "step-failed",
        "The ranks disagree on the size of a message.",
        "Use one image and one environment on every host. If they already do, compare the ranks' calls with "
        "`inspect hang`.",
    ),
    "other-call": Advice("rank-diverged", "NCCL found that the ranks made different calls.", FIND_STRAY),
    "other-transport": Advice(
        "mixed-transports",
        "One rank uses RDMA and its peer TCP.",
        "Find the host whose log says `Using network Socket`, and repair its RDMA. Give every rank the same "
        "NCCL_IB_DISABLE and NCCL_NET_PLUGIN: a plugin ignores the first.",
    ),
    "link-layer": Advice("hca-selection", "NCCL paired an InfiniBand port with a RoCE port.", EXACT_PORTS),
    "port-count": Advice("hca-selection", "The ranks have different numbers of ports.", EXACT_PORTS),
    "no-queue": Advice(
        "hca-selection", "A port refused to make a queue, as storage NICs and EFA devices do.", EXACT_PORTS
    ),
    "unregistered": Advice(
        "memory-registration",
        "The NIC refused to register a buffer, which usually means that GPUDirect does not work.",
        "Load nvidia-peermem, or use the open kernel module for DMA-BUF. To go without GPUDirect:\n"
        "  NCCL_NET_GDR_LEVEL=0",
    ),
    "gid-table": Advice(
        "gid-index",
        "NCCL could not read the GID table, which in a pod has gaps or no entry.",
        "Attach a netdev of that NIC to the pod, and use a recent NCCL without NCCL_IB_GID_INDEX.",
    ),
    "no-partition": Advice(
        "ib-partition",
        "A port is not in the InfiniBand partition that NCCL_IB_PKEY_VALUE names.",
        "Correct the value, or have the subnet manager add the port. `inspect cluster hosts.yaml` compares the ports.",
    ),
    "root-subnet": Advice(
        "bootstrap-interface",
        "NCCL_COMM_ID names an address in a subnet that this host is not in.",
        f"Remove NCCL_COMM_ID. {ONE_INTERFACE}",
    ),
    "no-network": Advice(
        "no-rdma-device",
        "The network that NCCL_NET asks for could not be started.",
        f"Check NCCL_NET and NCCL_IB_HCA against `ibv_devinfo`. A container needs:\n  {CONTAINER_FLAGS}",
    ),
    "no-algorithm": Advice(
        "setting-invalid",
        "NCCL_ALGO or NCCL_PROTO is misspelt, or leaves an operation with no algorithm.",
        "Remove both. A switchless ring of four or more needs only:\n  NCCL_ALGO=Ring",
    ),
    "ring-build": Advice(
        "ring-build",
        "A community build for switchless rings refused these devices or settings.",
        "Follow its warning: it takes two ports and NCCL_IB_MERGE_NICS=0. Stock NCCL 2.30.7 takes four.",
    ),
    "port-event": Advice(
        "completion-error",
        "The NIC reported an error on a port or a queue pair.",
        "For a port error, look for a link flap in `dmesg`. For an access violation, compare the MTU at both ends.",
    ),
    "nvls": Advice(
        "step-failed",
        "NVLink multicast could not be set up, which is usually the fabric manager's doing.",
        "Reset the GPUs and restart nvidia-fabricmanager, or reboot. To go without multicast:\n  NCCL_NVLS_ENABLE=0",
    ),
    "peer-access": Advice(
        "step-failed",
        "Two GPUs of one host could not map each other's memory. The network is not at fault.",
        "Let one container see all of the host's GPUs, with --ipc=host. To go without:\n  NCCL_P2P_DISABLE=1",
    ),
    "nvml": Advice(
        "step-failed",
        "NCCL could not ask the driver about a GPU. The network is not at fault.",
        "Run `nvidia-smi` where the job runs. After a driver update, reboot; if only the container fails, restart it.",
    ),
    "gpu-memory": Advice(
        "step-failed",
        "NCCL could not allocate memory. The network is not at fault.",
        "Leave more memory free beside the model, and look for other processes in `nvidia-smi`.",
    ),
    "cuda": Advice(
        "step-failed",
        "A CUDA call failed inside NCCL. The network is not at fault.",
        "Check that the driver supports this build's CUDA version, and look for Xid errors in `dmesg`.",
    ),
}
# By another program's line. These stop a job whatever its peers do.
REFUSALS: dict[Note, Advice] = {
    "one-host": Advice(
        "gpu-count",
        "The plan needs more GPUs than this host has, and vLLM was not told of other hosts.",
        "Lower the parallel sizes, or give --nnodes, --node-rank and --master-addr on each host, or "
        f"--distributed-executor-backend ray. {CHECK_PLAN}",
    ),
    "few-gpus": Advice(
        "gpu-count",
        "The plan needs more GPUs than Ray can give it.",
        "See in `ray status` that every host has joined and that its GPUs are free, and set VLLM_HOST_IP on each host "
        f"to the address that Ray knows it by. {CHECK_PLAN}",
    ),
    "no-gpu": Advice(
        "gpu-count",
        "A rank was given a GPU that its host does not have.",
        "vLLM takes TP x PP x DP GPUs, and torchrun --nproc-per-node on each host. Lower them, add hosts, or widen "
        f"CUDA_VISIBLE_DEVICES. {CHECK_PLAN}",
    ),
    "uneven-ranks": Advice(
        "gpu-count",
        "The parallel sizes do not fit the number of hosts or ranks.",
        f"The number of hosts must divide the ranks, and TP x PP must divide them too. {CHECK_PLAN}",
    ),
    "indivisible": Advice(
        "indivisible",
        "A dimension of the model cannot be split over that many ranks.",
        "Lower the tensor-parallel size, and put the other GPUs into pipeline parallelism. For the experts of an FP8 "
        f"model, turn expert parallelism on. {CHECK_PLAN}",
    ),
    "old-library": Advice(
        "nccl-shadowed",
        "A libnccl that is too old for this PyTorch was loaded before its own.",
        "Take it out of LD_PRELOAD and LD_LIBRARY_PATH, or upgrade it. `inspect verify` shows what each rank loads.",
    ),
    "no-library": Advice(
        "nccl-unloadable",
        "libnccl could not be opened.",
        "Install the nvidia-nccl wheel in the job's environment, and check VLLM_NCCL_SO_PATH and SGLANG_NCCL_SO_PATH.",
    ),
    "gloo-interface": Advice(
        "gloo-interface",
        "Gloo was given an interface or a name that has no address on this host.",
        "Set GLOO_SOCKET_IFNAME on each host to the exact name of its management interface in `ip -brief address`.",
    ),
    "port-taken": Advice(
        "step-failed",
        "The rendezvous port is in use, so the job failed before NCCL could matter.",
        "Stop what is left of an earlier run (`ss -ltnp` shows it), or choose another --master-port.",
    ),
    "queue-unbound": Advice(
        "engine-address",
        "The engine was told to listen on an address that this host does not have.",
        "Give each host its own address in VLLM_HOST_IP or SGLANG_HOST_IP, and not one from a file that all share.",
    ),
    "mismatch": Advice("rank-diverged", "PyTorch found that the ranks made different calls.", FIND_STRAY),
    "bus-error": Advice(
        "small-shm", "A process died of a bus error, which usually means that /dev/shm is full.", MORE_SHARED_MEMORY
    ),
}
# These also follow from a fault on another host, so they are the cause only if there is no other.
WAITS: dict[Note, Advice] = {
    "awaits-gpus": REFUSALS["few-gpus"],
    "no-store": Advice(
        "bootstrap-interface",
        "A rank could not reach PyTorch's rendezvous, so the job failed before NCCL could matter.",
        "See that rank 0 started. Give it an address that every host reaches (--master-addr, --dist-init-addr or "
        "VLLM_HOST_IP), use host networking, and let the firewall pass that port.",
    ),
    "not-joined": Advice(
        "step-timeout",
        "Some ranks never joined PyTorch's rendezvous, so the job failed before NCCL could matter.",
        "Read the other hosts' logs. Each needs the same master address and world size, and a node rank of its own.",
    ),
    "no-root": Advice(
        "step-timeout",
        "The first rank of a group never began to create its communicator. The ranks that report it were waiting.",
        "Read that rank's log: it crashed, skipped the call, or was still busy. If it is only slow, raise the "
        "`timeout` of init_process_group.",
    ),
}


def advice_for(logs: Iterable[RankLog]) -> Advice | None:
    """For the first warning that has any."""
    warned = (WARNINGS[one.kind] for log in logs for one in log.of(Warned) if one.kind in WARNINGS)
    return next(warned, None)


# What NCCL's own diagnostics can report: the code, the message and the fix.
DIAGNOSED: dict[Note, tuple[str, str, str]] = {
    "slow-rank": (
        "slow-link",
        "NCCL's diagnostics measured a rank whose bandwidth is far from the others'.",
        "Measure each link with `inspect links`.",
    ),
    "differing-setting": (
        "setting-mismatch",
        "NCCL's diagnostics found settings that differ.",
        SAME_VALUE,
    ),
    "failed-diagnostic": (
        "step-failed",
        "One of NCCL's own diagnostics did not pass.",
        "For the details, rerun with:\n  NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=DIAG",
    ),
}

"""The settings in which a live run differs from the job. Its passing says nothing about the job's values."""

from inspector.facts.snapshot import Host
from inspector.model.nccl.settings import Settings

# The controller keeps the deadlines, so torch must neither end a rank nor write a dump (ProcessGroupNCCL.cpp).
TORCH: dict[str, str | None] = {
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",
    "TORCH_NCCL_ENABLE_MONITORING": "0",
    "TORCH_NCCL_DUMP_ON_TIMEOUT": "0",
    "TORCH_NCCL_DESYNC_DEBUG": "0",
    "TORCH_NCCL_TRACE_BUFFER_SIZE": "0",
    "TORCH_FR_BUFFER_SIZE": "0",
    "TORCH_NCCL_DEBUG_INFO_PIPE_FILE": None,
    "TORCH_NCCL_BLOCKING_WAIT": "0",  # it sleeps between polls, which would be measured as latency
    "TORCH_NCCL_USE_COMM_NONBLOCKING": "0",  # or some releases return from init before NCCL has finished it
    "TORCH_DISTRIBUTED_DEBUG": None,  # DETAIL puts a Gloo group in front of every NCCL call
    "TORCH_GLOO_LAZY_INIT": None,  # every pair is to be tried
}
SUBSYSTEMS = "INIT,BOOTSTRAP,ENV,NET"
LOGGING: dict[str, str | None] = {
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_LEVELS": None,
    "NCCL_DEBUG_SUBSYS": SUBSYSTEMS,
    "NCCL_DEBUG_FILE": "/dev/stderr",  # NCCL truncates this file, and buffers standard output
}
PORTS_OF_A_JOB: dict[str, str | None] = {"NCCL_COMM_ID": None, "NCCL_RAS_ENABLE": "0"}


def in_conf_file(host: Host, name: str) -> bool:
    return bool(host.known and any(name in file.values for file in host.known.conf_files))


def retry_counts(settings: Settings, expect_failure: bool) -> dict[str, str]:
    """Return counts that make a failure show within seconds. The run never gets more tries than the job."""
    # A cold ARP cache can time out once on a sound link, so a run that should pass gets more tries.
    over_rdma = 1 if expect_failure else 3
    most = {"NCCL_IB_MQP_RETRY_CNT": over_rdma, "NCCL_IB_RETRY_CNT": over_rdma, "NCCL_SOCKET_RETRY_CNT": 5}
    return {name: str(min(count, settings.number(name, count))) for name, count in most.items()}


def blocking_calls(settings: Settings) -> dict[str, str]:
    """Return what makes NCCL block where the run has told torch that it does. NCCL's variable wins over torch's.

    A job that sets only NCCL's keeps it, because torch then fails in that job too.
    """
    if settings.text("TORCH_NCCL_USE_COMM_NONBLOCKING") == "1" and settings.number("NCCL_COMM_BLOCKING", 1) == 0:
        return {"NCCL_COMM_BLOCKING": "1"}
    return {}


def replacements(host: Host, expect_failure: bool = False) -> dict[str, str | None]:
    """Return the values that a host's ranks get in place of the job's. None removes a variable."""
    settings = Settings.of(host)
    dump_files = (name for name in settings.variables if name.endswith("_DUMP_FILE"))
    # Removing a variable would only uncover the value in a nccl.conf.
    no_dumps = {name: "/dev/null" if in_conf_file(host, name) else None for name in dump_files}
    retries = retry_counts(settings, expect_failure)
    return {**TORCH, **blocking_calls(settings), **LOGGING, **PORTS_OF_A_JOB, **no_dumps, **retries}


def untested(host: Host) -> set[str]:
    """Return the variables that the job has on this host, and that a live run changes or removes."""
    variables = Settings.of(host).variables
    return {name for name, value in replacements(host).items() if name in variables and variables[name].value != value}

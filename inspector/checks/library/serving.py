"""A job that is up: whether it runs the libnccl that its variables name, and whether it finishes a request."""

from collections.abc import Iterator

from inspector.agent.resolution import ENGINE_VARIABLES
from inspector.checks.common.libraries import named
from inspector.checks.common.processes import Worker, workers
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, Evidence, Unknown, facts, on_hosts
from inspector.checks.fixes import Command, set_env
from inspector.checks.registry import check
from inspector.wording import grouped, listed


def runs_named_file(worker: Worker, variable: str) -> bool:
    """Return whether the process has mapped the file that the variable names. Several may name one file."""
    environment = worker.process.environment
    file = environment[variable]
    return any(
        mapping.library.path == file or environment.get(mapping.chosen_by or "") == file
        for mapping in worker.process.mapped
    )


@check("nccl-shadowed", only_in=("verify",))
def variable_is_ignored(context: Context) -> Iterator[Diagnostic]:
    """Yield the hosts where no process runs the named file. An API server beside the workers never opens it."""
    for variable in ENGINE_VARIABLES:
        told = [worker for worker in workers(context) if "/" in worker.process.environment.get(variable, "")]
        by_host = grouped((worker.host.name, worker) for worker in told)
        ignoring = {
            host: group[0]
            for host, group in by_host.items()
            if not any(runs_named_file(worker, variable) for worker in group)
        }
        if ignoring:
            yield Diagnostic(
                code="nccl-shadowed",
                severity="error",
                basis="observed",
                places=on_hosts(ignoring),
                message=f"{variable} names one libnccl, and the job on {listed(ignoring)} runs another.",
                evidence=facts(
                    f"{worker}: {variable}={worker.process.environment[variable]}, and it runs {named(worker.library)}"
                    for worker in ignoring.values()
                ),
                fix=(
                    "If the variable is for another engine, name the job's with --engine. Otherwise the engine has "
                    "ignored it or could not open the file: see that it is there, and load it for every caller.",
                    *set_env(
                        {"LD_PRELOAD": next(iter(ignoring.values())).process.environment[variable]}, list(ignoring)
                    ),
                ),
                subject=variable,
            )


@check("request-failed", only_in=("verify",))
def request_was_not_finished(context: Context) -> Iterator[Diagnostic | Unknown]:
    completion = context.run.completion
    if completion and completion.outcome == "not-sent":
        yield Unknown([], f"no request could be made at {completion.url}: {completion.detail}")
    elif completion and completion.outcome == "failed":
        yield Diagnostic(
            code="request-failed",
            severity="error",
            basis="observed",
            places=(),
            message="The server lists its model, and did not finish a request.",
            evidence=(Evidence(f"{completion.url}, after {completion.seconds} s: {completion.detail}", "observation"),),
            fix=(
                "A rank may be dead or stuck. Look for the first error in each host's log, and ask the ranks:",
                Command("inspect hang hosts.yaml"),
                "If the server is only busy, give it longer with --timeout.",
            ),
        )

"""An operation that is predicted to fail is an error, even where no other check can say why."""

from collections.abc import Iterator

from inspector.checks.common.paths import examples, failing_paths, hosts_at_fault
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, on_hosts
from inspector.checks.registry import check
from inspector.wording import listed


@check("no-cable", needs=("gpus", "libnccl", "network"))
def failing_operations(context: Context) -> Iterator[Diagnostic]:
    prediction = context.prediction
    operations = [name for name in context.required if prediction.operations[name] == "fails"]
    if operations and context.all_connections_matter:
        paths = list(failing_paths(prediction.all_uses(context.required)))
        yield Diagnostic(
            code="no-cable",
            severity="error",
            places=on_hosts(hosts_at_fault(prediction, (path.hosts for path in paths))),
            message=f"{listed(operations)} would join hosts that have no working link.",
            evidence=examples(paths),
            fix=("List the hosts in the order of their cables, and set NCCL_ALGO=Ring on a ring of four or more.",),
            yields_to="earlier-error",
        )

"""A saved run under other conditions. Its live run says nothing about those, but a failure in it is never dropped."""

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from inspector.facts.run import EarlierFailure, Run
from inspector.facts.snapshot import Snapshot

if TYPE_CHECKING:
    from inspector.checks.diagnostic import Diagnostic


def settings_in_rank_order(snapshot: Snapshot) -> list[tuple[str, dict[str, str]]]:
    from inspector.model.nccl.settings import Settings

    return [
        (host.name, {name: variable.value for name, variable in Settings.of(host).variables.items()})
        for host in snapshot.hosts
    ]


def is_what_was_run(run: Run, snapshot: Snapshot) -> bool:
    """Return whether these are the run's hosts, in its order and with its settings."""
    return settings_in_rank_order(snapshot) == settings_in_rank_order(run.snapshot)


def unpredicted_errors(run: Run, command: Literal["cluster", "verify"]) -> list["Diagnostic"]:
    """Return the errors that a command finds in the run, and would not find in its facts alone."""
    from inspector.checks.context import Context
    from inspector.checks.engine import judge
    from inspector.checks.questions import ClusterQuestion, LibraryQuestion

    question = ClusterQuestion if command == "cluster" else LibraryQuestion
    context = Context(run, command)
    errors = [entry for entry in judge(question(context)).entries if entry.diagnostic.severity == "error"]
    if not errors:
        return []
    from_facts = judge(question(Context(replace(run, live=None), command, like=context))).diagnostics
    predicted = {diagnostic.code for diagnostic in from_facts if diagnostic.severity == "error"}
    unpredicted = []
    for entry in errors:
        if entry.witness == "unexplained" or entry.diagnostic.code not in predicted:
            unpredicted.append(entry.diagnostic)
        else:
            unpredicted += entry.presumed_effects
    return unpredicted


def failures_beyond_the_facts(run: Run) -> list[EarlierFailure]:
    """Return the failures that only a live run showed. A prediction cannot say that other conditions end them."""
    if not run.live:
        return run.earlier_failures
    errors = unpredicted_errors(run, "cluster")
    if not run.live.has_failure:  # ranks that got through may still have loaded another library
        errors += [error for error in unpredicted_errors(run, "verify") if error not in errors]
    in_init = any(rank.steps.get("init") in ("failed", "timeout") for rank in run.live.ranks)
    failures = [
        EarlierFailure(error.code, [] if error.names_who_noticed else error.hosts, error.message, in_init)
        for error in errors
    ]
    failures += [EarlierFailure("host-unreachable", [host], "It was lost during the run.") for host in run.live.lost]
    return run.earlier_failures + failures


def without_live_run(run: Run, snapshot: Snapshot) -> Run:
    """Return the run on other hosts or settings. A failure stays with it unless all the hosts at fault have gone."""
    names = {host.name for host in snapshot.hosts}
    failures = [
        replace(failure, hosts=[host for host in failure.hosts if host in names])
        for failure in failures_beyond_the_facts(run)
        if not failure.hosts or names.intersection(failure.hosts)
    ]
    bench = run.bench if len(names) == len(run.snapshot.hosts) else None
    return replace(run, snapshot=snapshot, live=None, bench=bench, earlier_failures=failures)


def with_settings(run: Run, snapshot: Snapshot) -> Run:
    """Return the run with the settings of `snapshot`. It keeps a live run that failed with these very settings."""
    if run.live and is_what_was_run(run, snapshot) and (run.live.has_failure or failures_beyond_the_facts(run)):
        return replace(run, snapshot=snapshot)
    return without_live_run(run, snapshot)

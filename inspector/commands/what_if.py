"""A saved run under other conditions. Its live run says nothing about those, but a failure in it is never dropped."""

from msgspec.structs import replace

from inspector.facts.run import EarlierFailure, Run
from inspector.facts.snapshot import Snapshot


def settings_in_rank_order(snapshot: Snapshot) -> list[tuple[str, dict[str, str]]]:
    from inspector.model.nccl.settings import Settings

    return [
        (host.name, {name: variable.value for name, variable in Settings.of(host).variables.items()})
        for host in snapshot.hosts
    ]


def is_what_was_run(run: Run, snapshot: Snapshot) -> bool:
    """Return whether these are the run's hosts, in its order and with its settings."""
    return settings_in_rank_order(snapshot) == settings_in_rank_order(run.snapshot)


def failures_beyond_the_facts(run: Run) -> list[EarlierFailure]:
    """Return the errors that only a live run showed. A prediction cannot say that other conditions end them."""
    from inspector.checks.context import Context
    from inspector.checks.engine import judge
    from inspector.checks.questions import ClusterQuestion

    if not (run.live and run.live.has_failure):
        return run.earlier_failures
    from_facts = judge(ClusterQuestion(Context(replace(run, live=None))))
    predicted = {finding.code for finding in from_facts.findings if finding.severity != "info"}
    return run.earlier_failures + [
        EarlierFailure(finding.code, finding.hosts, finding.message)
        for finding in judge(ClusterQuestion(Context(run))).findings
        if finding.severity == "error" and finding.code not in predicted
    ]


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
    if run.live and run.live.has_failure and is_what_was_run(run, snapshot):
        return replace(run, snapshot=snapshot)
    return without_live_run(run, snapshot)

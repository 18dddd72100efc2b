"""What the usual checks observe in the small runs of `inspect hang --bisect`."""

from collections.abc import Iterator
from dataclasses import replace

from inspector.checks.common.bisection import FailedPhase
from inspector.checks.context import Context
from inspector.checks.diagnostic import Diagnostic, Evidence, Place, on_hosts
from inspector.checks.engine import judge
from inspector.checks.questions import ClusterQuestion
from inspector.checks.registry import ANY_CODE, check
from inspector.facts.hang import Trial
from inspector.facts.run import Run
from inspector.wording import grouped


def causes_of(phase: FailedPhase, trial: Trial) -> Iterator[Diagnostic]:
    """Yield what was observed. A prediction about the trial would miss the other hosts."""
    entries = judge(ClusterQuestion(Context(Run(trial.snapshot, trial.live)))).entries
    errors = [
        entry for entry in entries if (entry.diagnostic.basis, entry.diagnostic.severity) == ("observed", "error")
    ]
    for entry in errors[:1] or [entry for entry in entries if entry.relations.blocks_ready]:
        found = entry.diagnostic
        hosts = trial.hosts if found.names_who_noticed or not found.hosts else found.hosts
        ranks = (
            Place(rank.host, rank=phase.cluster.rank_numbers[rank.host][rank.gpu])
            for rank in trial.live.ranks
            if rank.host in hosts
        )
        evidence = found.evidence
        if len(trial.hosts) > 1:
            evidence += (Evidence(f"Ranks in these lines are those of the pair, with {trial.hosts[0]} first."),)
        yield replace(
            found,
            places=(*on_hosts(host for host in trial.hosts if host in hosts), *ranks),
            message=f"Phase {phase.number} fails on {trial.subject}. {found.message}",
            evidence=evidence,
            subject=trial.subject,
        )


@check(ANY_CODE)
def failed_trials(phase: FailedPhase) -> Iterator[Diagnostic]:
    causes = [cause for trial in phase.trials if not trial.passed for cause in causes_of(phase, trial)]
    host = phase.host_in_every_failure
    if not host:
        yield from causes
        return
    places = tuple(Place(host, rank=rank) for rank in phase.cluster.rank_numbers[host])
    for first, *others in grouped((cause.code, cause) for cause in causes).values():
        other_links = tuple(Evidence(other.message, "observation") for other in others)
        yield replace(first, places=places, evidence=first.evidence + other_links)

"""The public Python interface. Each function does what the command of its name does, and returns the report."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from inspector.checks.case import Case
from inspector.checks.finding import Finding
from inspector.checks.logs.diagnosis import diagnose
from inspector.errors import InputError
from inspector.live.visit import Options
from inspector.logs.scan import scan
from inspector.nccl.block import Engine
from inspector.report import build, forms, playbooks
from inspector.report import logs as log_report
from inspector.report import verify as verification
from inspector.report.logs import LogReport
from inspector.report.model import BlockReport, Report
from inspector.report.verify import Verification
from inspector.tasks import runs
from inspector.tasks.keeping import Keeper
from inspector.tasks.source import Opened, check_timeout, earlier_run, open_source, parse_operations

__all__ = [
    "BlockReport", "Finding", "InputError", "LogReport", "Report", "Verification",
    "cluster", "env", "explain", "logs", "render", "verify",
]  # fmt: skip

File = str | os.PathLike[str]
Source = File | Sequence[str]  # hosts.yaml or a saved run; or the hosts in rank order
Settings = Mapping[str, str | int]


def _file(source: Source | None) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def _assignment(name: str, value: object) -> str:
    """NCCL would not read `True` as 1."""
    if not isinstance(value, str | int):
        raise InputError(f"env: {name} is {value!r}; give a text or a whole number")
    return f"{name}={int(value) if isinstance(value, bool) else value}"


def _open(source: Source, settings: Settings | None) -> Opened:
    overrides = [_assignment(name, value) for name, value in (settings or {}).items()]
    if isinstance(source, str | os.PathLike):
        return open_source(Path(source), None, overrides)
    return open_source(None, ",".join(source), overrides)


def _options(timeout: float, accept_new_host_keys: bool, force: bool = False) -> Options:
    check_timeout(timeout)
    return Options(timeout, accept_new_host_keys, force)


def cluster(
    source: Source,
    *,
    run: bool = True,
    operations: Iterable[str] = (),
    since: File | None = None,
    save: File | None = None,
    env: Settings | None = None,
    force: bool = False,
    redact: bool = False,
    timeout: float = 30,
    accept_new_host_keys: bool = False,
) -> Report:
    """Probes the hosts, predicts every connection and, unless `run` is false, runs NCCL."""
    insisted = parse_operations(operations if isinstance(operations, str) else ",".join(operations))
    opened = _open(source, env)
    earlier = earlier_run(Path(since), opened) if since else None
    keeper = Keeper(_file(save), redact, warnings.warn, _file(source), _file(since))
    done = runs.of_cluster(opened, _options(timeout, accept_new_host_keys, force), run, insisted)
    keeper.keep(done, earlier)
    return keeper.report(build.build(Case(done), since=earlier))


def env(
    source: Source,
    *,
    engine: Engine | None = None,
    verify: bool = False,
    trace: bool = True,
    env: Settings | None = None,
    force: bool = False,
    redact: bool = False,
    timeout: float = 30,
    accept_new_host_keys: bool = False,
) -> BlockReport:
    """The hosts as they would be with the block, which is the report's `environment` if it is `usable`."""
    if engine not in (None, *get_args(Engine)):
        raise InputError(f"{engine!r} is not an engine; choose from {', '.join(get_args(Engine))}")
    options, keeper = _options(timeout, accept_new_host_keys, force), Keeper(None, redact, warnings.warn)
    solved = runs.with_block(_open(source, env), options, engine, (), trace, verify)
    keeper.keep(solved.run, solved.after.run)
    return keeper.report(build.of_block(solved.block, solved.after))


def verify(
    source: Source,
    *,
    require: str | None = None,
    run: bool = False,
    save: File | None = None,
    env: Settings | None = None,
    force: bool = False,
    redact: bool = False,
    timeout: float = 30,
    accept_new_host_keys: bool = False,
) -> Verification:
    """Which libnccl every rank loads, and why."""
    opened, keeper = _open(source, env), Keeper(_file(save), redact, warnings.warn, _file(source))
    done = runs.of_libraries(opened, _options(timeout, accept_new_host_keys, force), require, run, None)
    keeper.keep(done)
    return keeper.report(verification.build(Case(done), runs.has_processes(done)))


def logs(
    *paths: File,
    cluster: Source | None = None,
    redact: bool = False,
    timeout: float = 30,
    accept_new_host_keys: bool = False,
) -> LogReport:
    """The first cause in these files and folders. `cluster` adds the hosts' facts."""
    if not paths:
        raise InputError("name log files or folders")
    job, keeper, snapshot = scan([Path(path) for path in paths]), Keeper(None, redact, warnings.warn), None
    if cluster is not None:
        keeper.keep(done := runs.of_facts(_open(cluster, None), _options(timeout, accept_new_host_keys)))
        snapshot = done.snapshot
    return keeper.report(log_report.build(diagnose(job, snapshot)))


def render(report: Report, form: str = "text") -> str:
    """`form` is text, json, markdown, html or junit."""
    return forms.render(report, form)


def explain(code: str) -> str:
    """A finding's playbook, in Markdown."""
    return playbooks.read(code)

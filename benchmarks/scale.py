"""CPU time and peak memory of four commands on 1,024 constructed hosts, beside 102.

python -m benchmarks.scale [--only NAME] [--repeats 3]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SMALL, LARGE = 102, 1024
PLAN = ["plan", "--engine", "megatron", "--tp", "8", "--pp", "2"]
COMMANDS = {"report": ["cluster"], "env": ["env"], "links": ["links"], "plan": PLAN}
FABRICS = ("isolated", "graphs", "faulty", "infiniband", "routed", "leaves")


def write(fabric: str, size: int, path: Path) -> None:
    from inspector.facts import store
    from inspector.facts.run import Run
    from tests.support import datacentre, measurements

    if fabric == "faulty":
        snapshot = datacentre.cluster(size, CROSS_NIC=0)
        datacentre.pull_cable(snapshot.hosts[size // 3], 5)
    elif fabric == "graphs":
        snapshot = datacentre.with_graphs(datacentre.cluster(size))
    else:
        snapshot = datacentre.cluster(size, fabric)
    store.save(Run(snapshot), path)
    store.save(Run(measurements.passed(snapshot, 390.0)), path.with_suffix(".links"))


def measure(arguments: list[str]) -> tuple[float, float]:
    """Seconds of CPU time, and megabytes, of the whole process."""
    program = Path(sys.executable).with_name("inspect")
    process = subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert process.stderr
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1, 3) or "Traceback" in errors:
        raise SystemExit(f"inspect {' '.join(arguments)} failed:\n{errors}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FABRICS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"| Fabric | Command | {SMALL} hosts | {LARGE:,} hosts | Time | Memory |\n|---|---|---|---|---|---|")
    # A child starts with its parent's peak memory, so the snapshots are made elsewhere.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        for fabric in [options.only] if options.only else FABRICS:
            paths = [Path(folder, f"{size}.json") for size in (SMALL, LARGE)]
            list(pool.map(write, [fabric] * 2, (SMALL, LARGE), paths))
            for name, command in COMMANDS.items():
                files = [path.with_suffix(".links") if name == "links" else path for path in paths]
                small, large = (min(measure([*command, str(file)]) for _ in range(options.repeats)) for file in files)
                cells = [f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)]
                cells += [f"{after / before:.1f} x" for before, after in zip(small, large, strict=True)]
                print(f"| {' | '.join([fabric, name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()

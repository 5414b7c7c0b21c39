"""Time every command and public function on a small input and on one ten times as large.

    python scripts/bench_all.py WORK [--only NAME...]

Each job of bench_all_jobs.py runs as a process of its own. Its row gives wall and processor
seconds from start to exit, and peak memory. The rows under it give the time spent inside each
public function, where start-up cannot hide a step that grows faster than its input. Ratios over 12
are bold. Inputs are made from seeds, once, and stay in WORK. Run it on an idle machine.
The demos take minutes, and run only if `--only` names them.

This process stays small, because on Linux a child's peak memory starts at its parent's.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import typer
from bench_all_jobs import CLASSES, INPUTS, JOBS, TOOLS, Job

LAUNCH = [sys.executable, str(Path(__file__).with_name("bench_all_process.py"))]
SCALES = (1, 10)
MOST_RATIO = 12
HEADER = ["Job", "Large input", "Wall, s", "Ratio", "Processor, s", "Ratio", "Peak, MB"]


class Cost(NamedTuple):
    wall_s: float
    processor_s: float
    peak_mb: float | None = None


def _commands(words: str, command: Any) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{words} {name}", inner)


def untimed() -> list[str]:
    """The commands and public names that no job covers."""
    lines = [f"{line} " for job in JOBS.values() for line in job.lines]
    timed = {name for job in JOBS.values() for name in job.functions} | CLASSES
    missing = []
    for tool in TOOLS:
        commands = _commands(tool, typer.main.get_command(import_module(f"{tool}.cli.main").app))
        missing += [one for one in commands if not any(x.startswith(f"{one} ") for x in lines)]
        missing += sorted({f"{tool}.{name}" for name in import_module(tool).__all__} - timed)
    return missing


def run(name: str, work: Path, scale: int) -> dict[str, Cost]:
    """The whole process under "", then each function. What the job reads is made first."""
    job, folder = (JOBS | INPUTS)[name], work / f"scale-{scale}"
    for needed in job.needs:
        if not (folder / f"{needed}.json").exists():
            run(needed, work, scale)
    print(f"{name}, scale {scale}", file=sys.stderr)
    out, times, log = (folder / f"{name}{suffix}" for suffix in ("", ".json", ".log"))
    times.unlink(missing_ok=True)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    command = [*LAUNCH, name, str(scale), str(times)]
    with log.open("w") as printed:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=out, stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError(f"{name} failed. See {log}")
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    whole = Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_mb)
    return {"": whole} | {key: Cost(*cost) for key, cost in json.loads(times.read_text()).items()}


def _figures(costs: list[Cost]) -> Iterator[str]:
    walls, processors, peaks = zip(*costs, strict=True)
    for seconds in (walls, processors):
        yield " → ".join(f"{value:.2f}" for value in seconds)
        ratio = seconds[-1] / seconds[0]
        bold = "**" * (ratio > MOST_RATIO)
        yield f"{bold}{ratio:.1f}{bold}" if len(costs) > 1 else ""
    yield " → ".join(f"{peak:,.0f}" for peak in peaks if peak)


def rows(name: str, job: Job, work: Path) -> Iterator[list[str]]:
    runs = [run(name, work, scale) for scale in (SCALES if job.large else SCALES[:1])]
    for key in runs[0]:
        about = [f"↳ `{key}`", ""] if key else [name, job.large]
        yield [*about, *_figures([costs[key] for costs in runs])]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    usual = [name for name, job in JOBS.items() if not job.on_request]
    parser.add_argument(
        "--only", nargs="+", choices=JOBS, default=usual, metavar="NAME", help=", ".join(JOBS)
    )
    arguments = parser.parse_args()
    if missing := untimed():
        sys.exit(f"No job times {', '.join(missing)}. Add each to bench_all_jobs.py.")
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    failures = []
    for name in arguments.only:
        try:
            for row in rows(name, JOBS[name], arguments.work.resolve()):
                print(f"| {' | '.join(row)} |", flush=True)
        except ChildProcessError as error:
            failures.append(str(error))
    if failures:
        sys.exit("\n".join(dict.fromkeys(failures)))


if __name__ == "__main__":
    main()

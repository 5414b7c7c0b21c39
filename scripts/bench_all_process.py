"""One job of bench_all.py, run in its own folder: NAME SCALE TIMES.json."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

from bench_all_jobs import INPUTS, JOBS, TOOLS


def _clocks() -> tuple[float, float]:
    spent = os.times()
    return time.perf_counter(), time.process_time() + spent.children_user + spent.children_system


def watch(name: str) -> list[float]:
    """Wall and processor seconds inside a public function, which grow as it is called."""
    tool, short = name.split(".")
    package, seconds = import_module(tool), [0.0, 0.0]
    function: Callable[..., Any] = getattr(package, short)

    @wraps(function)
    def timed(*arguments: Any, **options: Any) -> Any:
        before = _clocks()
        result = function(*arguments, **options)
        for clock, now in enumerate(_clocks()):
            seconds[clock] += now - before[clock]
        return result

    setattr(package, short, timed)
    for module in [module for key, module in sys.modules.items() if key.startswith(f"{tool}.")]:
        if vars(module).get(short) is function:
            setattr(module, short, timed)
    return seconds


def run_line(line: str, scale: int) -> None:
    sys.argv = line.split()
    first, *words = sys.argv
    if first == "import":
        import_module(words[0])
    elif first in TOOLS:
        try:
            import_module(f"{first}.cli.main").main()
        except SystemExit as ending:
            if ending.code:
                raise
    else:
        getattr(import_module("bench_all_steps"), first)(scale, *map(Path, words))


def main(name: str, scale: str, times: str) -> None:
    job = (JOBS | INPUTS)[name]
    seconds = {function: watch(function) for function in job.functions}
    for line in job.lines:
        run_line(line.format(scale=scale), int(scale))
    if idle := [function for function, (wall, _) in seconds.items() if not wall]:
        sys.exit(f"{name} never called {', '.join(idle)}.")
    Path(times).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])

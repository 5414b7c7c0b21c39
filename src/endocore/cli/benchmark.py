"""How `bench` prints, in both tools."""

from dataclasses import asdict

from endocore.cli.terminal import print_json, print_table
from endocore.runtime.benchmark import Benchmark


def print_benchmark(result: Benchmark, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
        return
    rows = [
        ("Runtime", f"{result.runtime}, {result.precision}"),
        ("Frames", f"{result.frames:,} in {result.seconds:.1f} s"),
        ("Frames a second", f"{result.frames_per_second:.1f}"),
    ]
    if result.times_real_time:
        rows.append(("Times real time", f"{result.times_real_time:.1f}"))
    if result.peak_memory_mb:
        rows.append(("Peak memory", f"{result.peak_memory_mb:,.0f} MB"))
    rows += [(f"Latency, {name}", f"{ms:.1f} ms") for name, ms in result.latency_ms.items()]
    total = sum(result.split_ms.values())
    rows += [
        (f"Processor time, {step}", f"{ms:.1f} ms a frame ({ms / total:.0%})")
        for step, ms in result.split_ms.items()
    ]
    print_table(("Measure", "Value"), rows)

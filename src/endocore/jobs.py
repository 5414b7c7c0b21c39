"""Runs one job per video and keeps each result, so that a rerun skips what is finished."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from endocore.files import atomic_path
from endocore.terminal import progress


def run_jobs(
    jobs: Mapping[str, Callable[[], pd.DataFrame]], folder: Path | None, description: str
) -> Iterator[pd.DataFrame]:
    """Yield each job's table in order. A job's key must change whenever its result could."""
    for key, job in progress(jobs.items(), description, len(jobs)):
        if folder is None:
            yield job()
            continue
        path = folder / f"{key}.parquet"
        if not path.exists():
            with atomic_path(path) as partial:
                job().to_parquet(partial)
        yield pd.read_parquet(path)

"""Runs one job per video, here or on a cluster, and keeps each result so that a rerun skips it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import call
from pathlib import Path
from typing import TypeVar

import pandas as pd

from endocore.errors import InputError
from endocore.io.tables import write_table
from endocore.parallel.cluster import Cluster
from endocore.parallel.lanes import in_order
from endocore.progress import progress

ResultT = TypeVar("ResultT")
# A job that yields its table in parts never has all of it in memory.
Job = Callable[[], pd.DataFrame | Iterable[pd.DataFrame]]


def map_jobs(
    jobs: Iterable[Callable[[], ResultT]], cluster: Cluster | None = None, lanes: int = 1
) -> Iterator[ResultT]:
    """Each job's result, in order. Without a cluster, `lanes` jobs run at once."""
    if cluster:
        return cluster.map(jobs)
    # On the caller's own thread, Ctrl-C ends a long job at once.
    return map(call, jobs) if lanes == 1 else in_order(call, jobs, lanes)


def keep_table(path: Path, job: Job) -> Path:
    """Store the job's table at `path`, a Parquet file, unless it is there already."""
    if not path.exists():
        write_table(path, job())
        path.chmod(0o600)
    return path


def finish_jobs(
    jobs: Mapping[str, Job],
    folder: Path,
    description: str,
    cluster: Cluster | None = None,
    lanes: int = 1,
) -> Iterator[Path]:
    """Yield the file of each job's table, in order. A key must change whenever its result could.

    Only their owner may read them, so they are never less private than a table made from them.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    paths = {folder.resolve() / f"{key}.parquet": job for key, job in jobs.items()}
    todo = {
        path: partial(keep_table, path, job) for path, job in paths.items() if not path.exists()
    }
    finished = map_jobs(todo.values(), cluster, lanes)
    for path in progress(paths, description, len(paths)):
        if path in todo and not next(finished).exists():
            raise InputError(
                f"{folder}: a worker wrote its result where this machine cannot see it. "
                "Choose an output folder that all nodes share."
            )
        yield path


def _whole(job: Job) -> pd.DataFrame:
    result = job()
    return result if isinstance(result, pd.DataFrame) else pd.concat(result, ignore_index=True)


def run_jobs(
    jobs: Mapping[str, Job],
    folder: Path | None,
    description: str,
    cluster: Cluster | None = None,
    lanes: int = 1,
) -> Iterator[pd.DataFrame]:
    """Yield each job's table in order, and keep it in `folder` if there is one."""
    if folder is not None:
        return map(pd.read_parquet, finish_jobs(jobs, folder, description, cluster, lanes))
    tables = map_jobs((partial(_whole, job) for job in jobs.values()), cluster, lanes)
    return progress(tables, description, len(jobs))

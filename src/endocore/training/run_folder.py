"""A run's folder: claimed by one process, and never shared by two different runs."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from endocore.config import Settings, load_config, save_config
from endocore.errors import InputError, some_of
from endocore.io.files import read_json, write_json
from endocore.training.settings import MACHINE_KEYS

PACKAGES = ("deep2-ucmayo", "torch", "torchvision", "timm", "av", "numpy", "pandas")


def is_main_process() -> bool:
    """False in all but the first of the processes that `torchrun` starts."""
    return os.environ.get("RANK", "0") == "0"


def _differences(before: Any, now: Any, place: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key in sorted((before.keys() & now.keys()) - {*MACHINE_KEYS, "out"}):
            yield from _differences(before[key], now[key], f"{place}{key}.")
    elif before != now:
        yield f"`{place[:-1]}`"


def _check_same_run(folder: Path, config: Settings, data_key: str) -> None:
    stored = load_config(type(config), folder / "config.yaml").model_dump(mode="json")
    if changed := list(_differences(stored, config.model_dump(mode="json"))):
        raise InputError(
            f"{folder}: this run was started with another {some_of(changed)}. Resume with "
            f"--config {folder / 'config.yaml'}, or start a new run with another `out`."
        )
    if read_json(folder / "versions.json").get("data") != data_key:
        raise InputError(
            f"{folder}: the pictures or their labels have changed since this run was started. "
            "Start a new run with another `out`."
        )


@contextmanager
def open_run(folder: Path, config: Settings, *, resume: bool, data_key: str = "") -> Iterator[Path]:
    """Claim `folder` and record the resolved config and the versions in it.

    `data_key` fingerprints the training data, so that a run never resumes on other data.
    """
    if not is_main_process():
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another run is writing here. Choose another `out`.") from None
    try:
        contents = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if resume and "config.yaml" in contents:
            _check_same_run(folder, config, data_key)
        elif contents - {"versions.json"}:
            raise InputError(
                f"{folder}: is not empty, and a run never overwrites another. Add --resume to "
                "continue the run in it, or name another folder, as in out=runs/second."
            )
        else:
            versions = {name: version(name) for name in PACKAGES}
            versions |= {"python": platform.python_version(), "data": data_key}
            write_json(folder / "versions.json", versions)
            save_config(folder / "config.yaml", config)
        for leftover in folder.rglob(".partial-*"):
            leftover.unlink()
        yield folder
    finally:
        lock.release()

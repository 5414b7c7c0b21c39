"""Check a dataset, and convert it to another format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from deep2.data.assembly import assemble
from deep2.data.dataset import POLYP_KEY, Dataset
from deep2.data.exports.coco import write_coco
from deep2.data.exports.native import table_names, write_native
from deep2.data.loading import load_dataset, read_draft
from endocore.errors import InputError
from endocore.io.outputs import check_result


@dataclass(frozen=True)
class DatasetCheck:
    """A dataset without problems. `counts` has a row per split."""

    dataset: Dataset
    counts: pd.DataFrame


def _counts(dataset: Dataset) -> dict[str, int]:
    videos = dataset.videos
    return {
        "patients": videos["patient_id"].nunique(),
        "videos": int((~videos["still"]).sum()),
        "stills": int(videos["still"].sum()),
        "frames": int(videos["frames"].sum()),
        "polyps": len(dataset.polyps.drop_duplicates(POLYP_KEY)),
        "boxes": len(dataset.boxes),
        "negative_frames": sum(len(dataset.negative_frames(name)) for name in videos["video_id"]),
    }


def check_dataset(
    path: str | Path,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
) -> DatasetCheck:
    """Load a dataset with every file required, and compare the pictures of its splits."""
    dataset = assemble(
        read_draft(Path(path), format, labels), fps, require_files=True, find_copies=True
    )
    by_split = dataset.videos.groupby("split")["video_id"]
    rows = [{"split": name, **_counts(dataset.select(ids))} for name, ids in by_split]
    return DatasetCheck(dataset, pd.DataFrame(rows))


def convert_dataset(
    path: str | Path,
    out: str | Path,
    to: str | None = None,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    extract_frames: bool = False,
) -> Path:
    """Write a dataset as `native` or `coco` (the default for a .json `out`), and return where."""
    out = Path(out)
    as_file = out.suffix.lower() == ".json"
    to = to or ("coco" if as_file else "native")
    if to not in ("native", "coco"):
        raise InputError(f"Datasets cannot be written as `{to}`. Choose native or coco.")
    if to == "coco" and not as_file:
        out = out / "annotations.json"
    check_result(*((out.parent, [out.name]) if to == "coco" else (out, table_names(out))), [path])
    dataset = load_dataset(path, format, fps, labels)
    if to == "coco":
        write_coco(dataset, out, extract_frames)
    else:
        write_native(dataset, out)
    return out

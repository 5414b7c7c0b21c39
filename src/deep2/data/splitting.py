"""Split a native dataset by patient."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data.assembly import assemble
from deep2.data.dataset import Dataset
from deep2.data.formats import native
from deep2.data.leaks import patient_groups
from deep2.data.loading import read_draft
from endocore.account import accounting, mapped_columns
from endocore.errors import InputError, some_of
from endocore.io.outputs import keep_copy
from endocore.io.tables import write_table
from endocore.io.tables.paths import WORKBOOK_SUFFIXES

logger = logging.getLogger(__name__)


def _deal(count: int, shares: dict[str, float], fill_all: bool) -> list[str]:
    """Split names spread evenly over `count` places, so that any stretch gets its shares."""
    sizes = {name: max(fill_all, round(share * count)) for name, share in shares.items() if share}
    sizes[max(shares, key=shares.__getitem__)] += count - sum(sizes.values())
    places = [((n + 0.5) / size, name) for name, size in sizes.items() for n in range(size)]
    return [name for _, name in sorted(places)]


def _drawn(dataset: Dataset, file: Path, shares: dict[str, float], seed: int) -> pd.Series:
    """Each video's split. Patients who share a copy go as one, named after the first of them."""
    videos = dataset.videos
    groups = videos["patient_id"].groupby(patient_groups(dataset)).transform("min")
    placed = videos[videos["split"] != ""].groupby(groups)["split"]
    if len(torn := videos["video_id"][groups.map(placed.nunique()) > 1]):
        raise InputError(
            f"{file}: {some_of(torn)} have copies of the same picture or video, but are in "
            "different splits. Add --overwrite to make new splits, or delete the copies."
        )
    if (videos["split"] != "").all():
        raise InputError(f"{file}: every video has a split. Add --overwrite to make new ones.")
    joined = videos["video_id"][videos["patient_id"].groupby(groups).transform("nunique") > 1]
    if len(joined):
        logger.warning("%s: kept together because of copies: %s.", file, some_of(joined))
    chosen = placed.first().to_dict()
    with_polyps = set(groups[videos["video_id"].isin(dataset.polyps["video_id"])])
    waiting = np.random.default_rng(seed).permutation(sorted(set(groups) - chosen.keys())).tolist()
    waiting.sort(key=with_polyps.__contains__)
    if not chosen and len(waiting) < sum(map(bool, shares.values())):
        copies = f", since copies join {some_of(joined)}" if len(joined) else ""
        raise InputError(
            f"{file}: {len(waiting)} patients cannot fill the splits{copies}. Set --test 0."
        )
    chosen |= dict(zip(waiting, _deal(len(waiting), shares, not chosen), strict=False))
    return groups.map(chosen)


def _write_splits(path: Path, splits: pd.Series) -> None:
    """Write the splits into the table of videos.

    The user's headings stay. A workbook becomes a CSV file.
    """
    tables, files, _ = native.read_tables(path)
    videos, old = tables["videos"].assign(split=splits), files["videos"]
    flags = {name: "Int64" for name in ("still", "synthetic") if name in videos}
    videos = videos.astype(flags).rename(columns=mapped_columns())
    new = old if old.suffix.lower() in (".csv", ".parquet") else old.with_suffix(".csv")
    # A workbook beside the table holds the same cells, and would contradict it from now on.
    books = (book for book in old.parent.iterdir() if book.suffix.lower() in WORKBOOK_SUFFIXES)
    earlier = {old, *(book for book in books if book.stem.lower() == old.stem.lower())}
    copies = [keep_copy(file, "before-split").name for file in sorted(earlier)]
    write_table(new, videos)
    shutil.copymode(new.with_name(copies[0]), new)
    for file in earlier - {new}:
        file.unlink()
    if earlier != {new}:
        logger.warning(
            "The splits are in %s. The earlier table is kept as %s.", new, some_of(copies)
        )


def split_dataset(
    path: str | Path,
    val: float = 0.15,
    test: float = 0.15,
    seed: int = 0,
    overwrite: bool = False,
    labels: Sequence[str] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Fill the `split` column of the dataset's table of videos, and count what each split holds.

    Patients who have a split keep it, unless `overwrite`. Patients with and without polyps are
    shared out alike, and copies stay together. The earlier table stays beside the new one.
    The counts have `attrs["left_out"]`.
    """
    if not isinstance(path, str | Path):
        raise InputError("A split is written into a folder. Make one with `convert_dataset` first.")
    path = Path(path)
    if not native.recognises(path):
        raise InputError(f"{path}: has no videos.csv to edit. Run `deep2 data convert` first.")
    if not (val >= 0 and test >= 0 and val + test < 1 and seed >= 0):
        raise InputError(
            "--val and --test must be shares that add up to less than 1, and --seed must be 0 or "
            "more."
        )
    with accounting(columns) as account:
        draft = read_draft(path, "native", labels)
        account.check_columns()
        if overwrite:
            draft.videos["split"] = ""
        dataset, file = assemble(draft, None, require_files=True), draft.file("videos")
        if unknown := len(dataset.without_patient):
            logger.warning(
                "%s: %d videos have no patient_id, so each counts as one patient, unless it shares "
                "footage or an original with another.",
                file,
                unknown,
            )
        splits = _drawn(dataset, file, {"train": 1 - val - test, "val": val, "test": test}, seed)
        _write_splits(path, splits)
    polyps = dataset.videos["video_id"].map(
        dataset.polyps.groupby("video_id")["polyp_id"].nunique()
    )
    table = dataset.videos.assign(split=splits, polyps=polyps.fillna(0).astype(int))
    counts = {"patients": ("patient_id", "nunique"), "videos": ("video_id", "size")}
    counted = table.groupby("split").agg(**counts, polyps=("polyps", "sum")).reset_index()
    counted.attrs["left_out"] = list(map(asdict, account.left_out))
    return counted

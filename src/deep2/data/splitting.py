"""Split a native dataset by patient."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import checks
from deep2.data.dataset import split_name
from deep2.data.formats import native
from deep2.data.name_variants import look_alike_ids
from endocore.errors import InputError
from endocore.io.files import atomic_path
from endocore.io.tables import write_table

logger = logging.getLogger(__name__)


def _deal(count: int, shares: dict[str, float], fill_all: bool) -> list[str]:
    """Split names spread evenly over `count` places, so that any stretch gets its shares."""
    sizes = {name: max(fill_all, round(share * count)) for name, share in shares.items() if share}
    sizes[max(shares, key=shares.__getitem__)] += count - sum(sizes.values())
    places = [((n + 0.5) / size, name) for name, size in sizes.items() for n in range(size)]
    return [name for _, name in sorted(places)]


def _back_up(file: Path) -> None:
    backup = file.with_name(f"{file.stem}.before-split{file.suffix}")
    if not backup.exists():
        with atomic_path(backup) as partial:
            shutil.copyfile(file, partial)


def split_dataset(
    path: str | Path, val: float = 0.15, test: float = 0.15, seed: int = 0, overwrite: bool = False
) -> pd.DataFrame:
    """Fill the `split` column of the dataset's table of videos, and count what each split holds.

    Patients who have a split keep it, unless `overwrite`. Patients with and without polyps are
    shared out alike. The table as it first was stays beside it, as `videos.before-split.csv`.
    """
    path = Path(path)
    if not native.recognises(path):
        raise InputError(f"{path}: has no videos.csv to edit. Run `deep2 data convert` first.")
    if not (val >= 0 and test >= 0 and val + test < 1 and seed >= 0):
        raise InputError("--val and --test are shares that sum to under 1, and --seed is from 0.")
    tables, files, problems = native.read_tables(path)
    checks.refuse(problems)
    videos, file = tables["videos"], files["videos"]
    blank = pd.Series("", videos.index, dtype=str)
    given = videos.get("patient_id", blank)
    if unknown := (given == "").sum():
        logger.warning("%s: %d videos have no patient_id, so each counts as one.", file, unknown)
    patients = given.mask(given == "", videos["video_id"])
    splits = blank if overwrite else videos.get("split", blank).map(split_name)
    table = pd.DataFrame({"video_id": videos["video_id"], "patient_id": patients, "split": splits})
    alike = look_alike_ids(file, table[given != ""], ["patient_id"])
    checks.refuse([*alike, *checks.patients_across_splits(file, table)])
    if (splits != "").all():
        raise InputError(f"{file}: every video has a split. Add --overwrite to draw them anew.")

    chosen = dict(zip(patients[splits != ""], splits[splits != ""], strict=True))
    polyps = pd.concat([tables["boxes"], tables.get("polyps")]).groupby("video_id")["polyp_id"]
    table["polyps"] = videos["video_id"].map(polyps.nunique()).fillna(0).astype(int)
    with_polyps = set(patients[table["polyps"] > 0])
    waiting = (
        np.random.default_rng(seed).permutation(sorted(set(patients) - chosen.keys())).tolist()
    )
    waiting.sort(key=with_polyps.__contains__)
    shares = {"train": 1 - val - test, "val": val, "test": test}
    if not chosen and len(waiting) < sum(map(bool, shares.values())):
        raise InputError(f"{file}: {len(waiting)} patients cannot fill the splits. Set --test 0.")
    chosen |= dict(zip(waiting, _deal(len(waiting), shares, not chosen), strict=False))
    videos["split"] = table["split"] = patients.map(chosen)

    _back_up(file)
    flags = {name: "Int64" for name in ("still", "synthetic") if name in videos}
    written = file.with_suffix(".csv") if file.suffix.lower() == ".tsv" else file
    write_table(written, videos.astype(flags))
    if written != file:
        file.unlink()
    counts = {"patients": ("patient_id", "nunique"), "videos": ("video_id", "size")}
    return table.groupby("split").agg(**counts, polyps=("polyps", "sum")).reset_index()

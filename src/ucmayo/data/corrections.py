"""The frame grades that readers saved from reports, as a table of labelled pictures."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from endocore.errors import InputError, some_of
from endocore.io.files import key_of
from endocore.io.tables import read_table
from endocore.patients import is_placeholder, look_alike_ids
from ucmayo.data.origins import Origins
from ucmayo.data.video_ids import unknown_ids
from ucmayo.rule import check_grades

_PLACE = ["video_id", "part", "frame"]
_SAVED = {"video_id": str, "recording": str, "part": int, "frame": int, "informative": bool}


def recording_key(fingerprints: Iterable[str]) -> str:
    """Ties saved grades to their video without its path, which may name the patient."""
    # Led by a letter, so that no spreadsheet takes it for a number.
    return "r" + key_of(list(fingerprints))[:12]


def _read_saved(path: Path, origins: Origins) -> pd.DataFrame:
    saved = read_table(path, _SAVED | {"mayo": int}, others=False, may_be_empty=["mayo"])
    check_grades(saved["mayo"], saved["video_id"], path)
    for video_id, key in saved[["video_id", "recording"]].drop_duplicates().to_numpy():
        if key != recording_key(one.fingerprint for one in origins.get(video_id, ())):
            raise InputError(
                f"{path}: the frame table was not made from this recording of {video_id}. Give "
                "--frames the table from the report's folder, with its provenance file beside it."
            )
    return saved.assign(mayo=saved["mayo"].where(saved["informative"]), file=str(path))


def read_corrections(paths: Sequence[Path], origins: Origins) -> pd.DataFrame:
    """Saved files, or folders of them. A frame that was saved twice counts once."""
    files = [f for p in paths for f in (sorted(p.glob("corrections*.csv")) if p.is_dir() else [p])]
    tables = [_read_saved(file, origins) for file in files]
    if not sum(map(len, tables)):
        raise InputError(
            f"{some_of(paths) or 'No file'}: no saved grades. Save them from a video's report."
        )
    saved = pd.concat(tables, ignore_index=True).drop_duplicates([*_PLACE, "mayo", "informative"])
    if len(torn := saved[saved.duplicated(_PLACE, keep=False)].sort_values(_PLACE)):
        first, second = torn.iloc[0], torn.iloc[1]
        raise InputError(
            f"{first.file} and {second.file} differ on frame {first.frame} of {first.video_id}. "
            "A later save holds all of that reader's grades, so give only the one that counts."
        )
    return saved


def read_patients(path: str | Path, video_ids: Iterable[str]) -> pd.Series:
    """The patient of each video, from any table with both columns."""
    columns = {"video_id": str, "patient_id": str}
    table = read_table(path, columns, others=False, may_be_empty=columns).drop_duplicates()
    for fault in look_alike_ids(path, table["patient_id"]):
        raise InputError(fault)
    wanted = set(video_ids)
    unknown_ids(path, table["video_id"], wanted)
    named = [one != "" and not is_placeholder(one) for one in table["patient_id"]]
    table = table[table["video_id"].isin(wanted) & pd.Series(named, table.index, bool)]
    counts = table["video_id"].value_counts().reindex(sorted(wanted), fill_value=0)
    if len(unclear := counts.index[counts != 1]):
        raise InputError(f"{path}: give {some_of(unclear)} exactly one `patient_id`.")
    return table.set_index("video_id")["patient_id"]


def as_labels(saved: pd.DataFrame, frames: pd.DataFrame, origins: Origins) -> pd.DataFrame:
    """With each frame's file, its time in that file, and the crop that was given."""
    starts = frames.groupby(["video_id", "part"])["time_s"].transform("min")
    timed = frames[[*_PLACE, "synthetic"]].assign(time_s=(frames["time_s"] - starts).round(6))
    labels = saved.merge(timed, how="left", on=_PLACE)
    if len(lost := labels[labels["time_s"].isna()]):
        first = lost.iloc[0]
        raise InputError(
            f"{first.file}: frame {first.frame} of {first.video_id} is not in the frame table. "
            "Give the table that was scored at the report's --fps."
        )
    parts = [origins[name][part] for name, part in labels[["video_id", "part"]].to_numpy()]
    files, crops = [part.path for part in parts], [part.crop for part in parts]
    if absent := sorted({file for file in files if not file.is_file()}):
        raise InputError(
            f"{some_of(absent)}: no such video file, and training reads the frames from it. If it "
            "has moved, score it again from its new place."
        )
    return labels.assign(path=files, crop=crops).sort_values(_PLACE, ignore_index=True)

"""The native format: a folder of tables."""

import re
from pathlib import Path

import pandas as pd

from deep2.datasets.checks import refuse
from deep2.datasets.dataset import CORNERS, SPAN
from deep2.datasets.draft import Draft
from endocore.errors import InputError, did_you_mean
from endocore.tables import find_table, read_table, resolve_path

_FRAMES = dict.fromkeys(SPAN, int)
_VIDEO_COLUMNS: dict[str, type] = {"path": str, "split": str, "patient_id": str, "fps": float}
_VIDEO_COLUMNS |= {"frames": int, "width": int, "height": int, "still": bool, "synthetic": bool}
# Required and optional columns.
TABLES: dict[str, tuple[dict[str, type], dict[str, type]]] = {
    "videos": ({"video_id": str}, _VIDEO_COLUMNS),
    "boxes": (
        {"video_id": str, "frame": int, "polyp_id": str, **dict.fromkeys(CORNERS, float)},
        {"label": str},
    ),
    "polyps": ({"video_id": str, "polyp_id": str}, {**_FRAMES, "endoscopist_detected": bool}),
    "ignore": ({"video_id": str, **_FRAMES}, {}),
    "frames": ({"video_id": str, "frame": int, "path": str}, {}),
}


def _folder(path: Path) -> Path:
    return path.parent if path.is_file() and path.stem.lower() in TABLES else path


def recognises(path: Path) -> bool:
    folder = _folder(path)
    return folder.is_dir() and find_table(folder, "videos") is not None


def _read_tables(folder: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Path]]:
    tables, files, problems = {}, {}, []
    for name, (required, optional) in TABLES.items():
        try:
            if file := find_table(folder, name):
                table, files[name] = read_table(file, required, optional), file
                tables[name] = _with_plain_names(file, table, {**required, **optional})
            elif workbook := next(folder.glob(f"{name}.[xo][ld]s*"), None):
                problems.append(f"{workbook}: workbooks are not read. Save it as {name}.csv.")
            elif name in ("videos", "boxes"):
                problems.append(
                    f"{folder}: has no {name}.csv. Add it with the header {','.join(required)}"
                    + (", even if no video shows a polyp." if name == "boxes" else ",path.")
                )
        except InputError as error:
            problems += str(error).splitlines()
    refuse(problems)
    return tables, files


def _with_plain_names(file: Path, table: pd.DataFrame, known: dict[str, type]) -> pd.DataFrame:
    """Subgroup columns in lower case. One that nearly names a column that counts is refused."""
    table = table.rename(columns=lambda name: re.sub(r"\s+", "_", name.lower()))
    if table.columns.has_duplicates:
        raise InputError(f"{file}: two columns differ only in letter case. Rename one.")
    for wanted in {"patient_id", "first_frame", "last_frame"} & (known.keys() - set(table)):
        for name in table.columns.difference(list(known)):
            if did_you_mean(name, [wanted]) and len(name) <= len(wanted) + 1 and name[-3:] != "age":
                raise InputError(f"{file}: has `{name}` but no `{wanted}`. Rename the column.")
    return table


def read(path: Path) -> Draft:
    folder = _folder(path)
    tables, files = _read_tables(folder)
    videos, boxes = tables["videos"], tables["boxes"]
    if "path" in videos:
        videos["path"] = [text and str(resolve_path(folder, text)) for text in videos["path"]]
    synthetic = "synthetic" in videos and bool(videos.pop("synthetic").any())
    boxes["label"] = boxes["label"].replace("", "polyp") if "label" in boxes else "polyp"
    draft = Draft(folder, videos, boxes, synthetic=synthetic, files=files)
    draft.ignore = tables.get("ignore", draft.ignore)
    if "polyps" in tables:
        polyps = tables["polyps"]
        draft.polyps = polyps.assign(**{name: float("nan") for name in SPAN if name not in polyps})
    if "frames" in tables:
        for video_id, rows in tables["frames"].sort_values("frame").groupby("video_id"):
            if rows["frame"].tolist() != list(range(len(rows))):
                raise InputError(
                    f"{files['frames']}: frames of `{video_id}` do not run 0, 1, 2. List each once."
                )
            draft.frame_files[video_id] = [resolve_path(folder, text) for text in rows["path"]]
    return draft

"""A folder of tables. The guide to datasets lists their columns.

Boxes are pixel edges in the picture as it is shown. In this and every other format, the size that
the annotation states says which pixels it used:

| The stated size is | Result |
|---|---|
| the one shown | Boxes stay as they are, even if a tag turns the picture by 180°. |
| the stored one, and pixels are not square | Boxes are stretched with the picture. |
| missing, and pixels are not square | Refused, unless a box fits only the shown size. |
| the stored one, and a tag turns it by 90° | Refused: swap the sides, or remove the tag. |
| any other | Refused: it is not the annotated file. |

The guide to tables says how each table is read, and gives its limits. In a dataset:

- A split named `Validation` or `valid` is `val`.
- A `patient_id` such as `NA` or `unknown` counts as no id.
- Subgroups such as `Oslo` and `oslo` are one, as are `4,5 mm` and `4.5` under `size_mm`.
- Patient ids that are probably one are refused, such as `P1` and `p1`, or `0042` and `42`.
- Columns and files that are nearly named right are refused, such as `Patient` or `ignored.csv`.

Input past these limits is refused:

| Input | Limit |
|---|---|
| XML | 512 MiB unpacked, 4 million tags, no DOCTYPE |
| JSON | 2 GiB for exports and COCO results; 64 MiB for model cards and other records |
| YAML | 1 MiB, and 400,000 tokens with aliases written out |
| Label text file | 512 MiB |
| Frames | 20 million a video (1 million in CVAT and COCO-VID), and 500 million a dataset |
| Boxes of a dataset that is not native | 2 million |
"""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from shlex import quote

import pandas as pd

from deep2.data.checks import refuse
from deep2.data.dataset import BOX_COLUMNS, SPAN
from deep2.data.labels import LABEL_COLUMNS
from deep2.data.mask_pixels import TrueMask
from deep2.data.reading.draft import Draft, table_of
from deep2.data.reading.folders import files_in
from deep2.data.reading.name_variants import tidy_subgroups
from deep2.data.reading.unread import noted
from deep2.geometry import CORNERS
from endocore.errors import InputError, some_of
from endocore.io.tables import find_table, keep_columns, read_table, resolve_path
from endocore.io.tables.paths import TABLE_SUFFIXES
from endocore.io.tables.reading import TOTALS
from endocore.patients import check_patient_column, check_split_column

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
    "hard_negatives": ({"video_id": str, "frame": int}, {}),
    "frames": ({"video_id": str, "frame": int, "path": str}, {}),
    "mask_files": (
        {"video_id": str, "frame": int, "path": str},
        {"polyps": str, "background": str, "others": str, "numbered": bool},
    ),
}
# Optional tables as they get misnamed: `ignored.csv`, `polyps (1).csv`, `ignore.csv.txt`.
_MISNAMED = {"polyps": r"polyps?", "ignore": r"ignore[ds]?"}
_NEAR_MISSES = {
    "patient_id": (),
    "split": ("set", "subset", "partition"),
    "first_frame": ("first", "start", "start_frame", "from"),
    "last_frame": ("last", "end", "end_frame", "to"),
    "endoscopist_detected": (),
}


def _folder(path: Path) -> Path:
    return path.parent if path.is_file() and path.stem.lower() in TABLES else path


def recognises(path: Path) -> bool:
    folder = _folder(path)
    return folder.is_dir() and find_table(folder, "videos") is not None


def _misnamed(folder: Path, table: str) -> Path | None:
    files = files_in(folder, [*TABLE_SUFFIXES, ".txt"]) if table in _MISNAMED else []
    return next(
        (f for f in files if re.fullmatch(rf"{_MISNAMED[table]}[ (\d)]*(\.csv)?", f.stem.lower())),
        None,
    )


def read_tables(path: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Path], list[str]]:
    """The tables that can be read, their files, and what is wrong with the others."""
    folder = _folder(path)
    tables, files, problems = {}, {}, []
    for name, (required, optional) in TABLES.items():
        try:
            if file := find_table(folder, name):
                tables[name], files[name] = read_table(file, required, optional), file
                _check_names(file, tables[name], {**required, **optional})
            elif workbook := next(folder.glob(f"{name}.[xo][ld]s*"), None):
                problems.append(f"{workbook}: this format is not read. Save it as {name}.csv.")
            elif misnamed := _misnamed(folder, name):
                problems.append(f"{misnamed}: is not read under this name. Rename it {name}.csv.")
            elif name in ("videos", "boxes"):
                problems.append(
                    f"{folder}: has no {name}.csv. Add it with the header {','.join(required)}"
                    + (", even if no video shows a polyp." if name == "boxes" else ",path.")
                )
        except InputError as error:
            problems += str(error).splitlines()
    if "videos" in tables and (sums := set(tables["videos"]["video_id"].str.lower()) & TOTALS):
        problems.append(
            f"{files['videos']}: `{min(sums)}` is a row of sums, not a video. Delete it."
        )
    if not len(tables.get("videos", ())):
        refuse(problems)
    return tables, files, problems


def _plain_name(name: str) -> str:
    return re.sub(r"\s+", "_", name.lower())


def _check_names(file: Path, table: pd.DataFrame, known: dict[str, type]) -> None:
    """Refuse a misspelt optional column, which would pass for a subgroup."""
    if table.columns.map(_plain_name).has_duplicates:
        raise InputError(f"{file}: two columns differ only in letter case. Rename one.")
    for wanted in (name for name in known if name in _NEAR_MISSES and name not in table):
        for name in table.columns.difference(list(known)):
            plain = _plain_name(name)
            if plain in _NEAR_MISSES[wanted] or get_close_matches(plain, [wanted], cutoff=0.85):
                raise InputError(
                    f"{file}: has `{name}` but no `{wanted}`. Rename the column, or add "
                    f"--column {wanted}={quote(name)}."
                )
    if "split" in known:
        check_patient_column(table, file)
        check_split_column(table, file)


def read(path: Path) -> Draft:
    return _draft(_folder(path), *read_tables(path))


def from_tables(given: Mapping[str, pd.DataFrame]) -> Draft:
    """The tables as DataFrames, by their names. Paths start at the working folder."""
    if wrong := [name for name in given if name not in TABLES]:
        raise InputError(
            f"A dataset has no table {some_of(wrong)}. Choose from {', '.join(TABLES)}."
        )
    if not {"videos", "boxes"} <= given.keys():
        raise InputError("A dataset needs the tables `videos` and `boxes`. Give both.")
    tables, files = {}, {name: Path(f"<{name}>") for name in given}
    for name, table in given.items():
        required, optional = TABLES[name]
        tables[name] = read_table(table, required, optional)
        _check_names(files[name], tables[name], required | optional)
    draft = _draft(Path(), tables, files, [])
    draft.source = Path("<DataFrames>")
    return draft


def _draft(
    folder: Path, tables: dict[str, pd.DataFrame], files: dict[str, Path], problems: list[str]
) -> Draft:
    # Further columns of videos and polyps are subgroups.
    for name in sorted(tables.keys() - {"videos", "polyps"}):
        columns = {_plain_name(column): column for column in tables[name]}
        classes = [columns[c] for c in LABEL_COLUMNS if c in columns and name == "boxes"]
        used = [*TABLES[name][0], *(classes[:1] if name == "boxes" else TABLES[name][1])]
        tables[name] = keep_columns(tables[name], used, files[name])
    for name in tables.keys() & {"videos", "polyps", "boxes"}:
        table = tables[name].rename(columns=_plain_name)
        if name == "boxes" and (classes := [c for c in LABEL_COLUMNS if c in table]):
            table["label"] = table[classes[0]]
        subgroups = table.columns.difference([*TABLES[name][0], *TABLES[name][1]])
        typed = table.columns.intersection(["label"]) if name == "boxes" else subgroups
        tables[name] = tidy_subgroups(table, typed)
    videos, boxes = tables["videos"], tables.get("boxes", table_of([], BOX_COLUMNS))
    if "path" in videos:
        videos["path"] = [text and str(resolve_path(folder, text)) for text in videos["path"]]
    synthetic = "synthetic" in videos and bool(videos.pop("synthetic").any())
    boxes["label"] = boxes["label"].replace("", "polyp") if "label" in boxes else "polyp"
    draft = Draft(folder, videos, boxes, synthetic=synthetic, files=files, problems=problems)
    draft.ignore = tables.get("ignore", draft.ignore)
    draft.hard_negatives = tables.get("hard_negatives", draft.hard_negatives)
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
    for row in tables["mask_files"].to_dict("records") if "mask_files" in tables else ():
        file = noted(resolve_path(folder, row["path"])).absolute()
        draft.masks[row["video_id"], row["frame"]] = TrueMask.from_cells(file, row)
    return draft

"""A folder for another tool, which `load_dataset` reads back whole."""

from collections.abc import Iterable
from pathlib import Path

from deep2.data.dataset import Dataset
from deep2.data.exports import coco, cvat, label_studio, yolo
from deep2.data.exports.native import write_tables
from deep2.data.exports.pictures import Copy, write_copy
from deep2.data.exports.record import COCO_FILE, RECORD_FILE, TABLES_FOLDER, ExportRecord
from deep2.data.exports.tracks import class_names
from endocore.errors import InputError
from endocore.io.files import file_digest, write_json
from endocore.io.outputs import writing_result
from endocore.progress import progress

# What each format is sure to write, and so must find free before it starts.
NAMES = {
    "coco": [TABLES_FOLDER, COCO_FILE],
    "yolo": [TABLES_FOLDER, yolo.CONFIG_FILE, "images", "labels"],
    "cvat": [TABLES_FOLDER, "labels.json"],
    "label-studio": [TABLES_FOLDER, "videos.json", "stills.json"],
}


def write_export(
    dataset: Dataset, folder: Path, to: str, inputs: Iterable[Path], extract_frames: bool
) -> None:
    if folder.resolve() == dataset.source.resolve():
        raise InputError(f"{folder}: is an input of this job. Choose a new folder for --out.")
    with writing_result(folder, NAMES[to], inputs) as staging:
        copies: list[Copy] = []
        tables = dataset
        if to == "coco":
            coco.write(dataset, folder / COCO_FILE, staging, extract_frames)
        elif to == "yolo":
            tables = yolo.write(dataset, folder, staging)
        else:
            rows = progress(dataset.videos.to_dict("records"), "Writing")
            copies = [write_copy(dataset, row, staging) for row in rows]
            if to == "cvat":
                cvat.write(dataset, copies, staging)
            else:
                label_studio.write(dataset, copies, folder, staging)
        record = ExportRecord(
            format=to,
            labels=tuple(class_names(dataset)),
            files={f.name: file_digest(f) for f in sorted(staging.iterdir()) if f.is_file()},
            copies={copy.video_id: copy.name for copy in copies if copy.is_unchanged},
        )
        write_tables(tables, folder / TABLES_FOLDER, staging / TABLES_FOLDER)
        write_json(staging / RECORD_FILE, record.model_dump(mode="json"))

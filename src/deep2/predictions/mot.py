"""MOT detections or results: `<video>.txt` or `<video>/det/det.txt`, counting from 1."""

from pathlib import Path

from deep2.data import Dataset
from deep2.data.folders import number_rows
from deep2.data.formats.mot import MOT_RULE, mot_box
from deep2.predictions.pictures import Pictures, boxes_table, text_files
from deep2.predictions.stored import Predictions


def read(path: Path, dataset: Dataset) -> Predictions:
    pictures, rows = Pictures(dataset, path), []
    for file in text_files(path):
        name = file.absolute().parents[1].name if file.name == "det.txt" else file.stem
        for row in number_rows(file, 7):
            frame, corners = mot_box(file, row)
            rows.append((pictures.video(name) or name, frame, *corners, row[6]))
    return Predictions(boxes_table(rows), {"notes": [MOT_RULE]})

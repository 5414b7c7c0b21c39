"""`deep2 mine`: the polyp-free training frames that a model scores highest, listed and shown."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from deep2.data import Dataset
from deep2.data.box_origins import refuse_proposals
from deep2.data.loading import open_dataset
from deep2.detectors import Model, load_detector
from deep2.detectors.mining import hardest_negatives
from deep2.detectors.predicting import cluster_for
from deep2.reports.mining import write_mined_sheet
from endocore.errors import InputError
from endocore.io.outputs import writing_result
from endocore.io.tables import write_table
from endocore.video import CropLike

TABLE, SHEET = "mined.csv", "mined.html"


def mine(
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    model: Model | None = None,
    count: int = 1000,
    spacing_s: float = 0.0,
    format: str | None = None,
    fps: float | None = None,
    labels: Sequence[str] | None = None,
    crop: CropLike | None = None,
    runtime: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
) -> pd.DataFrame:
    """Mine the `train` split, or all of a dataset without splits, into a table and a sheet.

    It returns the rows of `mined.csv`, hardest first: `video_id`, `frame`, `time_s`, and the
    `score`, `x1`, `y1`, `x2`, `y2` of the frame's best box. `mined.html` shows them.

    spacing_s: the least seconds between two picks in a video.
    """
    if count < 1 or not spacing_s >= 0:
        raise InputError("Mine at least 1 frame, at a spacing of 0 seconds or more.")
    pool = open_dataset(dataset, format=format, fps=fps, labels=labels)
    if (pool.videos["split"] != "").any():
        pool = pool.split("train")
    refuse_proposals(pool.source, pool.boxes)
    pool, out = pool.with_crop(crop), Path(out)
    detector = load_detector(model, runtime=runtime, precision=precision)
    with writing_result(out, [TABLE, SHEET], pool.files()) as staging:
        with cluster_for(detector, ray) as cluster:
            picks = hardest_negatives(
                detector, pool, out / "scores", count=count, spacing_s=spacing_s, cluster=cluster
            )
        write_table(staging / TABLE, picks.round(5))
        write_mined_sheet(staging / SHEET, pool, picks, detector.synthetic or pool.synthetic)
    return picks

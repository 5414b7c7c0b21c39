"""`deep2 predict`: a model's boxes for a dataset or one video, stored for replay."""

from pathlib import Path

from deep2.datasets import Dataset, load_dataset
from deep2.inference import load_detector
from deep2.predictions import Predictions, write_predictions
from endocore.tables import check_table_name
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES


def _is_lone_video(path: Path) -> bool:
    """A video file, a still, or a folder that holds pictures and nothing else."""
    if not path.is_dir():
        return path.suffix.lower() in {*VIDEO_SUFFIXES, *IMAGE_SUFFIXES}
    suffixes = {file.suffix.lower() for file in path.iterdir() if not file.name.startswith(".")}
    return bool(suffixes) and suffixes - {".db", ".ini"} <= set(IMAGE_SUFFIXES)


def predict(
    source: str | Path | Dataset,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    split: str | None = None,
    format: str | None = None,
    fps: float | None = None,
    runtime: str = "auto",
    precision: str = "auto",
) -> Predictions:
    """Predict every video of `source`, or one split. An interrupted run resumes by video."""
    if out is not None:
        check_table_name(Path(out))
    if isinstance(source, Dataset):
        dataset = source
    elif format is None and _is_lone_video(Path(source)):
        dataset = Dataset.of_video(source, fps)
    else:
        dataset = load_dataset(source, format=format, fps=fps, require_files=split is None)
    if split is not None:
        dataset = dataset.split(split)
    detector = load_detector(model, runtime=runtime, precision=precision)
    if out is None:
        return detector.predict(dataset)
    finished = Path(out).with_name(f".{Path(out).name}.videos")
    predictions = detector.predict(dataset, keep_in=finished)
    write_predictions(out, predictions)
    return predictions

"""From a config's sources to one training set and one validation set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data import Dataset, check_no_leaks, load_dataset
from deep2.training.config import Source, TrainConfig
from endocore.errors import InputError, some_of
from endocore.io.files import key_of

TABLES = ("videos", "boxes", "polyps", "ignore")


def _load(source: Source, role: str) -> Dataset:
    dataset = load_dataset(source.path, source.format, source.fps, source.labels)
    if role == "train" and source.split is not None:
        dataset = dataset.split(source.split)
        if (held_out := dataset.videos["split"][0]) in ("val", "test"):
            raise InputError(f"{source.path}: split `{held_out}` is held out. Train on `train`.")
    elif source.split is not None or (dataset.videos["split"] != "").any():
        dataset = dataset.split(source.split or role)
    return replace(dataset, videos=dataset.videos.assign(sampling_weight=source.weight))


def _combined(datasets: Sequence[Dataset]) -> Dataset:
    """One dataset, with each id led by the number of its source."""
    if len(datasets) == 1:
        return datasets[0]
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    sizes: dict[str, tuple[int, int]] = {}
    frame_files: dict[str, Sequence[Path]] = {}
    for number, dataset in enumerate(datasets, 1):
        for name in TABLES:
            table = getattr(dataset, name)
            tables[name].append(table.assign(video_id=f"{number}/" + table["video_id"].astype(str)))
        videos = tables["videos"][-1]
        unnamed = dataset.videos["video_id"].isin(dataset.without_patient)
        videos["patient_id"] = videos["patient_id"].mask(unnamed, videos["video_id"])
        sizes |= {f"{number}/{key}": size for key, size in dataset.sizes.items()}
        frame_files |= {f"{number}/{key}": files for key, files in dataset.frame_files.items()}
    return Dataset(
        Path(" + ".join(dataset.source.name for dataset in datasets)),
        **{name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()},
        synthetic=any(dataset.synthetic for dataset in datasets),
        sizes=sizes,
        frame_files=frame_files,
    )


def _some_patients(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """With one seed, a smaller fraction's patients are among a larger one's."""
    patients = np.random.default_rng(seed).permutation(sorted(set(dataset.videos["patient_id"])))
    chosen = patients[: max(1, round(fraction * len(patients)))]
    return dataset.select(dataset.videos["video_id"][dataset.videos["patient_id"].isin(chosen)])


def _fully_boxed(dataset: Dataset) -> Dataset:
    """Without the frames that are ignored, or that show a polyp which has no box in them."""
    boxes = dataset.boxes
    frames = boxes.groupby(["video_id", "frame"])["polyp_id"].nunique().reset_index(name="boxed")

    def covering(spans: pd.DataFrame) -> pd.DataFrame:
        pairs = frames.reset_index().merge(spans, on="video_id")
        return pairs[pairs["frame"].between(pairs["first_frame"], pairs["last_frame"])]

    spans = ["video_id", "first_frame", "last_frame"]
    in_view = covering(dataset.polyps[[*spans, "polyp_id"]]).groupby("index")["polyp_id"].nunique()
    whole = frames["boxed"] >= in_view.reindex(frames.index, fill_value=0)
    whole &= ~frames.index.isin(covering(dataset.ignore[spans])["index"])
    return replace(dataset, boxes=boxes.merge(frames.loc[whole, ["video_id", "frame"]]))


def load_splits(config: TrainConfig) -> tuple[Dataset, Dataset]:
    """The training and the validation set, checked for leaks between them."""
    splits = {
        role: [_load(source, role) for source in getattr(config.data, role)]
        for role in ("train", "val")
    }
    check_no_leaks(splits)
    train, val = _combined(splits["train"]), _combined(splits["val"])
    train = _fully_boxed(_some_patients(train, config.data.patient_fraction, config.train.seed))
    for role, dataset in (("train", train), ("val", val)):
        if dataset.boxes.empty:
            raise InputError(f"{dataset.source}: has no boxes. Add polyps to `data.{role}`.")
    classes = config.model.classes
    if len(classes) > 1 and (unknown := sorted(set(train.boxes["label"]) - set(classes))):
        raise InputError(f"{train.source}: `model.classes` lacks {some_of(unknown)}. Add them.")
    for video_id in val.videos["video_id"]:
        val.frame_edges(video_id)  # an unknown frame rate should stop the run now, not at its end
    return train, val


def data_key(*datasets: Dataset) -> str:
    """Changes when any picture or annotation does."""
    return key_of(
        [
            [dataset.open(video_id).fingerprint() for video_id in dataset.videos["video_id"]]
            + [key_of(getattr(dataset, name).to_csv()) for name in TABLES[1:]]
            for dataset in datasets
        ]
    )


def random_negatives(
    dataset: Dataset, count: int, rng: np.random.Generator, used: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Up to `count` polyp-free frames by video, drawn evenly from all those not yet `used`."""

    def pool(video_id: str) -> np.ndarray:
        return np.setdiff1d(dataset.negative_frames(video_id), used.get(video_id, []))

    sizes = {video_id: len(pool(video_id)) for video_id in dataset.videos["video_id"]}
    shares = rng.multivariate_hypergeometric(list(sizes.values()), min(count, sum(sizes.values())))
    return {
        video_id: np.sort(rng.choice(pool(video_id), share, replace=False))
        for video_id, share in zip(sizes, shares, strict=True)
        if share
    }

"""One fold of a cross-validation: its training, and its boxes on the held-out videos."""

import logging
from pathlib import Path

import pandas as pd

from deep2.data import Dataset
from deep2.detectors.predicting import predict_dataset
from deep2.operating_point import OperatingPoint
from deep2.training.cross_validation.fold_table import HeldOut
from deep2.training.cross_validation.folds import Fold
from deep2.training.data.frame_cache import FrameCache
from deep2.training.data.sources import ready_to_train
from deep2.training.origin import Origin
from deep2.training.rounds import Run
from endocore.code_key import code_key
from endocore.io.files import key_of, safe_name
from endocore.io.tables import write_table
from endocore.training.devices import main_process_first

logger = logging.getLogger(__name__)

# A model for which no point fits the budgets counts as raising nothing.
SILENT = OperatingPoint(threshold=1)


def hold_out(origin: Origin, pool: Dataset, fold: Fold, seed: int, out: Path) -> HeldOut:
    logger.info("Seed %d, fold %s.", seed, fold.name)
    folder = out / f"seed-{seed}" / f"fold-{safe_name(fold.name)}"
    settings = origin.config.train.model_copy(update={"seed": seed})
    config = origin.config.model_copy(update={"out": folder, "train": settings})
    train, val = ready_to_train(config, fold.part(pool, "train"), fold.part(pool, "val"))
    cache = FrameCache.of_run(out, config.model.size)
    card = Run(config, origin, train, val, cache).rounds()[-1].card
    videos = fold.part(pool, "held out")
    kept = folder / f"held-out-{key_of(card.weights_sha256, code_key('deep2'))[:12]}.parquet"
    with main_process_first():
        if not kept.exists():
            detector = origin.recipe.load(config, folder / "model")
            write_table(kept, predict_dataset(detector, videos).of_polyps(videos.labels).boxes)
    return HeldOut(videos, pd.read_parquet(kept), card.operating_point or SILENT)

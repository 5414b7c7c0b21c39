"""`deep2 demo`: the whole job on synthetic video, with nothing to download."""

import json
import logging
from pathlib import Path

from deep2.api.train import train
from deep2.evaluation import Evaluation, evaluate
from deep2.phantom import make_phantom
from endocore.io.outputs import new_folder

logger = logging.getLogger(__name__)

CONFIG = Path(__file__).parents[1] / "configs" / "demo.yaml"
SEED = 0
SPLITS = {"train": 16, "val": 8, "test": 12}
SECONDS = 50


def run_demo(out: str | Path | None = None) -> Evaluation:
    """Generate phantom videos, train on some, and evaluate on others."""
    folder = new_folder(out, Path("runs/deep2-demo"))
    logger.info("Generating %d synthetic videos.", sum(SPLITS.values()))
    data = make_phantom(folder / "phantom", SPLITS, seed=SEED, seconds=SECONDS)
    places = [
        f"{key}={json.dumps(str(path))}"
        for key, path in {"out": folder / "run", "data.train.0": data, "data.val.0": data}.items()
    ]
    model = train(CONFIG, places).model
    return evaluate(data, model=model, split="test", out=folder / "test")

"""Makes a trained model folder the package's starter model.

    python scripts/pack_starter.py MODEL_FOLDER VAL_DATASET

Weights are stored as float16, which halves them. Beside them goes the network's weightless graph,
so that the starter never needs torch. Pack again after any change to the network's code.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from deep2.data import load_dataset
from deep2.detectors.network import stored_detector
from deep2.models.card import STARTER, DetectorCard
from deep2.operating_point import Budget
from deep2.training.validation import store_operating_point
from endocore.models.folder import read_arrays, read_card, read_weights, save_model
from endocore.runtime.graphs import graph_name, trace_graph

MAX_BYTES = 15_000_000
# Training crops enlarge polyps, so whole pictures suit the network better at a larger size.
AS_SHIPPED = {"size": 320, "fuse_boxes": True}


def pack(source: Path, folder: Path) -> None:
    card = read_card(source, DetectorCard)
    # Vectors are few, and a normalisation's variance can lie outside float16's range.
    weights = {
        name: tensor.half() if tensor.ndim > 1 and tensor.numel() > 64 else tensor
        for name, tensor in read_weights(source, card).items()
    }
    spec = card.model.model_copy(update=AS_SHIPPED)
    card = save_model(folder, card.model_copy(update={"model": spec}), weights)
    stored, arrays = stored_detector(folder, card), read_arrays(folder, card)
    (folder / graph_name(stored, arrays)).write_bytes(trace_graph(stored, arrays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("val", type=Path, help="a dataset whose val split chooses the point")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        packed = Path(name, "model")
        pack(arguments.model, packed)
        store_operating_point(packed, load_dataset(arguments.val).split("val"), Budget())
        size = sum(path.stat().st_size for path in packed.iterdir())
        if size > MAX_BYTES:
            sys.exit(f"{size / 1e6:.1f} MB is past the limit of {MAX_BYTES / 1e6:.0f} MB.")
        STARTER.mkdir(exist_ok=True)
        for old in [*STARTER.glob("weights-*"), *STARTER.glob("graph-*")]:
            old.unlink()
        for path in packed.iterdir():
            shutil.copyfile(path, STARTER / path.name)
    print(f"Packed {size / 1e6:.1f} MB into {STARTER}.")


if __name__ == "__main__":
    main()

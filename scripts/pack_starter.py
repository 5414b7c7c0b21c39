"""Makes a trained model folder one of the package's starter models.

    python scripts/pack_starter.py MODEL_FOLDER DATA_FOLDER [--name starter-large]

Weights are stored as float16, which halves them. Beside them goes the network's weightless graph,
so that a starter never needs torch. Pack again after any change to the network's code.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from starter_figures import figures, threshold_on

import deep2
from deep2.detectors.network import stored_detector
from deep2.models.card import STARTERS, DetectorCard
from deep2.operating_point import OperatingPoint
from endocore.models.folder import read_arrays, read_card, read_weights, save_model, write_card
from endocore.runtime.loading import graph_name, trace_graph

MAX_BYTES = 15_000_000
# Training crops enlarge polyps, so whole pictures suit the network better at a larger size.
SIZES = {"starter": 320, "starter-large": 448}
AS_SHIPPED = {"size": SIZES["starter"], "fuse_boxes": True}
CREDITS = (
    "Kvasir-SEG: Jha et al., MMM 2020. For research and education.",
    "CVC-ClinicDB: Bernal et al., Comput Med Imaging Graph 43, 2015. For research and education, "
    "non-commercial.",
    "PolypGen: Ali et al., Sci Data 10:75, 2023. CC BY 4.0, for research and education; the copy "
    "of its stills and negatives is marked CC BY-NC-SA.",
    "First weights: timm's mobilenetv3_large_100.ra_in1k, trained on ImageNet-1k. Apache-2.0.",
)
CHOSEN_BY = "PolypGen's val clips and val negatives, and BKAI-IGH NeoPolyp, so none is a test set"
# The starter's best on synthetic video, of those within 0.2 s, which hide no fleeting polyp.
FILTER = {"k": 2, "n": 5, "filter_fps": 30}


def pack(source: Path, folder: Path, as_shipped: dict[str, int] = AS_SHIPPED) -> None:
    card = read_card(source, DetectorCard)
    # Vectors are few, and a normalisation's variance can lie outside float16's range.
    weights = {
        name: tensor.half() if tensor.ndim > 1 and tensor.numel() > 64 else tensor
        for name, tensor in read_weights(source, card).items()
    }
    spec = card.model.model_copy(update=as_shipped)
    # A user's patient `p12` is not the `p12` of a public set.
    seen = tuple(key for key in card.trained_on if not key.startswith("patient2:"))
    changes = {"model": spec, "credits": CREDITS, "trained_on": seen}
    card = save_model(folder, card.model_copy(update=changes), weights)
    stored, arrays = stored_detector(folder, card), read_arrays(folder, card)
    (folder / graph_name(stored, arrays)).write_bytes(trace_graph(stored, arrays))


def complete_card(model: Path, data: Path) -> None:
    detector = deep2.load_detector(model)
    threshold = threshold_on(data, detector)
    point = OperatingPoint(
        threshold=threshold,
        **FILTER,
        chosen_on="PolypGen's polyp-free stills, with a filter chosen on synthetic video",
        polyp_free_minutes=0,
    )
    validation = {"chosen_by": CHOSEN_BY} | figures(data, detector, threshold)
    changes = {"operating_point": point, "validation": validation}
    write_card(model, detector.card.model_copy(update=changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="as for starter_figures.py")
    parser.add_argument("--name", choices=STARTERS, default="starter")
    arguments = parser.parse_args()
    shipped = STARTERS[arguments.name]
    with tempfile.TemporaryDirectory() as name:
        packed = Path(name, "model")
        pack(arguments.model, packed, AS_SHIPPED | {"size": SIZES[arguments.name]})
        complete_card(packed, arguments.data)
        size = sum(path.stat().st_size for path in packed.iterdir())
        if size > MAX_BYTES:
            sys.exit(f"{size / 1e6:.1f} MB is past the limit of {MAX_BYTES / 1e6:.0f} MB.")
        shipped.mkdir(exist_ok=True)
        for old in [*shipped.glob("weights-*"), *shipped.glob("graph-*")]:
            old.unlink()
        for path in packed.iterdir():
            shutil.copyfile(path, shipped / path.name)
    print(f"Packed {size / 1e6:.1f} MB into {shipped}.")


if __name__ == "__main__":
    main()

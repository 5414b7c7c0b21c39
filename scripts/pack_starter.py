"""Makes a trained model folder the package's starter model.

    python scripts/pack_starter.py MODEL_FOLDER DATA_FOLDER

Weights are stored as float16, which halves them. Beside them goes the network's weightless graph,
so that the starter never needs torch. Pack again after any change to the network's code.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from starter_figures import figures, threshold_on

import deep2
from deep2.detectors.network import stored_detector
from deep2.models.card import STARTER, DetectorCard
from deep2.operating_point import OperatingPoint
from endocore.models.folder import read_arrays, read_card, read_weights, save_model, write_card
from endocore.runtime.loading import graph_name, trace_graph

MAX_BYTES = 15_000_000
# Training crops enlarge polyps, so whole pictures suit the network better at a larger size.
AS_SHIPPED = {"size": 320, "fuse_boxes": True}
CREDITS = (
    "Kvasir-SEG: Jha et al., MMM 2020. For research and education.",
    "CVC-ClinicDB: Bernal et al., Comput Med Imaging Graph 43, 2015. For research and education, "
    "non-commercial.",
    "PolypGen: Ali et al., Sci Data 10:75, 2023. CC BY 4.0, for research and education; the copy "
    "of its stills and negatives is marked CC BY-NC-SA.",
    "First weights: timm's mobilenetv3_large_100.ra_in1k, trained on ImageNet-1k. Apache-2.0.",
)
CHOSEN_BY = "PolypGen's val clips and val negatives, and BKAI-IGH NeoPolyp, so none is a test set"
FPS = 30
# At most 0.2 s, so that the filter hides no fleeting polyp.
FILTERS = [(k, n) for n in range(1, 7) for k in range(1, n + 1)]
PHANTOM = {"seconds": 20, "fps": FPS, "mimics_per_minute": 6}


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


def best_filter(phantom: Path, detector: deep2.Detector, threshold: float) -> tuple[int, int]:
    """Of the filters that localise the most polyps, the shortest with the fewest false alarms."""
    videos = deep2.load_dataset(deep2.make_phantom(phantom, {"val": 6}, **PHANTOM))
    predictions, ranks = deep2.predict(videos, model=detector), {}
    for k, n in FILTERS:
        point = OperatingPoint(threshold=threshold, k=k, n=n)
        found = deep2.evaluate_predictions(videos, predictions, point).summary
        ranks[k, n] = (-found["localised"], found["false_alarms"], n, k)
        print("{k} of {n}: {localised} of {polyps} polyps, {false_alarms} alarms".format(**found))
    return min(ranks, key=ranks.__getitem__)


def complete_card(model: Path, data: Path) -> None:
    detector = deep2.load_detector(model)
    threshold = threshold_on(data, detector)
    k, n = best_filter(model.with_name("phantom"), detector, threshold)
    point = OperatingPoint(
        threshold=threshold,
        k=k,
        n=n,
        filter_fps=FPS,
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
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        packed = Path(name, "model")
        pack(arguments.model, packed)
        complete_card(packed, arguments.data)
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

"""What mining and each part of the starter's recipe gain on public data.

python scripts/real_experiments.py mining|ablations FOLDER

The datasets lie under data/, as in configs/deep2/starter.yaml.
"""

import argparse
import logging
from pathlib import Path

from frame_figures import at_sensitivity, frame_scores, print_comparison

import deep2
from deep2.demo import CONFIG

STARTER = CONFIG.with_name("starter.yaml")
CLIPS = "data/polypgen-clips"
ARMS = {
    "full": [],
    "other-seed": ["train.seed=1"],
    "no-colour": ["augment.colour=0"],
    "no-degrade": ["augment.degrade=0"],
    "no-scale": ["augment.zoom=[1,1]", "augment.mosaic=0"],
    "no-warp": ["augment.warp=0"],
    "no-polyp-free-crop": ["augment.polyp_free_crop=0"],
    "no-averaging": ["train.average_decay=0"],
    "focal-loss": ["loss.kind=focal", "model.anchor_ratios=[0.5,1,2]"],
}


def train(out: Path, *overrides: str) -> Path:
    """Validation comes only at the end, so it selects nothing."""
    return deep2.train(STARTER, [f"out={out}", "data.val_frames=50", *overrides], resume=True).model


def mining(folder: Path) -> None:
    """Both start from the starter and get as many more steps and as many more negatives."""
    pool = ", ".join(
        f"{{path: data/{name}, format: polyp-free}}"
        for name in ("polyp-free-stills", "mayo-stills")
    )
    settings = [
        f"data.train=[data/kvasir-seg, data/cvc-clinicdb, {{path: {CLIPS}, weight: 0.4}}, {pool}]",
        *("init=starter", "freeze.up_to_stride=16", "train.steps=100", "train.lr=0.0005"),
        *("train.warmup_steps=10", "data.negatives=100", "data.negative_share=0.3"),
        "mining={rounds: 1, add: 200}",
    ]
    models = {
        pick: train(folder / pick, *settings, f"mining.pick={pick}")
        for pick in ("random", "hardest")
    }
    val = deep2.load_dataset(CLIPS).split("val")
    scores = {name: frame_scores(val, model) for name, model in models.items()}
    for level in (0.7, 0.8, 0.9):
        print_comparison(f"False frames at {level:.0%} sensitivity", scores, at_sensitivity(level))


def ablations(folder: Path) -> None:
    """Short runs on Kvasir-SEG alone, scored on two sources that they never saw."""
    settings = ["data.train=[data/kvasir-seg]", "model.size=128", "train.steps=300"]
    for name, change in ARMS.items():
        model = train(folder / name, *settings, "train.warmup_steps=30", *change)
        cells = []
        for dataset in ("data/cvc-clinicdb", CLIPS):
            found = deep2.evaluate(dataset, model=model, threshold=0.5).summary
            cells.append("{ap50:.3f} ({ap50_low:.2f}–{ap50_high:.2f})".format(**found))
        print(f"| {name} | {' | '.join(cells)} | {found['frame_auc']:.3f} |", flush=True)


if __name__ == "__main__":
    experiments = {"mining": mining, "ablations": ablations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("endocore").setLevel(logging.INFO)
    experiments[arguments.experiment](arguments.folder)

"""What hard-negative mining gains on public data, against as many random negatives and steps.

python scripts/real_mining.py FOLDER

The datasets lie under data/, as in configs/deep2/first-starter.yaml. So does the starter of release
0.1.0, which CHANGELOG.md says how to unpack.
"""

import sys
from pathlib import Path

from frame_figures import at_sensitivity, frame_scores, print_comparison

import deep2
from deep2.api.train import DEMO_CONFIG

CLIPS = "data/polypgen-clips"
SOURCES = [
    *("data/kvasir-seg", "data/cvc-clinicdb", f"{{path: {CLIPS}, weight: 0.4}}"),
    "{path: data/polyp-free-stills, format: polyp-free}",
    "{path: data/mayo-stills, format: polyp-free}",
]
SETTINGS = [
    f"data.train=[{', '.join(SOURCES)}]",
    *("init=data/first-starter", "freeze.up_to_stride=16", "train.steps=100", "train.lr=0.0005"),
    *("train.warmup_steps=10", "data.negatives=100", "data.negative_share=0.3"),
    *("data.val_frames=50", "train.keep=last", "mining={rounds: 1, add: 200}"),
]


def main(folder: Path) -> None:
    val, scores = deep2.load_dataset(CLIPS).split("val"), {}
    for pick in ("random", "hardest"):
        overrides = [*SETTINGS, f"out={folder / pick}", f"mining.pick={pick}"]
        run = deep2.train(DEMO_CONFIG.with_name("first-starter.yaml"), overrides, resume=True)
        scores[pick] = frame_scores(val, run.model)
    for level in (0.7, 0.8, 0.9):
        print_comparison(f"False frames at {level:.0%} sensitivity", scores, at_sensitivity(level))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

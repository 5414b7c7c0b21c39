"""What each change to the starter's recipe gains in other hospitals.

    python scripts/ablations.py FOLDER [ARM...]

Short runs from ImageNet weights, without CVC-ClinicDB, are compared by compare_starters.py. The
datasets lie under data/, as in configs/deep2/starter.yaml. Run shrunken_sets.py first.
"""

import sys
from pathlib import Path

from compare_starters import compare
from pack_starter import pack

import deep2
from deep2.api.train import DEMO_CONFIG

SOURCES = [
    "data/kvasir-seg",
    "{path: data/polypgen-stills, weight: 1.6}",
    "{path: data/polypgen-clips, weight: 0.4}",
    "data/polypgen-negatives",
]
# Validation comes only after the last step, so it selects nothing.
SHORT = [
    f"data.train=[{', '.join(SOURCES)}]",
    *("train.steps=400", "train.warmup_steps=30", "data.val_frames=10"),
]
# The zoom keeps polyps as large, against the picture that the model will meet, as in the recipe.
WHOLE_PICTURES = ["augment.window=null", "augment.zoom=[0.52, 1.2]"]
ARMS = {
    "recipe": [],
    "no-paste": ["augment.paste=0"],
    "at-320": WHOLE_PICTURES,
    "at-384": [*WHOLE_PICTURES, "model.size=384"],
    "seed-1": ["train.seed=1"],
    "no-age": ["augment.age=0"],
    "stride-4": ["model.strides=[4, 8, 16, 32, 64]"],
    "unfrozen": ["freeze.up_to_stride=0", "freeze.depthwise=false"],
    "unpruned": ["model.block_widths=[]"],
}


def main(folder: Path, arms: list[str]) -> None:
    models = {arm: folder / arm / "packed" for arm in ["recipe", *(arms or ARMS)]}
    for arm, packed in models.items():
        overrides = [*SHORT, *ARMS[arm], f"out={folder / arm}"]
        pack(
            deep2.train(DEMO_CONFIG.with_name("starter.yaml"), overrides, resume=True).model, packed
        )
    compare(Path("data"), models)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

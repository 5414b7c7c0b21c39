"""What each change to the starter's recipe gains in other hospitals.

    python scripts/ablations.py FOLDER [ARM...]

Short runs from ImageNet weights, without CVC-ClinicDB, are compared by compare_starters.py. The
datasets lie under data/, as in configs/deep2/starter.yaml. Run shrunken_sets.py first.
"""

import sys
from pathlib import Path

from compare_starters import compare
from pack_starter import AS_SHIPPED, pack

import deep2
from deep2.api.train import DEMO_CONFIG
from deep2.models.card import STARTERS, DetectorCard
from endocore.models.folder import read_card

SOURCES = [
    "data/kvasir-seg",
    "{path: data/polypgen-stills, weight: 1.6}",
    "{path: data/polypgen-clips, weight: 0.4}",
    "data/polypgen-negatives",
]
NETWORK = read_card(STARTERS["starter"], DetectorCard).model.model_copy(update={"size": 256})
# Validation comes only after the last step, so it selects nothing.
SHORT = [
    *("init=imagenet", f"model={NETWORK.model_dump_json()}", f"data.train=[{', '.join(SOURCES)}]"),
    *("train.steps=400", "train.warmup_steps=30", "train.lr=0.002", "train.mean_of_steps=[]"),
    "data.val_frames=10",
]
ARMS = {
    "recipe": [],
    "seed-1": ["train.seed=1"],
    "no-paste": ["augment.paste=0"],
    "at-320": ["model.size=320"],
    "at-384": ["model.size=384"],
    "stride-4": ["model.strides=[4, 8, 16, 32, 64]"],
    "unpruned": ["model.block_widths=[]"],
    "v4": ["model.block_widths=[]", "model.backbone=mobilenetv4_conv_small.e2400_r224_in1k"],
    "unfrozen": ["freeze.up_to_stride=0", "freeze.depthwise=false"],
    "less-frozen": [
        *("freeze.up_to_stride=4", "train.batch_size=8", "train.steps=800"),
        *("train.lr=0.0015", "train.backbone_lr_factor=0.5"),
    ],
}


def main(folder: Path, arms: list[str]) -> None:
    models = {arm: folder / arm / "packed" for arm in ["recipe", *(arms or ARMS)]}
    for arm, packed in models.items():
        overrides = [*SHORT, *ARMS[arm], f"out={folder / arm}"]
        model = deep2.train(DEMO_CONFIG.with_name("starter.yaml"), overrides, resume=True).model
        size = max(read_card(model, DetectorCard).model.size, AS_SHIPPED["size"])
        pack(model, packed, AS_SHIPPED | {"size": size})
    compare(Path("data"), models)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

"""SUN-SEG (Ji et al., 2022): SUN's positive cases with masks. Give the root, or one subset.

Boxes come from the masks, since the order of the numbers in its JSON is disputed. The clips of one
case form one video, such as `case1`, at 30 frames a second. `TrainDataset` is `train`, and unseen
cases are `test`. "Seen" clips show training polyps, so they form `case1-seen` in no split. To score
them, give a `Seen` folder.
"""

from collections import defaultdict
from pathlib import Path

from deep2.data.formats.sun import CASE_RULE, FPS, in_sun_order
from deep2.data.masks import MaskSet
from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import by_stem, files_in, folders_in

_SEEN_RULE = (
    "Test clips whose case is also in the training set are put in no split. They are the videos "
    "named `caseN-seen`."
)


def _clips(path: Path) -> list[Path]:
    """The mask folder of each clip."""
    homes = [
        home
        for pattern in ("GT", "*Dataset/GT", "*Dataset/*een/GT", "*een/GT")
        for home in sorted(path.glob(pattern))
    ]
    return [clip for home in homes for clip in folders_in(home) if clip.name.startswith("case")]


def recognises(path: Path) -> bool:
    return bool(_clips(path))


def _case(clip: Path) -> str:
    return clip.name.split("_")[0]


def _is_training(clip: Path) -> bool:
    return clip.absolute().parents[1].name == "TrainDataset"


def read(path: Path) -> Draft:
    clips = _clips(path)
    trained = {_case(clip) for clip in clips if _is_training(clip)}
    cases = defaultdict(list)
    for clip in clips:
        seen = _case(clip) in trained or clip.absolute().parents[1].name == "Seen"
        cases[_case(clip), "train" if _is_training(clip) else "" if seen else "test"].append(clip)
    masks = MaskSet(found := Collector(path, CASE_RULE))
    for (case, split), folders in cases.items():
        files = by_stem(mask for clip in folders for mask in files_in(clip))
        homes = (clip.parents[1] / "Frame" / clip.name for clip in folders)
        # The frames are not distributed with the masks.
        pictures = in_sun_order(picture for home in homes for picture in files_in(home))
        ordered = [files.get(file.stem) for file in pictures or in_sun_order(files.values())]
        name = case if split else f"{case}-seen"
        masks.clip(name, pictures, ordered, fps=FPS, split=split, patient_id=f"sun-{case}")
        found.notes += [] if split else [_SEEN_RULE]
    masks.finish()
    return found.draft()

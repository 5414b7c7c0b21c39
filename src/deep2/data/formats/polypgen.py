"""PolypGen (Ali et al., 2023): stills by centre, and sequences. Give the root, and `--fps`.

Boxes come from the masks, so an empty frame of a "positive" sequence is polyp-free. A sequence
counts as one polyp and one patient. Its frames are subsampled, so durations mean little. Centre 6
and sequences 16-23 are `test`, negative-only sequences are in no split, and the rest is `train`.
"""

from pathlib import Path

from deep2.data.masks import MaskSet
from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import files_in, folders_in, gap_notes, in_order, last_number

_RULES = (
    "Each sequence counts as one polyp and one patient.",
    "Centre 6 and sequences 16-23 are `test`, as usual; polyp-free sequences are in no split.",
)


def _centres(path: Path) -> list[Path]:
    return in_order(path.glob("data_C[0-9]"))


def recognises(path: Path) -> bool:
    return bool(_centres(path)) or (path / "sequenceData").is_dir()


def read(path: Path) -> Draft:
    masks = MaskSet(found := Collector(path, *_RULES))
    for centre in _centres(path):
        site = centre.name.removeprefix("data_")
        pictures, split = files_in(centre / f"images_{site}"), "test" if site == "C6" else "train"
        paired = masks.paired(pictures, files_in(centre / f"masks_{site}"))
        for picture, mask in zip(pictures, paired, strict=True):
            masks.still(picture.stem, picture, mask, site=site, split=split)
    for sequence in folders_in(path / "sequenceData" / "positive"):
        name, split = sequence.name, "test" if last_number(sequence) >= 16 else "train"
        pictures = sorted(files_in(sequence / f"images_{name}"), key=last_number)
        paired = masks.paired(pictures, files_in(sequence / f"masks_{name}"))
        masks.clip(name, pictures, paired, split=split, patient_id=f"polypgen-{name}")
        found.notes += gap_notes(pictures)
    masks.finish()
    for sequence in folders_in(path / "sequenceData" / "negativeOnly"):
        pictures = sorted(files_in(sequence), key=last_number)
        found.video(sequence.name, pictures, patient_id=f"polypgen-{sequence.name}")
        found.notes += gap_notes(pictures)
    return found.draft()

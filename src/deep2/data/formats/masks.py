"""A folder of stills beside a folder of masks, such as CVC-ClinicDB."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from deep2.data.masks import MaskSet
from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import by_stem, child, files_in
from endocore.errors import InputError
from endocore.io.tables import find_table, read_table

# The last picture of each of CVC-ClinicDB's 29 sequences.
_CLINIC_DB_ENDS = (
    *(25, 50, 67, 78, 103, 126, 151, 177, 199, 205, 227, 252, 277, 297, 317),
    *(342, 363, 383, 408, 428, 447, 466, 478, 503, 528, 546, 571, 591, 612),
)


def _folders(path: Path) -> tuple[Path, Path] | None:
    root = child(path, "png", "tif") or path
    images = child(root, "original", "images", "image", "imgs")
    masks = child(root, "ground truth", "ground_truth", "groundtruth", "masks", "mask", "gt")
    return (images, masks) if images and masks else None


def recognises(path: Path) -> bool:
    return _folders(path) is not None


def _sequences(path: Path, stems: set[str]) -> dict[str, str]:
    """Neighbouring pictures of one sequence show one polyp, so a sequence counts as a patient."""
    if stems == {str(number) for number in range(1, _CLINIC_DB_ENDS[-1] + 1)}:
        return {
            stem: f"cvc-clinicdb-{bisect_left(_CLINIC_DB_ENDS, int(stem)) + 1}" for stem in stems
        }
    if not (file := find_table(path, "sequences")):
        return {}
    table = read_table(file, {"sequence": str, "first_frame": int, "last_frame": int})
    return {
        stem: f"{path.resolve().name}-{row.sequence}"
        for row in table.itertuples()
        for stem in stems
        if stem.isdecimal() and row.first_frame <= int(stem) <= row.last_frame
    }


def read(path: Path, labels: Sequence[str] = ()) -> Draft:
    if not (folders := _folders(path)):
        raise InputError(f"{path}: needs the folders `images` and `masks`. Check the path.")
    pictures, files = (list(by_stem(files_in(folder)).values()) for folder in folders)
    masks = MaskSet(found := Collector(path))
    if not any(paired := masks.paired(pictures, files)):
        raise InputError(f"{path}: no mask is named like a picture. Give each pair one name.")
    patients = _sequences(path, {picture.stem for picture in pictures})
    for picture, mask in zip(pictures, paired, strict=True):
        masks.still(picture.stem, picture, mask, patient_id=patients.get(picture.stem, ""))
    masks.finish(labels)
    draft = found.draft()
    if draft.boxes.empty:
        raise InputError(
            f"{folders[1]}: no mask marks a polyp. Save them as PNG, white on black. If there is "
            f"none, read {folders[0]} with --format polyp-free."
        )
    return draft

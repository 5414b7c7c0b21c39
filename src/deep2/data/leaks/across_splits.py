"""A patient or a picture in two splits would flatter every figure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from deep2.data.checks import refuse
from deep2.data.dataset import Dataset
from deep2.data.leaks import roboflow
from endocore.errors import some_of
from endocore.io.files import file_digest
from endocore.patients import patient_key, patients_across_splits
from endocore.patients.copies import copy_pairs
from endocore.video import list_images

Splits = Mapping[str, Sequence[Dataset]]


class _Member(NamedTuple):
    number: int
    split: str
    dataset: Dataset
    video_id: str
    patient_id: str
    path: str
    still: bool

    @property
    def named_patient(self) -> str:
        """Still `1` of one set and still `1` of another are not one patient."""
        return "" if self.video_id in self.dataset.without_patient else self.patient_id

    def __str__(self) -> str:
        return f"`{self.video_id}` of {self.dataset.source} ({self.split})"


Pair = tuple[_Member, _Member]


def _members(splits: Splits) -> list[_Member]:
    rows = (
        (split, dataset, row)
        for split, datasets in splits.items()
        for dataset in datasets
        for row in dataset.videos[list(_Member._fields[3:])].itertuples(index=False)
    )
    return [_Member(n, split, dataset, *row) for n, (split, dataset, row) in enumerate(rows)]


def _groups(members: Iterable[_Member], key: Callable[[_Member], Hashable]) -> list[list[_Member]]:
    """Those of several members that have one key. An empty key joins nobody."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return [group for name, group in groups.items() if name and len(group) > 1]


def _pairs(members: Iterable[_Member], key: Callable[[_Member], Hashable]) -> Iterator[Pair]:
    return ((first, other) for first, *others in _groups(members, key) for other in others)


def _stills_among_frames(members: Sequence[_Member]) -> Iterator[Pair]:
    stills = [member for member in members if member.still]
    frames = [
        member._replace(path=str(file))
        for member in (members if stills else ())
        if Path(member.path).is_dir()
        for file in member.dataset.frame_files.get(member.video_id)
        or list_images(Path(member.path))
    ]
    for alike in _groups(stills + frames if frames else (), lambda m: Path(m.path).stat().st_size):
        if len({member.still for member in alike}) > 1:
            for same in _groups(alike, lambda member: file_digest(Path(member.path))):
                yield from ((same[0], other) for other in same[1:] if same[0].still)


def _copies(members: Sequence[_Member], splits_only: bool) -> Iterator[Pair]:
    yield from _pairs(members, lambda member: (member.dataset.source.absolute(), member.video_id))
    yield from _pairs(members, lambda member: roboflow.original(member.path or member.video_id))
    present = [member for member in members if member.dataset.has_pictures(member.video_id)]
    videos = [member.dataset.open(member.video_id) for member in present]
    for first, second in copy_pairs(videos, [m.split for m in present] if splits_only else ()):
        yield present[first], present[second]
    yield from _stills_among_frames(present)


def _described(first: _Member, second: _Member) -> str:
    name = roboflow.original_name(first.path)
    is_one = name and name == roboflow.original_name(second.path)
    return f"{first} and {second}" + (f", both made from `{Path(name).stem}`" if is_one else "")


def copies_across_splits(splits: Splits) -> Iterator[str]:
    pairs = _copies(_members(splits), splits_only=True) if len(splits) > 1 else ()
    if copies := dict.fromkeys(_described(a, b) for a, b in pairs if a.split != b.split):
        yield (
            f"Identical pictures or copies of one picture are in two splits: {some_of(copies, 3)}. "
            "Keep them in one, as `deep2 data split --overwrite` does, or delete the copies."
        )


def check_no_leaks(splits: Splits) -> None:
    """Refuse a patient, or copies of a still or video, in more than one of `splits`."""
    rows = [(m.dataset.source, m.named_patient, m.split) for m in _members(splits)]
    records = pd.DataFrame(rows, columns=["source", "patient_id", "split"])
    refuse([*patients_across_splits(records), *copies_across_splits(splits)])


def patient_groups(*datasets: Dataset) -> np.ndarray:
    """A number for each video of `datasets` in turn, shared by those that no split may part."""
    from scipy.cluster.hierarchy import DisjointSet

    members = _members({"": datasets})
    groups = DisjointSet(range(len(members)))
    for first, second in (
        *_pairs(members, lambda member: patient_key(member.named_patient)),
        *_pairs(members, lambda member: (member.dataset.source.absolute(), member.patient_id)),
        *_copies(members, splits_only=False),
    ):
        groups.merge(first.number, second.number)
    return np.array([groups[member.number] for member in members])

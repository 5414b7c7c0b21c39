"""A patient or an identical picture in two splits would flatter every figure."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from deep2.data.checks import refuse
from deep2.data.dataset import Dataset
from endocore.errors import some_of
from endocore.io.files import file_digest
from endocore.video import list_images

Splits = Mapping[str, Sequence[Dataset]]


class _Member(NamedTuple):
    split: str
    dataset: Dataset
    video_id: str
    patient_id: str
    path: str
    frames: int
    still: bool

    def __str__(self) -> str:
        return f"`{self.video_id}` of {self.dataset.source} ({self.split})"


def _across_splits(
    members: Iterable[_Member], key: Callable[[_Member], Hashable]
) -> list[list[_Member]]:
    """Groups that have one key and more than one split."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return [group for group in groups.values() if len({member.split for member in group}) > 1]


def _pair(group: list[_Member]) -> str:
    return f"{group[0]} and {next(other for other in group if other.split != group[0].split)}"


def _patient(member: _Member) -> Hashable:
    """Still `1` of one set and still `1` of another are not one patient."""
    if member.video_id in member.dataset.without_patient:
        return member.dataset.source.absolute(), member.patient_id
    return member.patient_id


def _pixels(member: _Member) -> bytes:
    """Decoded pictures, so that a copy in another container is found too."""
    digest = hashlib.sha256()
    wanted = sorted({0, member.frames // 2, member.frames - 1})
    for frame in member.dataset.open(member.video_id).frames_at(wanted):
        digest.update(frame.image().tobytes())
    return digest.digest()


def _stills_among_frames(members: Sequence[_Member]) -> Iterator[list[_Member]]:
    stills = [member for member in members if member.still]
    folders = [
        m for m in members if Path(m.path).is_dir() and any(s.split != m.split for s in stills)
    ]
    frames = [
        member._replace(path=str(file))
        for member in folders
        for file in member.dataset.frame_files.get(member.video_id)
        or list_images(Path(member.path))
    ]
    for alike in _across_splits(stills + frames, lambda member: Path(member.path).stat().st_size):
        if len({member.still for member in alike}) > 1:
            yield from _across_splits(alike, lambda member: file_digest(Path(member.path)))


def _identical(members: Sequence[_Member]) -> Iterator[list[_Member]]:
    present = [member for member in members if member.dataset.has_pictures(member.video_id)]
    for alike in _across_splits(present, lambda m: (m.frames, m.dataset.sizes.get(m.video_id))):
        yield from _across_splits(alike, _pixels)
    yield from _stills_among_frames(present)


def _members(splits: Splits) -> list[_Member]:
    return [
        _Member(split, dataset, *row)
        for split, datasets in splits.items()
        for dataset in datasets
        for row in dataset.videos[list(_Member._fields[2:])].itertuples(index=False)
    ]


def _shared_patients(splits: Splits) -> Iterator[str]:
    if shared := _across_splits(_members(splits), _patient):
        pairs = some_of((f"`{group[0].patient_id}` has {_pair(group)}" for group in shared), 3)
        yield (
            f"Patients are in two splits: {pairs}. Keep each patient in one, as `deep2 data split` "
            "does; if these are different people, give them different ids."
        )


def identical_pictures(splits: Splits) -> Iterator[str]:
    if copies := dict.fromkeys(map(_pair, _identical(_members(splits)))):
        yield f"Identical pictures are in two splits: {some_of(copies, 3)}. Keep one of each."


def check_no_leaks(splits: Splits) -> None:
    """Refuse a patient or an identical picture that is in more than one of `splits`."""
    refuse([*_shared_patients(splits), *identical_pictures(splits)])

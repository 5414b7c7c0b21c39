"""The one rule for "seen in training": what a model card keeps of its data, and what matches it.

Only content proves that a model has met a video. Another hospital may use the same ids and names.
"""

import hashlib
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from functools import cache, cached_property

from endocore.io.files import key_of
from endocore.io.tables import clean_text
from endocore.patients.copies import SignatureIndex
from endocore.patients.ids import is_placeholder, patient_key
from endocore.patients.signatures import parse_signature
from endocore.video import Video

logger = logging.getLogger(__name__)

_PATIENT, _NAME = "patient2:", "name2:"
# Older cards hold ids, names and file bytes as quick hashes of this form.
_QUICK_HASH = re.compile(r"[0-9a-f]{16}")
_SAMPLED_BYTES = 1 << 20


class Match(IntEnum):
    """How a video matches a model's data. The surer is the greater, and `NONE` is false."""

    NONE = 0
    NAME = 1
    PATIENT_ID = 2
    CONTENT = 3

    def label(self, use: str) -> str:
        """`training` for content, else `training (patient id only)` or `training (name only)`."""
        return ("", f"{use} (name only)", f"{use} (patient id only)", use)[self]

    @classmethod
    def of(cls, label: str) -> "Match":
        """The match that a `label` speaks of."""
        return next(match for match in cls if match.label(label.partition(" (")[0]) == label)


@cache
def _slow_hash(kind: str, text: str) -> str:
    """A hash that is slow on purpose, so that trying every short id takes long."""
    return kind + hashlib.scrypt(text.encode(), salt=kind.encode(), n=1 << 12, r=8, p=1).hex()[:16]


def patient_keys(patient_ids: Iterable[str]) -> tuple[str, ...]:
    """What a card keeps of these patients. Warns if their ids could be found by counting."""
    ids = {patient_key(one) for one in patient_ids if not is_placeholder(one)}
    if any(re.search(r"[1-9][0-9]{4}", one) for one in ids):
        logger.warning(
            "The patient ids look like record numbers. The model folder holds them only in "
            "scrambled form (as hashes), but someone could recover numeric ids by trying every "
            "number. Use study codes for a model that you will share."
        )
    return tuple(sorted(_slow_hash(_PATIENT, one) for one in ids))


def name_keys(names: Iterable[str]) -> tuple[str, ...]:
    """What a card keeps of videos' names, which can name a patient."""
    return tuple(sorted({_slow_hash(_NAME, clean_text(name)) for name in names}))


def content_keys(signatures: Iterable[str]) -> tuple[str, ...]:
    """What a card keeps of videos and stills with these signatures."""
    parsed = filter(None, map(parse_signature, signatures))
    return tuple(sorted({str(one.without_runs()) for one in parsed}))


def _byte_key(video: Video) -> str:
    """What the oldest detectors' cards hold: a hash of the start and the middle of a file."""
    files = getattr(video, "files", [video.path])
    digest = hashlib.sha256()
    for path in (files[0], files[len(files) // 2]):
        with path.open("rb") as file:
            digest.update(file.read(_SAMPLED_BYTES))
            file.seek(path.stat().st_size // 2)
            digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()[:16]


class Seen:
    """The data behind a model, from its card's keys of every kind and release."""

    def __init__(self, *keys: Iterable[str]) -> None:
        self._keys = frozenset().union(*keys)
        self._kinds = {key[: key.find(":") + 1] for key in self._keys}

    @cached_property
    def _footage(self) -> SignatureIndex:
        return SignatureIndex.parsed(self._keys)

    def _has(self, kind: str, text: str, quick: str) -> bool:
        return quick[:16] in self._keys or (
            kind in self._kinds and _slow_hash(kind, text) in self._keys
        )

    def has_patient(self, patient_id: str) -> bool:
        key = patient_key(patient_id)
        return not is_placeholder(patient_id) and self._has(_PATIENT, key, key_of("patient", key))

    def copies_among(self, videos: Sequence[Video]) -> set[int]:
        """The positions of the videos whose content the model has met."""
        found = set()
        if self._kinds & {"still1:", "video1:"}:
            found = {own for own, _ in SignatureIndex.of(videos).shared_with(self._footage)}
        if any(map(_QUICK_HASH.fullmatch, self._keys)):
            found |= {n for n, video in enumerate(videos) if _byte_key(video) in self._keys}
        return found

    def match(
        self, signatures: Collection[str] = (), patient_id: str = "", names: Iterable[str] = ()
    ) -> Match:
        """The surest match of one video. Its names count only where content cannot be compared."""
        if signatures and SignatureIndex.parsed(signatures).shared_with(self._footage):
            return Match.CONTENT
        if self.has_patient(patient_id):
            return Match.PATIENT_ID
        if signatures and "video1:" in self._kinds:
            return Match.NONE
        is_named = any(self._has(_NAME, name, key_of(name)) for name in map(clean_text, names))
        return Match.NAME if is_named else Match.NONE

"""Which stills and videos are copies of each other, or of what a model was trained on.

Videos must have the same length and be alike in half of their places. A still is a copy of a frame
folder only if it has the bytes of one of its frames. docs/datasets.md has the measured distances.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from endocore.patients.signatures import (
    HASH_BYTES,
    LOWEST_ORDER,
    ORDERS,
    PLACES,
    Length,
    hashes_of,
    parse_signature,
)
from endocore.progress import progress
from endocore.video import Video

MOST_DIFFERING_BITS = 72

# The 64 coarsest bits, which change least in a copy, rule out nearly all pairs in one step.
_MOST_DIFFERING_COARSE_BITS = 16
_PAIRS_AT_ONCE = 1 << 16
# Exporters add or drop a frame or two at the ends.
_LENGTH_SHARE, _LENGTH_FRAMES = 0.01, 2


class _Hashes(NamedTuple):
    """A row per hashed picture. A still's `place` is -1."""

    bits: np.ndarray
    owner: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, hashes: dict[int, np.ndarray]) -> "_Hashes":
        counts = [len(rows) for rows in hashes.values()]
        packed = np.concatenate([np.empty((0, HASH_BYTES), np.uint8), *hashes.values()])
        return cls(
            np.unpackbits(packed, axis=1).reshape(-1, ORDERS, ORDERS),
            np.repeat(np.array(list(hashes), int), counts),
            np.array([n // 2 if count > 1 else -1 for count in counts for n in range(count)], int),
        )


def _turned(bits: np.ndarray) -> Iterator[np.ndarray]:
    """The hashes of the pictures in all eight ways of mirroring and turning them."""
    odd = (np.arange(ORDERS, dtype=np.uint8) + LOWEST_ORDER) % 2
    for flipped in (bits, bits ^ odd, bits ^ odd[:, None], bits ^ odd ^ odd[:, None]):
        yield from (flipped, flipped.swapaxes(1, 2))


def _coarse(bits: np.ndarray) -> np.ndarray:
    return np.packbits(bits[:, :8, :8].reshape(-1, 64), axis=1).view(np.uint64).ravel()


def _alike(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, int]]:
    coarse, step = _coarse(second), 1 + _PAIRS_AT_ONCE // (len(second) + 1)
    for turned in _turned(first):
        own = _coarse(turned)
        for start in range(0, len(own), step):
            differing = np.bitwise_count(own[start : start + step, None] ^ coarse)
            near = np.flatnonzero(differing <= _MOST_DIFFERING_COARSE_BITS)
            rows, others = start + near // len(second), near % len(second)
            alike = (turned[rows] != second[others]).sum(axis=(1, 2)) <= MOST_DIFFERING_BITS
            yield from zip(rows[alike].tolist(), others[alike].tolist(), strict=True)


def _matches(first: dict[int, np.ndarray], second: dict[int, np.ndarray]) -> set[tuple[int, int]]:
    """Stills that are alike, and videos that are alike in half of their places."""
    one, other = _Hashes.of(first), _Hashes.of(second)
    places: dict[tuple[int, int], set[int]] = {}
    for i, j in _alike(one.bits, other.bits):
        if one.place[i] == other.place[j]:
            places.setdefault((int(one.owner[i]), int(other.owner[j])), set()).add(one.place[i])
    return {pair for pair, alike in places.items() if -1 in alike or 2 * len(alike) >= PLACES}


def _count_as_long(lengths: Sequence[Length], others: Iterable[Length]) -> np.ndarray:
    """A copy has its original's frame count or duration, which spares decoding most videos."""
    counts = Counter(others)
    frames, seconds = np.reshape(list(counts), (-1, 2)).T
    weights = np.array(list(counts.values()), int)

    def count(own: Length) -> int:
        slack = _LENGTH_SHARE + _LENGTH_FRAMES / np.minimum(frames, own.frames)
        near = abs(own.frames - frames) <= slack * frames
        near |= abs(own.seconds - seconds) < slack * seconds
        return int(weights[near & ((frames == 1) == (own.frames == 1))].sum())

    by_length = {length: count(length) for length in set(lengths)}
    return np.array([by_length[length] for length in lengths], int)


def _hashed(videos: Sequence[Video], wanted: np.ndarray) -> dict[int, np.ndarray]:
    numbers = np.flatnonzero(wanted).tolist()
    return {n: hashes_of(videos[n]) for n in progress(numbers, "Looking for copies")}


def copy_pairs(videos: Sequence[Video], splits: Sequence[str] = ()) -> list[tuple[int, int]]:
    """The positions of each two `videos` that are copies; given `splits`, only those in two."""
    lengths = [Length.of(video) for video in videos]
    if not len(splits):
        hashes = _hashed(videos, _count_as_long(lengths, lengths) > 1)
        return sorted((i, j) for i, j in _matches(hashes, hashes) if i < j)
    pairs: set[tuple[int, int]] = set()
    for names in combinations(sorted(set(splits)), 2):
        first, second = (np.asarray(splits) == name for name in names)
        pairs |= _matches(
            _hashed(videos, first & (_count_as_long(lengths, compress(lengths, second)) > 0)),
            _hashed(videos, second & (_count_as_long(lengths, compress(lengths, first)) > 0)),
        )
    return sorted((min(pair), max(pair)) for pair in pairs)


def _parsed(signatures: Iterable[str]) -> tuple[list[Length], dict[int, np.ndarray]]:
    known = list(filter(None, map(parse_signature, signatures)))
    return [length for length, _ in known], dict(enumerate(hashes for _, hashes in known))


def are_among(videos: Sequence[Video], signatures: Iterable[str]) -> list[bool]:
    """For each video, whether it is a copy of one with these signatures. Other texts are passed."""
    lengths, known = _parsed(signatures)
    hashes = _hashed(videos, _count_as_long(list(map(Length.of, videos)), lengths) > 0)
    found = {own for own, _ in _matches(hashes, known)}
    return [number in found for number in range(len(videos))]


def among(signatures: Iterable[str], known: Iterable[str]) -> list[bool]:
    """As `are_among`, for videos of which only the signatures are at hand."""
    parsed = list(map(parse_signature, signatures))
    hashes = {number: one[1] for number, one in enumerate(parsed) if one}
    found = {own for own, _ in _matches(hashes, _parsed(known)[1])}
    return [number in found for number in range(len(parsed))]

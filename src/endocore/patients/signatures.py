"""A short text that recognises a still or a video after it was scaled or compressed again.

A picture's hash is the signs of 400 cosine coefficients of its texture, taken at 64x64 pixels.
Model cards store these, so the recipe must not change without a new prefix. For the same reason it
does not rely on the search for the endoscope's picture. The patterns are about a twentieth of the
frame wide or more, so neither text nor a face can be read back.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from endocore.video import Crop, Frame, Video

LOWEST_ORDER, ORDERS = 2, 20
HASH_BYTES = ORDERS**2 // 8
# A video is hashed at these many places, each in two neighbouring frames, since a copy at another
# frame rate may lack one of them.
PLACES = 6

_SIDE = 64
# Grey levels: texture weaker than this is compression noise.
_NOISE = 2.0
# What is not red, or does not move, still counts a little, so that any picture has a hash.
_LEAST_WEIGHT = 0.1
_TEXT = re.compile(
    r"still1:(?P<still>[A-Za-z0-9+/]{67}=)"
    r"|video1:([0-9]{1,9}):([0-9]+\.[0-9]+):(?P<video>[A-Za-z0-9+/]{800})"
)

_known_hashes: dict[str, np.ndarray] = {}


class Length(NamedTuple):
    frames: int
    seconds: float  # 0 if unknown

    @classmethod
    def of(cls, video: Video) -> "Length":
        frames = video.frame_count()
        return cls(frames, frames / video.fps if video.fps else 0)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _shrunk(evidence: np.ndarray, side: int) -> np.ndarray:
    """Leaves out the outline of the picture, which is the same in all of a recorder's frames."""
    return cv2.erode(evidence.clip(0, 1), np.ones((side, side), np.uint8))


def _hash(small: np.ndarray, motion: np.ndarray | None) -> np.ndarray | None:
    """None for a blank or drawn picture, whose signs would be those of any other."""
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    texture = _blurred(grey, 0.8) - _blurred(grey, 2)
    redness = (small[..., 0] - small[..., 2] - 4) / 24
    inside = _shrunk(redness, 13) == 1
    if abs(texture[inside] if inside.mean() > 0.1 else texture).max() < _NOISE / 4:
        return None
    texture /= np.sqrt(_blurred(texture**2, 2)) + _NOISE
    for evidence in (redness, motion):
        texture *= 1 if evidence is None else _LEAST_WEIGHT + _blurred(_shrunk(evidence, 5), 1)
    orders = slice(LOWEST_ORDER, LOWEST_ORDER + ORDERS)
    coefficients = cv2.dct(texture)[orders, orders]
    is_regular = np.median(abs(coefficients)) < texture.std() / 100
    return None if is_regular else np.packbits(coefficients > 0)


def _frames_to_hash(video: Video) -> np.ndarray:
    count = video.frame_count()
    if count == 1:
        return np.zeros(1, int)
    edges = video.frame_edges() if video.fps else np.arange(count + 1)
    times = (np.arange(PLACES) + 0.5) / PLACES * edges[-1]
    nearest_edge = np.interp(times, edges, np.arange(count + 1)).round().clip(1, count - 1)
    return (nearest_edge[:, None] + [-1, 0]).astype(int).ravel()


def _hashes(small: np.ndarray) -> np.ndarray:
    motion = (small.std(axis=0).mean(axis=2) - _NOISE) / 6 if len(small) > 1 else None
    exact = np.frombuffer(hashlib.shake_256(small.tobytes()).digest(HASH_BYTES), np.uint8)
    hashes = (_hash(picture, motion) for picture in small)
    return np.array([exact if found is None else found for found in hashes])


def hashing(video: Video, indices: Collection[int]) -> Iterator[Frame]:
    """The frames at `indices`. The same pass gives the hashes, which saves decoding up to them."""
    wanted, read, others = _frames_to_hash(video).tolist(), {}, set(indices)
    for frame in video.frames_at(sorted({*wanted, *others})):
        if frame.index in wanted:
            doubled = frame.region(Crop(0, 0, *video.size), (2 * _SIDE,) * 2)
            read[frame.index] = cv2.resize(doubled, (_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        if frame.index in others:
            yield frame
    _known_hashes[video.local_key()] = _hashes(np.array([read[i] for i in wanted], np.float32))


def hashes_of(video: Video) -> np.ndarray:
    """A row of bytes for a still, or two for each of a video's `PLACES`. Computed once a run."""
    if (key := video.local_key()) not in _known_hashes:
        list(hashing(video, ()))
    return _known_hashes[key]


def signature_of(video: Video) -> str:
    """What a model card stores of a still (75 characters) or a video (about 820)."""
    text, length = b64encode(hashes_of(video).tobytes()).decode(), Length.of(video)
    if length.frames == 1:
        return f"still1:{text}"
    return f"video1:{length.frames}:{length.seconds:.2f}:{text}"


def parse_signature(text: str) -> tuple[Length, np.ndarray] | None:
    """None for any other text, such as the byte keys of older cards."""
    if not (match := _TEXT.fullmatch(text)):
        return None
    hashes = np.frombuffer(b64decode(match["still"] or match["video"]), np.uint8)
    length = Length(1, 0) if match["still"] else Length(int(match[2]), float(match[3]))
    return length, hashes.reshape(-1, HASH_BYTES)

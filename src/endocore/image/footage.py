"""Which stretches of a procedure were filmed inside the body, and which of those are clear."""

from collections.abc import Iterable
from itertools import pairwise

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.image.cover import Cover
from endocore.image.view import View
from endocore.preprocess import Letterbox
from endocore.video import Frame

LOOKS_PER_SECOND = 4
# What a look can show. `settled_stretches` settles the last.
OUTSIDE, UNCLEAR, CLEAR, DARK = range(4)

SIDE = 256
# Grey levels between which a pixel is neither dark nor glare.
_DARK, _GLARE = 40, 230
# Shares of the picture: lit in a clear one, and at most in a dark one.
_LEAST_LIT, _MOST_LIT_IN_DARK = 0.5, 0.05
# Between curated stills and their blurred copies: scripts/check_clarity.py.
LEAST_DETAIL = 0.035


def detail_of(picture: np.ndarray) -> float:
    """Fine contrast over brightness in a picture of `SIDE` pixels; 0 if mostly dark or glare."""
    brightest, green = largest_channel(picture), picture[..., 1]
    lit = (brightest > _DARK) & (green < _GLARE)
    # The rims of the picture and of glints are sharp however blurred the tissue is.
    inner = cv2.erode(lit.view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0).view(bool)
    if not inner.any() or lit.sum() < _LEAST_LIT * np.count_nonzero(brightest > _DARK // 2):
        return 0
    contrast = np.abs(cv2.Laplacian(green, cv2.CV_32F)[inner]).mean()
    return float(contrast / max(1, green[inner].mean()))


def look_at(cover: Cover, frame: Frame) -> int:
    """OUTSIDE, DARK, UNCLEAR or CLEAR, whether or not the frame is shown covered."""
    if (mask := cover.mask(frame)) is None:
        return OUTSIDE
    picture = Letterbox(cover.crop, SIDE).picture(frame)
    # Letters are sharp too.
    picture[cv2.resize(mask.view(np.uint8), picture.shape[1::-1]) > 0] = 0
    if (largest_channel(picture) > _DARK).mean() < _MOST_LIT_IN_DARK:
        return DARK
    return CLEAR if detail_of(picture) >= LEAST_DETAIL else UNCLEAR


def settled_stretches(edges: np.ndarray, looks: np.ndarray) -> list[tuple[float, float, int]]:
    """Start, end and OUTSIDE, UNCLEAR or CLEAR. Look i holds from edge i to edge i + 1.

    Darkness before and after the procedure is outside the body. Within it, it is unclear.
    """
    states = np.where(looks == DARK, OUTSIDE, looks)
    if len(inside := np.flatnonzero(states != OUTSIDE)):
        during = slice(inside[0], inside[-1])
        states[during][looks[during] == DARK] = UNCLEAR
    cuts = np.flatnonzero(np.diff(states, prepend=-1, append=-1))
    return [(float(edges[a]), float(edges[b]), int(states[a])) for a, b in pairwise(cuts)]


class Footage:
    """Tells a video's clear, unclear and outside stretches.

    It is given every frame in order, and looks at a few a second.
    """

    def __init__(self, view: View) -> None:
        self._cover = view.cover
        self._times: list[float] = []
        self._looks: list[int] = []

    def add(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            ticks = [int(t * LOOKS_PER_SECOND + 0.01) for t in (*self._times[-1:], frame.time_s)]
            if len(ticks) == 1 or ticks[0] < ticks[1]:
                self._times.append(frame.time_s)
                self._looks.append(look_at(self._cover, frame))

    def stretches(self, end_s: float) -> list[tuple[float, float, int]]:
        return settled_stretches(np.array([*self._times, end_s]), np.array(self._looks))

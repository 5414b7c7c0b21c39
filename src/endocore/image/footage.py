"""Which stretches of a procedure were filmed inside the body, and which of those are clear."""

from itertools import pairwise

import cv2
import numpy as np

from endocore.crop import largest_channel
from endocore.image.covering.body import SURELY_OUTSIDE, tissue_score
from endocore.image.covering.field import field_of
from endocore.image.covering.sample import box, sample_of
from endocore.image.view import View
from endocore.video import Frame, resize

LOOKS_PER_SECOND = 4
# What a look can show. `settled_stretches` settles the last two.
OUTSIDE, UNCLEAR, CLEAR, DOUBTFUL, DARK = range(5)
# No scope leaves the body and is back this soon.
SHORTEST_OUTSIDE_S = 1.0

_SIDE = 256
# Grey levels between which a pixel is neither dark nor glare.
_DARK, _GLARE = 40, 230
# Shares of the picture: lit in a clear one, and at most in a dark one.
_LEAST_LIT, _MOST_LIT_IN_DARK = 0.5, 0.2
# Between curated stills and their blurred copies: scripts/check_clarity.py.
LEAST_DETAIL = 0.035


def detail_of(picture: np.ndarray) -> float:
    """Fine contrast over brightness in a covered picture; 0 if it is mostly dark or glare."""
    height, width = picture.shape[:2]
    scale = _SIDE / max(height, width)
    small = resize(picture, (max(1, round(width * scale)), max(1, round(height * scale))))
    brightest, green = largest_channel(small), small[..., 1]
    lit = (brightest > _DARK) & (green < _GLARE)
    # The rims of the picture and of glints are sharp however blurred the tissue is.
    inner = cv2.erode(lit.view(np.uint8), box(5), borderValue=0).view(bool)
    if not inner.any() or lit.sum() < _LEAST_LIT * np.count_nonzero(brightest):
        return 0
    contrast = np.abs(cv2.Laplacian(green, cv2.CV_32F)[inner]).mean()
    return float(contrast / max(1, green[inner].mean()))


def look_at(view: View, frame: Frame, picture: np.ndarray) -> int:
    if picture.any():
        return CLEAR if detail_of(picture) >= LEAST_DETAIL else UNCLEAR
    sample = sample_of(frame, view.crop)
    if (largest_channel(sample.backdrop) > _DARK).mean() < _MOST_LIT_IN_DARK:
        return DARK
    score = tissue_score(sample, field_of(sample, (), (), view.is_given))
    return OUTSIDE if score <= SURELY_OUTSIDE else DOUBTFUL


def settled_stretches(edges: np.ndarray, looks: np.ndarray) -> list[tuple[float, float, int]]:
    """Start, end and OUTSIDE, UNCLEAR or CLEAR. Look i holds from edge i to edge i + 1.

    Where the view hides frames, they count as outside only on evidence: darkness before or after
    the procedure, or frames that are surely no tissue and all that lies between them.
    """
    states, hidden = looks.copy(), ~np.isin(looks, (UNCLEAR, CLEAR))
    states[hidden] = UNCLEAR
    for start, stop in np.flatnonzero(np.diff(hidden, prepend=False, append=False)).reshape(-1, 2):
        at_start, at_end, run = start == 0, stop == len(looks), looks[start:stop]
        sure = start + np.flatnonzero((run == OUTSIDE) | ((run == DARK) & (at_start or at_end)))
        if len(sure):
            first, last = start if at_start else sure[0], stop if at_end else sure[-1] + 1
            if at_start or at_end or edges[last] - edges[first] >= SHORTEST_OUTSIDE_S - 1e-3:
                states[first:last] = OUTSIDE
    cuts = np.flatnonzero(np.diff(states, prepend=-1, append=-1))
    return [(float(edges[a]), float(edges[b]), int(states[a])) for a, b in pairwise(cuts)]


class Footage:
    """Is given every frame in order, and looks at a few a second."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._times: list[float] = []
        self._looks: list[int] = []

    def add(self, frame: Frame, picture: np.ndarray) -> None:
        """`picture` is the view's of this frame."""
        ticks = [int(t * LOOKS_PER_SECOND + 0.01) for t in (*self._times[-1:], frame.time_s)]
        if len(ticks) == 1 or ticks[0] < ticks[1]:
            self._times.append(frame.time_s)
            self._looks.append(look_at(self._view, frame, picture))

    def stretches(self, end_s: float) -> list[tuple[float, float, int]]:
        return settled_stretches(np.array([*self._times, end_s]), np.array(self._looks))

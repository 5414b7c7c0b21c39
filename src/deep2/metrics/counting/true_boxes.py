"""Where polyps are in the frames in which nobody boxed them."""

from typing import NamedTuple

import numpy as np

from deep2.data.dataset import POLYP_KEY
from deep2.geometry import CORNERS
from deep2.metrics.counting.timeline import Timeline
from deep2.ranges import expand


class Unboxed(NamedTuple):
    """A row per box that a polyp in view lacks: where it would be, and all that it could touch."""

    positions: np.ndarray
    expected: np.ndarray
    reach: np.ndarray


class TrueBoxes:
    """Where each polyp is in any frame of an appearance that has a box somewhere.

    A boxed frame has its own boxes. Between two such frames the outline of their boxes moves
    linearly, and beyond the first and last it stays where it was.
    """

    def __init__(self, timeline: Timeline) -> None:
        spans, stride, drawn = timeline.appearances, len(timeline.state), timeline.dataset.boxes
        drawn = drawn[[*POLYP_KEY, *CORNERS]].assign(position=timeline.positions(drawn))
        drawn = drawn.merge(spans[[*POLYP_KEY, "polyp"]].drop_duplicates())
        # One sortable number per polyp and position keeps the polyps of a video apart.
        keys = (drawn["polyp"] * stride + drawn["position"]).to_numpy(np.int64)
        self.keys, self.corners = np.sort(keys), drawn[CORNERS].to_numpy(float)[np.argsort(keys)]
        self.base = spans["polyp"].to_numpy(np.int64) * stride
        self.knots, first, self.counts = np.unique(self.keys, return_index=True, return_counts=True)
        top_left = np.minimum.reduceat(self.corners[:, :2], first)
        self.outlines = np.hstack([top_left, np.maximum.reduceat(self.corners[:, 2:], first)])
        self.spans = spans[["start", "stop"]].to_numpy(np.int64).T
        self.low = np.searchsorted(self.knots, self.base + spans["start"])
        self.high = np.searchsorted(self.knots, self.base + spans["stop"])
        self.is_boxed = self.low < self.high

    def at(self, appearance: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes as (index into the arguments, corners)."""
        wanted, knots = self.base[appearance] + positions, self.knots
        own, own_box = expand(
            np.searchsorted(self.keys, wanted), np.searchsorted(self.keys, wanted, "right")
        )
        between = self.is_boxed[appearance]
        between[own] = False
        wanted, appearance = wanted[between], appearance[between]
        after = np.searchsorted(knots, wanted)
        before = np.maximum(after - 1, self.low[appearance])
        after = np.minimum(after, self.high[appearance] - 1)
        share = (wanted - knots[before]) / np.maximum(knots[after] - knots[before], 1)
        start, end = self.outlines[before], self.outlines[after]
        moved = start + share[:, None] * (end - start)
        return np.append(own, np.flatnonzero(between)), np.vstack([self.corners[own_box], moved])

    def unboxed_in(self, frames: np.ndarray) -> Unboxed:
        """The polyps that are in view without a box at these ascending positions.

        One can reach the outline of all boxes of its appearance, and its own length beyond that for
        each frame from the nearest of them. One that is never boxed can be anywhere.
        """
        appearance, frame = expand(*np.searchsorted(frames, self.spans))
        keys = self.base[appearance] + frames[frame]
        lacking = np.searchsorted(self.knots, keys) == np.searchsorted(self.knots, keys, "right")
        appearance, positions, keys = appearance[lacking], frames[frame][lacking], keys[lacking]
        expected, copies = np.zeros((len(keys), 4)), np.ones(len(keys), int)
        reach = np.tile([-np.inf, -np.inf, np.inf, np.inf], (len(keys), 1))
        known, corners = self.at(appearance, positions)
        expected[known] = corners
        for one in np.unique(appearance[known]):
            rows = slice(*np.searchsorted(appearance, [one, one + 1]))
            drawn = slice(self.low[one], self.high[one])
            knots, (starts, ends) = self.knots[drawn], np.hsplit(self.outlines[drawn], 2)
            after = np.searchsorted(knots, keys[rows])
            beside = knots.take([after - 1, after], mode="clip")
            margin = np.abs(beside - keys[rows]).min(axis=0)[:, None] * (ends - starts).max()
            reach[rows] = np.hstack([starts.min(axis=0) - margin, ends.max(axis=0) + margin])
            copies[rows] = self.counts[drawn].max()
        return Unboxed(*(part.repeat(copies, axis=0) for part in (positions, expected, reach)))

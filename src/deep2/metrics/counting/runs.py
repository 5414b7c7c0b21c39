"""Runs of frames, at every threshold at once.

A frame's *level* is the rank of the highest threshold at which it is on; 0 is never. Being on,
following another frame that is on, and starting a long run are each true up to some level, so
each is one array of minima and maxima, with no loop over thresholds.
"""

import numpy as np

# Half the microsecond to which durations are rounded.
SLACK_S = 5e-7


class _Windows:
    """Half-open index ranges whose least or greatest level is asked for many times."""

    def __init__(self, starts: np.ndarray, stops: np.ndarray) -> None:
        widths = stops - starts
        self.widest = int(widths.max(initial=0))
        self._by_power = []
        for power in range(self.widest.bit_length()):
            rows = np.flatnonzero(widths >> power == 1)
            self._by_power.append((rows, starts[rows], stops[rows] - (1 << power)))

    def reduce(self, extreme: np.ufunc, levels: np.ndarray, empty: np.ndarray) -> np.ndarray:
        """Cover each range with two blocks of a power of two. Empty ranges keep `empty`."""
        answer, blocks = empty.copy(), levels
        for power, (rows, left, right) in enumerate(self._by_power):
            if power:
                half = 1 << (power - 1)
                blocks = extreme(blocks[:-half], blocks[half:])
            answer[rows] = extreme(blocks[left], blocks[right]) if power else blocks[left]
        return answer


class Runs:
    """Frames in time order. Those of one `group` at most `gap_s` apart belong to one run."""

    def __init__(
        self, starts: np.ndarray, ends: np.ndarray, group: np.ndarray, gap_s: float, length_s: float
    ) -> None:
        index = np.arange(len(starts))
        near = np.searchsorted(ends, starts - gap_s - SLACK_S)
        self._earlier = _Windows(np.maximum(near, np.searchsorted(group, group)), index)
        self.long_at, self._needed = index, None
        if length_s:
            # The frame that a run from here must reach; one past the end if there is none.
            self.long_at = np.maximum(index, np.searchsorted(ends, starts + length_s - SLACK_S))
            self._needed = _Windows(index + 1, self.long_at + 1)

    def _following(self, levels: np.ndarray) -> np.ndarray:
        return self._earlier.reduce(np.maximum, levels, np.zeros_like(levels))

    def lasting(self, levels: np.ndarray) -> np.ndarray:
        """The level up to which a frame is on and its run goes on for `length_s` from it."""
        if self._needed is None:
            return levels
        # A run spans frame i if it is near an earlier frame that is on, and either i is on or the
        # run spans i + 1. Doubling unrolls that recurrence across the widest gap.
        open_to = np.append(self._following(levels), levels.dtype.type(0))
        spanned, step = np.minimum(open_to, np.append(levels, levels.dtype.type(0))), 1
        while step < self._earlier.widest:
            spanned[:-step] = np.maximum(
                spanned[:-step], np.minimum(open_to[:-step], spanned[step:])
            )
            open_to[:-step] = np.minimum(open_to[:-step], open_to[step:])
            step *= 2
        return np.minimum(levels, self._needed.reduce(np.minimum, spanned, levels))

    def lasting_and_inside(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Levels whose counts differ, at any threshold, by the number of runs that last.

        The first marks frames from which a run lasts; the second, those not at their run's start.
        """
        lasting = self.lasting(levels)
        return lasting, np.minimum(lasting, self._following(levels))

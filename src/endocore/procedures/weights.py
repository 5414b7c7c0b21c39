"""Whether a user's function still is the model that made a folder's stored results.

Its source is no proof, since the same code can load other weights. So it is shown some stored
frames again, and must give what it gave then. Recordings that one set of weights made share a
label, so that a few frames vouch for all of them.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np

from endocore.errors import some_of
from endocore.procedures.store import Entry

logger = logging.getLogger(__name__)

# Other weights hardly give the same fractions twice. They often give the same bare grade, or no
# box, so such frames never end a check.
DIFFERENT_OUTPUTS, REPEATED_OUTPUTS = 5, 20
# Stored probabilities have four decimals, and a GPU does not repeat its last digits.
_RELATIVE, _ABSOLUTE, _DIGITS = 1e-4, 1e-4, 3


@dataclass(frozen=True)
class Weights:
    """How a run's model stands to the labels of stored entries. A model folder needs no label.

    own: the label of what this run makes.
    same: those whose results the model would give again.
    unchecked: those that stay in the tables although no frame of theirs could be compared.
    """

    own: str = ""
    same: frozenset[str] = frozenset({""})
    unchecked: frozenset[str] = frozenset()

    @property
    def joined(self) -> frozenset[str]:
        return self.same | self.unchecked

    def cautions(self, entries: Sequence[Entry]) -> list[str]:
        """The note that tables with these entries need, if any."""
        video_ids = [entry.video_id for entry in entries if entry.weights in self.unchecked]
        note = (
            f"The rows of {some_of(video_ids)} were made by the same code. No frame of those "
            "videos is available, so it cannot be checked that the weights are the same too. If "
            "they have changed, use a new --out."
        )
        return [note] if video_ids else []


@dataclass
class _Evidence:
    frames: int = 0
    fractions: list[bytes] = field(default_factory=list)
    differs: bool = False

    @property
    def is_settled(self) -> bool:
        is_varied = len(set(self.fractions)) >= DIFFERENT_OUTPUTS
        return self.differs or is_varied or len(self.fractions) >= REPEATED_OUTPUTS


class WeightsCheck:
    """Takes what the function gave and now gives on the frames of each of `to_show`.

    entries: the intact results of the function's source.
    in_tables: the `row_key` of each entry in the present tables.
    """

    def __init__(self, entries: Sequence[Entry], in_tables: Collection[str]) -> None:
        self._entries = entries
        self._joined = {entry.weights for entry in entries if entry.row_key in in_tables}
        self._evidence = {entry.weights: _Evidence() for entry in entries}

    def to_show(self) -> Iterator[Entry]:
        """Yields the entries whose label is still in doubt, and whose files are at hand."""
        for entry in self._entries:
            if not self.is_settled(entry) and entry.recording.is_at_hand():
                yield entry

    def is_settled(self, entry: Entry) -> bool:
        return self._evidence[entry.weights].is_settled

    def add(self, entry: Entry, stored: np.ndarray, now: np.ndarray) -> None:
        evidence, rounded = self._evidence[entry.weights], stored.round(_DIGITS)
        evidence.frames += 1
        if stored.shape != now.shape or not np.allclose(now, stored, _RELATIVE, _ABSOLUTE):
            evidence.differs = True
        elif not np.isin(rounded, (0, 1)).all():
            evidence.fractions.append(rounded.tobytes())

    def refute(self, entry: Entry) -> None:
        """The function's output on one of the entry's frames is now refused."""
        self._evidence[entry.weights].differs = True

    def result(self) -> Weights:
        other = {label for label, one in self._evidence.items() if one.differs}
        frames = {label: one.frames for label, one in self._evidence.items() if label not in other}
        same = [label for label, count in frames.items() if count]
        if same:
            logger.info(
                "Your function gives the same results as before on %d frames, so finished videos "
                "are kept.",
                sum(frames.values()),
            )
        own = same[0] if same else uuid4().hex
        unchecked = set() if other & self._joined else self._joined.difference(same)
        return Weights(own, frozenset([own, *same]), frozenset(unchecked))

"""The boxes that a detector found in one picture."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Detections:
    """Boxes as x1, y1, x2, y2 in the picture's pixels, best first. `labels` index `classes`."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...] = ("polyp",)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: int | slice | np.ndarray) -> Self:
        rows = [chosen] if isinstance(chosen, int | np.integer) else chosen
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], labels=self.labels[rows]
        )

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def captions(self) -> list[str]:
        return [f"{name} {score:.2f}" for name, score in zip(self.names, self.scores, strict=True)]

    def _repr_html_(self) -> str:
        from endocore.report import notebook_table

        rows = [
            [*(f"{edge:.1f}" for edge in box), f"{score:.3f}", name]
            for box, score, name in zip(self.boxes, self.scores, self.names, strict=True)
        ]
        header = ["x1", "y1", "x2", "y2", "score", "label"]
        return notebook_table(f"Boxes: {len(self):,}", header, rows)

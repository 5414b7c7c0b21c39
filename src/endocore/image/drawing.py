"""Draws boxes and captions on a copy of a picture."""

from collections.abc import Sequence

import cv2
import numpy as np

GREEN = (0, 255, 60)
WHITE = (255, 255, 255)


def with_boxes(
    picture: np.ndarray, boxes: np.ndarray, labels: Sequence[str] = (), banner: str = ""
) -> np.ndarray:
    drawn = picture.copy()
    scale = max(picture.shape) / 640
    thickness = max(1, round(2 * scale))

    def write(text: str, x: int, y: int, colour: tuple[int, int, int]) -> None:
        place = (x, max(y, round(16 * scale)))
        cv2.putText(
            drawn, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6 * scale, colour, 1, cv2.LINE_AA
        )

    corners = np.round(boxes).astype(int).tolist()
    for x1, y1, x2, y2 in corners:
        cv2.rectangle(drawn, (x1, y1), (x2, y2), GREEN, thickness)
    for (x1, y1, _, _), label in zip(corners, labels, strict=False):
        write(label, x1, y1 - 3 * thickness, GREEN)
    write(banner, 4, len(drawn) - 6, WHITE)
    return drawn

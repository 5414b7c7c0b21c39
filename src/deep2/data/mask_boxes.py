"""Boxes from segmentation masks."""

from pathlib import Path

import cv2
import numpy as np

from deep2.data.draft import Collector
from endocore.video import read_image

SPECK_PIXELS = 50
MASK_RULE = f"Each connected region of a mask is a box; specks under {SPECK_PIXELS} pixels are not."

# A mask this dark numbers its polyps 1, 2, 3. In a brighter one, dim pixels are blur or noise.
_MOST_NUMBERED_REGIONS = 32


def mask_boxes(mask: Path) -> tuple[list[tuple[int, int, int, int]], tuple[int, int]]:
    """The boxes and the mask's size."""
    image = read_image(mask)
    level = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    brightest = 255 if mask.suffix.lower() in (".jpg", ".jpeg") else int(level.max())
    foreground = level > (0 if brightest <= _MOST_NUMBERED_REGIONS else brightest // 2)
    regions = cv2.connectedComponentsWithStats(foreground.view(np.uint8), connectivity=8)[2][1:]
    boxes = [(x, y, x + w, y + h) for x, y, w, h, area in regions.tolist() if area >= SPECK_PIXELS]
    return boxes, (level.shape[1], level.shape[0])


def add_still(found: Collector, name: str, image: Path, mask: Path | None, **columns: str) -> None:
    if mask is None:
        found.video(name, image, **columns)
        found.annotated(name, [], 1)
        return
    boxes, (width, height) = mask_boxes(mask)
    found.video(name, image, width=width, height=height, **columns)
    for box in boxes:
        found.box(name, 0, box)


def add_clip(
    found: Collector, name: str, pictures: list[Path], masks: list[Path | None], **columns: object
) -> None:
    """A clip that shows at most one polyp, with a mask or none for each frame."""
    given = {frame: mask for frame, mask in enumerate(masks) if mask}
    found.annotated(name, given, len(masks))
    for frame, mask in given.items():
        boxes, (columns["width"], columns["height"]) = mask_boxes(mask)
        for box in boxes:
            found.box(name, frame, box, polyp_id=1)
    found.video(name, pictures, frames=len(masks), **columns)

"""Other tools' shapes as upright boxes: x1, y1, x2, y2 in pixel edges."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from endocore.io.xml import text_of

Corners = tuple[float, float, float, float]


def from_corner(x: float, y: float, width: float, height: float) -> Corners:
    return x, y, x + width, y + height


def dragged(x: float, y: float, width: float, height: float) -> Corners:
    """A side is negative where an edge was dragged past the opposite one."""
    return min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)


def from_centre(box: Sequence[float], size: tuple[int, int]) -> Corners:
    """From YOLO's centre, width and height, as shares of the picture."""
    x, y, width, height = (value * side for value, side in zip(box, size * 2, strict=True))
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around(points: np.ndarray) -> Corners:
    return (*points.min(axis=0), *points.max(axis=0))


def turned(box: Corners, degrees: float, pivot: tuple[float, float]) -> Corners:
    """The upright box around one that is turned clockwise."""
    if not degrees:
        return box
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    points = np.array([(x, y) for x in box[::2] for y in box[1::2]]) - pivot
    return around(points @ np.array([[cos, sin], [-sin, cos]]) + pivot)


def voc_boxes(annotation: Element) -> Iterator[tuple[Element, list[float]]]:
    """Each box with its object. An object may hold several or none, with edges in any order."""
    for thing in annotation.findall("object"):
        for box in thing.findall("bndbox"):
            yield thing, [float(text_of(box, edge)) for edge in ("xmin", "ymin", "xmax", "ymax")]


def voc_size(annotation: Element) -> dict[str, float]:
    return {side: float(text_of(annotation, f"size/{side}", "0")) for side in ("width", "height")}

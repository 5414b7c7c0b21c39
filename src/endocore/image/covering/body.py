"""Whether a frame was filmed inside the body, judged by its colours, shading and glints."""

from collections.abc import Sequence

import cv2
import numpy as np

from endocore.image.covering.sample import Sample, box, spread

# A logistic fit on the square roots of the signs. docs/privacy.md says to what.
_WEIGHTS = {"pink": 3.4, "warm": 0.9, "grey": -0.7, "shaded": 10.9, "edges": -15.5}
_WEIGHTS |= {"pits": -19.7, "glints": 5.3}
_BIAS = -5.8
SURELY_INSIDE, SURELY_OUTSIDE = 1.0, -1.0


def _signs(sample: Sample, field: np.ndarray) -> dict[str, float]:
    """Mucosa is pink, wet and softly shaded. Rooms have hard edges, and faces small dark pits."""
    backdrop = sample.backdrop
    field = cv2.erode(field.view(np.uint8), box(7), borderValue=0).view(bool)
    hue, saturation, value = cv2.split(cv2.cvtColor(backdrop, cv2.COLOR_RGB2HSV))
    lit = field & (value > 40) & ((value < 235) | (saturation > 30))

    def share(mask: np.ndarray, among: np.ndarray = lit) -> float:
        return int(np.count_nonzero(mask & among)) / max(1, int(np.count_nonzero(among)))

    contrast = spread(backdrop, box(3)) / (value + np.float32(20))
    depth = cv2.morphologyEx(value, cv2.MORPH_BLACKHAT, box(13))
    glints = field & (cv2.subtract(sample.thumbnail[..., 2], backdrop[..., 2]) > 35)
    areas = cv2.connectedComponentsWithStats(glints.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    # OpenCV's hue counts in steps of 2 degrees, from red.
    return {
        "pink": share(((hue <= 8) | (hue >= 162)) & (saturation > 55)),
        "warm": share(((hue <= 35) | (hue >= 160)) & (saturation > 40)),
        "grey": share(saturation <= 30),
        "shaded": share((contrast > 0.04) & (contrast < 0.2)),
        "edges": share(contrast > 0.35),
        "pits": share(depth > 0.4 * (cv2.blur(value, (13, 13)) + np.float32(20)), field),
        "glints": min(1, np.count_nonzero(areas < 12) / 30),
    }


def tissue_score(sample: Sample, field: np.ndarray) -> float:
    signs = _signs(sample, field)
    score = _BIAS + sum(weight * signs[name] ** 0.5 for name, weight in _WEIGHTS.items())
    is_red_out = signs["pink"] > 0.9 and signs["edges"] < 0.02 and signs["pits"] < 0.002
    return max(score, SURELY_INSIDE) if is_red_out else score


def is_inside(sample: Sample, field: np.ndarray, near: Sequence[Sample]) -> bool:
    """A doubtful frame is inside if a frame near it surely is, and none surely is not."""
    score = tissue_score(sample, field)
    if near and SURELY_OUTSIDE < score < SURELY_INSIDE:
        around = [tissue_score(other, field) for other in near]
        return min(around) > SURELY_OUTSIDE and max(around) >= SURELY_INSIDE
    return score >= SURELY_INSIDE

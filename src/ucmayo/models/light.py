"""Whether a picture's colours are those of white light, the only light that Mayo is graded in."""

from collections.abc import Iterable

import cv2
import numpy as np

# The largest tint that passes, unless the training pictures had more. The phantom is pinker than
# real mucosa, and so is the phantom in another light.
_REAL_LIMIT, _SYNTHETIC_LIMIT = 23.0, 19.0
_SIDE = 48
_DARK, _GLARE = 40, 250
# Green and blue over red: no narrow-band picture is this red, even where stool turns it yellow.
_DEEP_RED = 0.6
_GREY = 0.12


def tint(picture: np.ndarray) -> float:
    """Degrees of hue between the median colour and red: 0 for deep red, and 180 for grey."""
    pixels = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    brightness = pixels.max(axis=1)
    lit = pixels[(brightness > _DARK) & (brightness < _GLARE)].astype(np.float32)
    if not len(lit):
        return 0.0
    colour = np.median(lit / lit.sum(axis=1, keepdims=True), axis=0)
    if colour[1:].max() < _DEEP_RED * colour[0]:
        return 0.0
    hue, saturation, _ = cv2.cvtColor(colour[None, None], cv2.COLOR_RGB2HSV)[0, 0].tolist()
    return 180.0 if saturation < _GREY else min(hue, 360 - hue)


def learnt_tint(pictures: Iterable[np.ndarray]) -> float:
    """A little over the tint of all but the odd graded picture."""
    return round(float(np.percentile(list(map(tint, pictures)), 98, method="lower")) + 2, 1)


def is_white_light(picture: np.ndarray, learnt: float = 0, synthetic: bool = False) -> bool:
    """Colour alone cannot tell narrow-band light from a yellow white balance, and modes that stay
    red pass as white light."""
    return tint(picture) <= max(learnt, _SYNTHETIC_LIMIT if synthetic else _REAL_LIMIT)

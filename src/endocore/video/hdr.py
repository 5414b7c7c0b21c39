"""High dynamic range and BT.2020 colours, turned into those of ordinary video (ITU-R BT.2408)."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

PQ, HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67

_WHITE_NITS = 203
_HLG_PEAK_NITS, _HLG_GAMMA = 1000, 1.2
_DISPLAY_GAMMA = 2.4
# Light up to this share of white keeps its value. All that is brighter shares the rest.
_KNEE = 0.75
_LEVELS = 4096
_BT2020_LUMA = np.array([[0.2627, 0.678, 0.0593]])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


@cache
def _light_of_level(transfer: int) -> np.ndarray:
    """The curves of BT.2100. For HLG this is the scene's light, not yet the display's."""
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        share = (root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)
        light = share ** (8192 / 1305) * 10_000 / _WHITE_NITS
    elif transfer == HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, upper)
    else:
        light = signal**_DISPLAY_GAMMA
    return light.astype(np.float32)


def to_ordinary(signal: np.ndarray, transfer: int, is_bt2020: bool) -> np.ndarray:
    """RGB uint8 from RGB between 0 and 1. The curve is fixed, so no frame affects another."""
    light = _light_of_level(transfer)[(signal.clip(0, 1) * (_LEVELS - 1) + 0.5).astype(np.uint16)]
    if transfer == HLG:
        luminance = cv2.transform(light, _BT2020_LUMA)[..., None]
        light *= luminance ** (_HLG_GAMMA - 1) * (_HLG_PEAK_NITS / _WHITE_NITS)
    if is_bt2020:
        light = cv2.transform(light, _BT2020_TO_BT709).clip(0)
    if transfer in (PQ, HLG):
        # All three colours are dimmed alike, which keeps the hue.
        excess = np.maximum.reduce([*cv2.split(light)], initial=_KNEE)[..., None] - _KNEE
        light *= (_KNEE + excess / (1 + excess / (1 - _KNEE))) / (_KNEE + excess)
    return cv2.convertScaleAbs(light ** (1 / _DISPLAY_GAMMA), alpha=255)

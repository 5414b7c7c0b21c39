"""Small things that lie on the wall, as float32 RGBA squares with premultiplied colour.

A sprite's body has radius 1 in coordinates that run to `REACH`; x points away from the lumen.
"""

import math

import cv2
import numpy as np

from endocore.image.noise import smooth_noise

REACH = 1.6
SIDE = 80
X, Y = np.meshgrid(*[np.linspace(-REACH, REACH, SIDE, dtype=np.float32)] * 2)


def outline(rng: np.random.Generator, roughness: float, squash: float = 1.0) -> np.ndarray:
    """Distance from the centre, scaled to be 1 on an uneven oval that `squash` flattens in x."""
    angle = np.arctan2(Y, X / squash)
    waves = sum(
        rng.uniform(0.3, 1) * np.cos(order * angle + rng.uniform(0, 2 * np.pi)) / order
        for order in range(2, 8)
    )
    return np.hypot(X / squash, Y) / (1 + roughness * waves)


def inside(distance: np.ndarray, softness: float = 0.08) -> np.ndarray:
    return ((1 - distance) / softness + 0.5).clip(0, 1)


def highlight(rng: np.random.Generator, width: float) -> np.ndarray:
    """The lamp's reflection, somewhere near the top of a wet body."""
    x, y = rng.uniform(-0.35, 0.35, 2)
    return (1.6 * np.exp(-(np.square(X - x) + np.square((Y - y) / 1.4)) / width**2)).clip(0, 1)


def layers(*painted: tuple[np.ndarray | float, np.ndarray]) -> np.ndarray:
    """A sprite from (colour, opacity) pairs, the lowest first."""
    sprite = np.zeros((SIDE, SIDE, 4), np.float32)
    for colour, opacity in painted:
        sprite *= 1 - opacity[..., None]
        sprite[..., :3] += colour * opacity[..., None]
        sprite[..., 3] += opacity
    return sprite


def bubble(rng: np.random.Generator) -> np.ndarray:
    distance = np.hypot(X, Y)
    rim = np.exp(-np.square((distance - 0.93) / 0.09)) * (0.5 + 0.2 * X.clip(-1, 1))
    shadow = 0.3 * np.exp(-np.square((distance - 1.1) / 0.1))
    film = 0.1 * inside(distance)
    return layers((30, shadow), (235, film), (245, rim), (300, highlight(rng, 0.16)))


def foam(rng: np.random.Generator) -> np.ndarray:
    cells = smooth_noise(rng, (SIDE, SIDE), 9)
    colour = np.array([225, 205, 190]) * (0.8 + 0.3 * np.exp(-np.square(cells / 0.35)))[..., None]
    return layers((colour, 0.85 * inside(outline(rng, 0.25) + 0.07 * cells, 0.2)))


def stool_colour(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(140, 205) * np.array([1, rng.uniform(0.7, 0.86), rng.uniform(0.15, 0.35)])


def stool(rng: np.random.Generator) -> np.ndarray:
    crumbs = smooth_noise(rng, (SIDE, SIDE), 7)
    distance = outline(rng, 0.35, rng.uniform(0.55, 1)) + 0.07 * crumbs
    colour = stool_colour(rng) * (1 + 0.09 * crumbs - 0.15 * distance)[..., None]
    return layers((30, 0.25 * inside(distance - 0.1, 0.3)), (colour, 0.93 * inside(distance, 0.15)))


def place(
    sprite: np.ndarray, centre: np.ndarray, radius: float, angle: float, shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """The window of a picture that a sprite covers, and the sprite turned and scaled into it."""
    reach, (x, y) = REACH * float(radius), centre.tolist()
    left, top = int(max(x - reach, 0)), int(max(y - reach, 0))
    right, bottom = int(min(x + reach + 1, shape[1])), int(min(y + reach + 1, shape[0]))
    if right <= left or bottom <= top:
        return None
    while len(sprite) > max(3 * reach, 10):
        sprite = cv2.resize(sprite, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    middle = (len(sprite) - 1) / 2
    turn, scale = -math.degrees(angle), 2 * reach / len(sprite)
    matrix = cv2.getRotationMatrix2D((middle, middle), turn, scale)
    matrix[0, 2] += x - 0.5 - middle - left
    matrix[1, 2] += y - 0.5 - middle - top
    patch = cv2.warpAffine(sprite, matrix, (right - left, bottom - top))
    return (slice(top, bottom), slice(left, right)), patch


def draw(
    picture: np.ndarray,
    sprite: np.ndarray,
    centre: np.ndarray,
    radius: float,
    angle: float = 0.0,
    light: float = 1.0,
) -> None:
    """Paint a sprite onto an RGB uint8 picture, in place."""
    if placed := place(sprite, centre, radius, angle, picture.shape):
        window, patch = placed
        red, green, blue, opacity = cv2.split(patch)
        under = picture[window] * cv2.merge([1 - opacity] * 3)
        picture[window] = cv2.convertScaleAbs(under + cv2.merge([red, green, blue]) * float(light))

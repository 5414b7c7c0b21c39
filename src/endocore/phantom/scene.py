"""A camera that withdraws through a folded tube.

The wall's tile is mapped log-polar around the lumen. That keeps painted shapes in proportion, makes
things shrink with distance as they do in perspective, and costs one table look-up a pixel.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from endocore.image import sprites
from endocore.phantom.textures import WALL_SHAPE, make_relief, make_wall

_TEXELS_PER_RADIAN = WALL_SHAPE[1] / (2 * np.pi)
_WITHDRAWAL_PER_S = 0.3
_CLUTTER_PER_DEPTH = 1.6


def _wander(rng: np.random.Generator, times: np.ndarray, period_s: float) -> np.ndarray:
    """A smooth random signal that stays between -1 and 1."""
    rates = 2 * np.pi / (period_s * rng.uniform(0.5, 1.6, 3))
    return np.sin(np.outer(times, rates) + rng.uniform(0, 2 * np.pi, 3)).mean(axis=1)


def _lamp(distance: np.ndarray) -> np.ndarray:
    """The light that reaches wall seen this far from the lumen, in half-heights of the picture."""
    squared = distance * distance
    return 0.04 + 1.1 * squared / (squared + 0.16)


class Scene:
    """`frames` pictures of (width, height). The same generator state gives the same pictures.

    `wall` is a tile from `make_wall`, painted as the caller likes. The camera stops travelling, but
    still sways, in frames where `lingering` is true. `clutter` scales how many bubbles and crumbs
    of stool lie on the wall.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        frames: int,
        fps: float,
        size: tuple[int, int] = (160, 128),
        wall: np.ndarray | None = None,
        lingering: np.ndarray | None = None,
        clutter: float = 1.0,
    ) -> None:
        self.size = size
        self.wall = make_wall(rng) if wall is None else wall
        self._relief = make_relief(rng)
        self._unit = min(size) / 2
        x, y = np.meshgrid(*[np.arange(side, dtype=np.float32) + 0.5 for side in size])
        self._x, self._y = x / self._unit, y / self._unit
        across, down = np.abs(2 * x / size[0] - 1), np.abs(2 * y / size[1] - 1)
        self._vignette = 1 - 0.16 * (across**2 + down**2)
        #: Where the octagonal picture is, inside its black border.
        self.field = (across < 0.94) & (down < 0.97) & (across + down < 1.55)
        self._plan_camera(rng, frames, fps, lingering)
        self._scatter_clutter(rng, clutter)

    def _plan_camera(
        self, rng: np.random.Generator, frames: int, fps: float, lingering: np.ndarray | None
    ) -> None:
        times = np.arange(frames) / fps
        travelled = times if lingering is None else np.cumsum(~lingering) / fps

        def path(sweep: float, sweep_s: float, sway: float, sway_s: float) -> np.ndarray:
            return sweep * _wander(rng, travelled, sweep_s) + sway * _wander(rng, times, sway_s)

        pan = np.column_stack([path(1.0, 7, 0.24, 2.5), path(0.85, 7, 0.24, 2.5)])
        self._lumen = np.divide(self.size, 2) + pan * self._unit
        self._roll = path(1.6, 16, 0.2, 4)
        self._depth = path(0.5, 5, 0.22, 3.5) - _WITHDRAWAL_PER_S * travelled
        self._exposure = rng.uniform(0.92, 1.08) + path(0.08, 6, 0.05, 2)
        self._dryness = 2.9 + path(0.5, 9, 0.3, 1)

    def _scatter_clutter(self, rng: np.random.Generator, clutter: float) -> None:
        kinds = [make(rng) for make in (sprites.bubble, sprites.stool) for _ in range(4)]
        near, far = self._depth.min() - 1, self._depth.max() + 2
        count = round(clutter * _CLUTTER_PER_DEPTH * (far - near))
        self._clutter_spots = rng.uniform((0, near), (2 * np.pi, far), (count, 2))
        self._clutter_sizes = rng.uniform(0.05, 0.17, count)
        self._clutter = [kinds[kind] for kind in rng.integers(len(kinds), size=count)]

    def spot_at(self, index: int, pixel: np.ndarray) -> np.ndarray:
        """The (angle, depth) of the wall that a frame shows at a pixel."""
        x, y = (pixel - self._lumen[index]) / self._unit
        depth = self._depth[index] - np.log(np.hypot(x, y))
        return np.array([np.arctan2(y, x) - self._roll[index], depth])

    def project(
        self, index: int | np.ndarray, spot: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A wall spot's pixel, its pixels per tube radius, and its direction from the lumen."""
        scale = self._unit * np.exp(self._depth[index] - spot[1])
        angle = spot[0] + self._roll[index]
        offset = np.stack([scale * np.cos(angle), scale * np.sin(angle)], axis=-1)
        return self._lumen[index] + offset, scale, angle

    def draw(
        self,
        picture: np.ndarray,
        index: int,
        things: Sequence[np.ndarray],
        spots: np.ndarray,
        radii: np.ndarray | float,
    ) -> None:
        """Paint sprites that lie on the wall, in place. `radii` are in tube radii."""
        pixels, scales, angles = self.project(index, spots.T)
        lights = 0.95 * self._exposure[index] * _lamp(scales / self._unit)
        for placed in zip(things, pixels, radii * scales, angles, lights, strict=True):
            sprites.draw(picture, *placed)

    def render(self, index: int, wall: np.ndarray | None = None) -> np.ndarray:
        """One RGB uint8 frame without its border. `wall` replaces the scene's for this frame."""
        lumen_x, lumen_y = (self._lumen[index] / self._unit).tolist()
        distance, angle = cv2.cartToPolar(self._x - lumen_x, self._y - lumen_y)
        columns = (angle - float(self._roll[index] % (2 * np.pi))) * _TEXELS_PER_RADIAN
        first_row = float(self._depth[index] * _TEXELS_PER_RADIAN % WALL_SHAPE[0])
        rows = first_row - np.log(distance + 1e-3) * _TEXELS_PER_RADIAN
        colour, relief = (
            cv2.remap(tile, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
            for tile in (self.wall if wall is None else wall, self._relief)
        )
        lamp = _lamp(distance) * self._vignette * float(self._exposure[index])
        light = lamp * relief[..., 0]
        glare = (400 * (relief[..., 1] * lamp - float(self._dryness[index]))).clip(0, 200)
        # Light that has bounced down the tube is redder.
        tinted = light * (0.72 + 0.28 * lamp)
        red, green, blue = cv2.split(colour)
        planes = [red * light + glare, green * tinted + glare, blue * tinted + glare]
        picture = cv2.convertScaleAbs(cv2.merge(planes))
        ahead = self._clutter_spots[:, 1] - self._depth[index]
        near = np.flatnonzero((ahead > -1) & (ahead < 1.6))
        things = [self._clutter[item] for item in near]
        self.draw(picture, index, things, self._clutter_spots[near], self._clutter_sizes[near])
        return picture

    def mask(self, picture: np.ndarray) -> np.ndarray:
        """A copy with the black border, which comes last because nothing blurs it."""
        return cv2.copyTo(picture, self.field.view(np.uint8))

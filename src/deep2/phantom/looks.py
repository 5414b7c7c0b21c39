"""Sprites of polyps, and of the rare things that look like them."""

import numpy as np

from endocore.image import sprites
from endocore.image.noise import smooth_noise
from endocore.image.sprites import SIDE, X, highlight, inside, layers, outline


def _dome(
    rng: np.random.Generator, distance: np.ndarray, colour: np.ndarray, opacity: np.ndarray
) -> np.ndarray:
    """A wet, rounded body, lit from the camera, with a crease and a shadow towards the lumen."""
    height = np.sqrt((1 - np.square(distance)).clip(0, 1))
    shaded = colour * (0.66 + 0.5 * height + 0.08 * X)[..., None]
    shadow = inside(distance - 0.2, 0.4) * (0.42 - 0.2 * X.clip(-1, 1))
    gloss = highlight(rng, rng.uniform(0.1, 0.18)) * opacity
    return layers((np.array([45, 12, 10]), shadow), (shaded, opacity), (300, gloss))


def polyp(rng: np.random.Generator, mucosa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A protruding polyp, redder or paler than its wall and pitted, and its body's opacity."""
    distance = outline(rng, rng.uniform(0.06, 0.2), rng.uniform(0.8, 1))
    redness = rng.uniform(0.08, 0.3) if rng.random() < 0.75 else -rng.uniform(0.06, 0.16)
    pits = 0.06 * smooth_noise(rng, (SIDE, SIDE), 5) + 0.04 * smooth_noise(rng, (SIDE, SIDE), 16)
    colour = mucosa * (1 - (redness + pits)[..., None] * np.array([0.2, 1, 0.8]))
    body = inside(distance)
    return _dome(rng, distance, colour, body), body


def _fold_knuckle(rng: np.random.Generator, mucosa: np.ndarray) -> np.ndarray:
    """A bulge in a fold: the wall's own colour, smooth, and with no edge on the near side."""
    distance = outline(rng, 0.06, rng.uniform(0.55, 0.75))
    fading = (0.75 - 1.3 * X).clip(0, 1)[..., None]
    return _dome(rng, distance, mucosa, inside(distance)) * fading


def _stool_ball(rng: np.random.Generator, mucosa: np.ndarray) -> np.ndarray:
    """A round, mucus-coated piece of stool."""
    distance = outline(rng, 0.15, rng.uniform(0.8, 1))
    coat = rng.uniform(0.3, 0.55)
    crumbs = 1 + 0.05 * smooth_noise(rng, (SIDE, SIDE), 7)[..., None]
    colour = (coat * mucosa + (1 - coat) * sprites.stool_colour(rng)) * crumbs
    return _dome(rng, distance, colour, inside(distance))


def _cloudy_bubble(rng: np.random.Generator, mucosa: np.ndarray) -> np.ndarray:
    """A large bubble of tinted mucus, given away by its perfect, bright rim."""
    distance = outline(rng, 0)
    colour = mucosa * rng.uniform(0.85, 1.1) ** np.array([0.2, 1, 0.8])
    body = _dome(rng, distance, colour, inside(distance)) * 0.85
    film = sprites.bubble(rng) * 0.7
    return body * (1 - film[..., 3:]) + film


def mimic(rng: np.random.Generator, mucosa: np.ndarray) -> np.ndarray:
    return (_fold_knuckle, _stool_ball, _cloudy_bubble)[rng.integers(3)](rng, mucosa)

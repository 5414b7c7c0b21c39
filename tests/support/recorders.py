"""Made-up recorder screens around phantom video, and made-up views from outside the body."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from endocore.phantom import Scene
from endocore.video import write_video

SCREEN = (448, 240)
FPS = 8
FRAMES = 16
NAMES = ["TEST PATIENT", "ID 0000-1234", "Test, Patient", "01/02/1900 F"]
INKS = [(255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 255, 255), (0, 0, 0)]
SKINS = [(238, 200, 175), (224, 172, 140), (198, 134, 100), (141, 85, 56), (90, 56, 40)]


@cache
def colon(frames=FRAMES, size=(288, 240)):
    """Phantom frames, and their field."""
    scene = Scene(np.random.default_rng(3), frames, FPS, size)
    return [scene.render(index) for index in range(frames)], scene.field


def ink(text, place, scale, size=SCREEN, thickness=1):
    mask = np.zeros(size[::-1], np.uint8)
    cv2.putText(mask, text, tuple(map(int, place)), 0, scale, 255, thickness, cv2.LINE_AA)
    return mask


def paint(picture, mask, colour, opacity=1.0):
    share = (mask * (opacity / 255)).astype(np.float32)
    return cv2.blendLinear(np.full_like(picture, colour), picture, share, 1 - share)


@dataclass
class Shot:
    """A screen, and where its parts are."""

    screen: np.ndarray
    text: np.ndarray
    field: np.ndarray
    inset: np.ndarray


def layout(rng):
    """A random recorder: a function from a frame's number to its Shot."""
    (width, height), (frames, field) = SCREEN, colon()
    left = int(rng.choice([0, width - field.shape[1]]))
    panel_left = field.shape[1] if left == 0 else 0
    window = np.s_[:, left : left + field.shape[1]]
    ends = rng.uniform(0, 255, (2, 3)) * (rng.random() < 0.75)
    x, y = np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, height))
    ramp = [0 * x, x, y, (x + y) / 2][rng.integers(4)][..., None]
    panel = (ends[0] + ramp * (ends[1] - ends[0])).astype(np.uint8)
    if rng.random() < 0.7:
        panel[window] = 0
    full, inset = np.zeros((2, height, width), bool)
    full[window] = field
    corner = panel_left + int(rng.choice([0, 20, 40]))
    inset[height - 100 :, corner : corner + 120] = rng.random() < 0.5
    name, scale = NAMES[rng.integers(len(NAMES))], rng.uniform(0.35, 0.55)
    beside = ink(name, (panel_left + 8, 30), scale) | ink("0000", (left + 2, 14), 0.4)
    place = left + rng.uniform(20, 120), rng.uniform(30, height - 20)
    colour, opacity = INKS[rng.integers(len(INKS))], rng.choice([1, 1, 0.5])
    start = int(rng.choice([0, 0, 5, 11]))
    spell, has_clock = range(start, start + int(rng.choice([4, FRAMES]))), rng.random() < 0.3

    def shot(index):
        screen = panel.copy()
        screen[full] = frames[index][field]
        if inset.any():
            screen[inset] = cv2.resize(frames[-1 - index][40:200, 48:240], (120, 100)).reshape(
                -1, 3
            )
        words = f"10:42:{37 * index % 60:02}" if has_clock else name
        over = ink(words, place, scale) * np.uint8(index in spell)
        lettered = paint(screen, beside, (255,) * 3 if ends.mean() < 128 else (20,) * 3)
        lettered = paint(lettered, over, colour, opacity)
        return Shot(lettered, cv2.absdiff(lettered, screen).max(axis=2) > 30, full, inset)

    return shot


def recording(seed):
    """The shots of a random recorder. One in three changes its layout midway."""
    rng = np.random.default_rng(seed)
    first, second = layout(rng), layout(rng)
    change = rng.integers(3, FRAMES - 3) if seed % 3 == 0 else FRAMES
    return [(first if index < change else second)(index) for index in range(FRAMES)]


def write(path, pictures, crf=26):
    with write_video(path, FPS, pictures[0].shape[1::-1], crf) as writer:
        for picture in pictures:
            writer.write(picture)
    return path


def room(rng, size=(288, 240)):
    """A person with a badge, near or far, before a wall or a drape, flat or lit and blurred."""
    walls = [(150, 165, 185), (225, 215, 195), (70, 140, 150), (200, 200, 200), (175, 125, 85)]
    picture = np.full((*size[::-1], 3), walls[rng.integers(len(walls))], np.uint8)
    for _ in range(rng.integers(1, 6)):
        corners = (rng.uniform(-0.1, 1.1, (2, 2)) * size).astype(int).tolist()
        cv2.rectangle(picture, *corners, (rng.uniform(40, 230) + rng.normal(0, 25, 3)).tolist(), -1)
    middle, radius = rng.uniform(0.35, 0.6, 2) * size, rng.uniform(0.15, 0.7) * size[1]

    def oval(x, y, across, down, colour):
        centre, axes = middle + radius * np.array([x, y]), 2 * radius * np.array([across, down])
        cv2.ellipse(picture, (centre.tolist(), axes.tolist(), 0), colour, -1, cv2.LINE_AA)

    oval(0, 2, 1.5, 1.1, (40, 115, 150))
    oval(0, -0.3, 0.9, 0.85, (55, 38, 28))
    oval(0, 0, 0.8, 1, SKINS[rng.integers(len(SKINS))])
    for side in (-0.3, 0.3):
        oval(side, -0.2, 0.14, 0.08, (240, 240, 240))
        oval(side, -0.2, 0.07, 0.07, (30, 25, 25))
    oval(0, 0.5, 0.3, 0.07, (150, 65, 65))
    x, y = (middle + radius * np.array([-0.8, 1.3])).astype(int).tolist()
    cv2.rectangle(picture, (x, y), (x + 110, y + 24), (250, 250, 250), -1)
    picture = paint(picture, ink(NAMES[0], (x + 4, y + 17), 0.4, size), (0, 0, 0))
    if rng.random() < 0.6:
        light = cv2.resize(rng.uniform(0.6, 1.1, (3, 3)), size, interpolation=cv2.INTER_CUBIC)
        grain = rng.normal(0, 3, picture.shape)
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 2)) * light[..., None] + grain
    return picture.clip(0, 255).astype(np.uint8)


def visible(view, frame, shown=None):
    """Which of a frame's pixels a view at the frame's own scale passes on unchanged."""
    crop, mask = view.crop, np.zeros(frame.size[::-1], bool)
    shown = view.picture(frame) if shown is None else shown
    same = (shown == frame.region(crop, view.size)).all(axis=2)
    # A lone pixel of a grey bar can match by chance.
    same = cv2.morphologyEx(same.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))).view(bool)
    mask[crop.y1 : crop.y2, crop.x1 : crop.x2] = same
    return mask

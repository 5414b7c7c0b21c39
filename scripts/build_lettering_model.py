"""Builds the small network that says where a picture may hold letters.

    python scripts/build_lettering_model.py DATA_FOLDER

It learns from made-up lines, written in this machine's fonts onto the public stills that `SOURCES`
names. Its job is to pass over glints and bubbles, so most samples are cut around those.
"""

import argparse
import string
from pathlib import Path

import cv2
import numpy as np
import torch
from build_body_model import SOURCES
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn
from torch.nn import functional

import deep2
from endocore.image import effects
from endocore.image.text import CELL, LETTERING, strokes_of, text_in
from endocore.phantom import Scene
from endocore.video import resize

WIDTH, HEIGHT = 192, 64
STEPS, BATCH, LINES = 7000, 48, 12_000
INKS = [(255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 255, 255), (0, 0, 0), (255, 0, 0)]
ALPHABETS = [string.ascii_uppercase, string.ascii_lowercase, string.digits, string.digits + "/:-."]
OTHER_ALPHABETS = ["АБВГДЕЖЗИКЛМНПРСТабвгдежзиклмн", "山田佐藤王李張患者検査内視鏡タナカさん김이박"]
# Grey levels by which ink must stand out to be taught. Fainter lines count as neither.
LEGIBLE = 12
TEXT, NO_TEXT, NEITHER = 1, 0, -1
Rng = np.random.Generator


def block(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> nn.Module:
    padding = [(size - step + 1) // 2 for size, step in zip(kernel, stride, strict=True)]
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):
    """From (batch, height, width / 4, 12) bytes to each cell's log odds.

    Four RGB pixels side by side count as one of 12 channels, which a processor handles far better.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            block(12, 32, (4, 1), (4, 1)),
            block(32, 32, (2, 2), (2, 2)),
            block(32, 32, (3, 2), (1, 2)),
            block(32, 32, (3, 3), (1, 1)),
            block(32, 16, (1, 3), (1, 1)),
            nn.Conv2d(16, 1, 1),
        )
        # Filters that sum to 0 in each colour start blind to the tissue's own.
        first = self.layers[0][0].weight.data.view(32, 4, 3, 4)
        first -= first.mean((1, 3), keepdim=True)

    def forward(self, pictures: Tensor) -> Tensor:
        # In this order, OpenVINO moves no pixel to change the axes.
        return self.layers((pictures.float() / 64 - 2).permute(0, 3, 1, 2))[:, 0]


def written(rng: Rng, fonts: list[str]) -> np.ndarray:
    """The opacity of a made-up line, cut to its ink."""
    in_opencv = rng.random() < 0.3
    alphabets = OTHER_ALPHABETS if in_opencv and rng.random() < 0.2 else ALPHABETS
    words = (
        "".join(rng.choice(list(rng.choice(alphabets)), rng.integers(2, 9)))
        for _ in range(rng.integers(1, 4))
    )
    line, size = " ".join(words), round(np.clip(rng.lognormal(2.8, 0.45), 8, 64))
    ink = np.zeros((2 * size, size * len(line)), np.uint8)
    if in_opencv:
        style = int(rng.integers(8)), size / 28, 255, int(rng.integers(1, 4))
        cv2.putText(ink, line, (2, size * 3 // 2), *style)
    else:
        page = Image.fromarray(ink)
        draw = ImageDraw.Draw(page)
        draw.fontmode = rng.choice(["L", "1"], p=[0.8, 0.2])  # a recorder's font is often a bitmap
        draw.text((2, 2), line, 255, ImageFont.truetype(rng.choice(fonts), size))
        ink = np.array(page)
    x, y, width, height = cv2.boundingRect(ink)
    return np.pad(ink[y : y + height, x : x + width], 2) / np.float32(255)


def walls(data: Path, rng: Rng) -> list[np.ndarray]:
    """Parts of real stills and of the phantom that hold no text, mostly where they are busy."""
    stills = [Scene(rng, 60, 1, (480, 384)).render(rng.integers(60)) for _ in range(40)]
    for name in SOURCES:
        dataset = deep2.load_dataset(data / name)
        for video_id in dataset.videos["video_id"][dataset.videos["split"] != "val"][::2]:
            stills += [frame.image() for frame in dataset.open(video_id).frames()]
    parts, size = [], np.array([WIDTH + 32, HEIGHT + 32])
    for still in stills:
        scale = rng.uniform(360, 720) / max(still.shape)
        still = resize(still, tuple(round(side * scale) for side in still.shape[1::-1]))
        own_text = np.zeros(still.shape[:2], bool)
        for box in text_in(still):
            own_text[box.y1 : box.y2, box.x1 : box.x2] = True
        for picture, marked in (still, own_text), (still.swapaxes(0, 1), own_text.T):
            busy = cv2.blur(strokes_of(np.ascontiguousarray(picture)), (40, 10))[::8, ::8] + 1.0
            for place in rng.choice(busy.size, 8, p=(busy**3).ravel() / (busy**3).sum()):
                middle = 8 * np.array(np.unravel_index(place, busy.shape)[::-1])
                x, y = (middle - size // 2).clip(0, picture.shape[1::-1] - size)
                part = np.s_[y : y + size[1], x : x + size[0]]
                if min(x, y) >= 0 and not marked[part].any():
                    parts.append(picture[part].copy())
    return parts


def any_ink(rng: Rng) -> np.ndarray:
    return (
        np.array(INKS[rng.integers(len(INKS))]) if rng.random() < 0.7 else rng.integers(256, size=3)
    )


def write_on(picture: np.ndarray, labels: np.ndarray, ink: np.ndarray, rng: Rng) -> None:
    """Writes a line anywhere, perhaps past an edge, and labels the cells in and around it."""
    shape = np.array(ink.shape[::-1])
    corner = rng.integers((40, 4) - shape * (1, 0.5), (WIDTH - 40, HEIGHT - 3 - shape[1] // 2))
    start, stop = corner.clip(0), np.minimum(corner + shape, (WIDTH, HEIGHT))
    if (stop <= start).any():
        return
    (x1, y1), (x2, y2) = start - corner, stop - corner
    ink, place = ink[y1:y2, x1:x2, None], np.s_[start[1] : stop[1], start[0] : stop[0]]
    opacity = 1 if rng.random() < 0.35 else rng.uniform(0.12, 0.8)
    behind = picture[place].astype(np.float32)
    if (style := rng.random()) < 0.08:  # a plate
        behind += rng.uniform(0.4, 1) * (rng.integers(256) * rng.integers(2) - behind)
    elif style < 0.2:  # an outline
        behind *= 1 - opacity * cv2.dilate(ink, None)[..., None]
    change = opacity * ink * (np.float32(any_ink(rng)) - behind)
    picture[place] = behind + change
    is_legible = np.abs(change).max(axis=2).sum() > LEGIBLE * (ink > 0).sum()
    cell = np.array(CELL)
    (x1, y1), (x2, y2) = (start // cell - 1).clip(0), stop // cell + 2
    labels[y1:y2, x1:x2][labels[y1:y2, x1:x2] == NO_TEXT] = NEITHER
    if is_legible and 2 * (stop[1] - start[1]) > shape[1]:
        (x1, y1), (x2, y2) = (start + cell // 2) // cell, (stop + cell // 2) // cell
        labels[y1:y2, x1:x2] = TEXT


def draw_on(picture: np.ndarray, rng: Rng) -> None:
    """Draws what is as sharp as text, but must stay: a box, a ring, an arrow or a panel."""
    start = rng.integers((-20, -20), (WIDTH, HEIGHT))
    stop = start + rng.integers(30, 200, 2) * rng.choice([1, -1], 2)
    ends, colour = (start.tolist(), stop.tolist()), np.float64(any_ink(rng)).tolist()
    style = colour, int(rng.integers(1, 5)), int(rng.choice([cv2.LINE_8, cv2.LINE_AA]))
    if (kind := rng.random()) < 0.5:
        cv2.rectangle(picture, *ends, *style)
    elif kind < 0.65:
        cv2.ellipse(picture, ends[0], (abs(stop - start) // 2).tolist(), 0, 0, 360, *style)
    elif kind < 0.85:
        cv2.arrowedLine(picture, *ends, *style)
    else:
        cv2.rectangle(picture, *ends, colour, cv2.FILLED)


def sample(parts: list[np.ndarray], lines: list[np.ndarray], rng: Rng) -> tuple[np.ndarray, ...]:
    (x, y), (across, down) = rng.integers(33, size=2), rng.choice([1, -1], 2)
    picture = parts[rng.integers(len(parts))][y : y + HEIGHT, x : x + WIDTH][::down, ::across]
    gains = np.exp(rng.uniform(-0.3, 0.25) + rng.normal(0, 0.1, 3))
    # Dye and narrow-band light give other hues.
    hues = np.eye(3)[rng.permutation(3)] if rng.random() < 0.15 else np.eye(3)
    picture = cv2.transform(np.ascontiguousarray(picture), hues * gains)
    if rng.random() < 0.1:  # interlaced
        picture[::2] = np.roll(picture[::2], rng.integers(1, 12), axis=1)
    for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1])):
        draw_on(picture, rng)
    if rng.random() < 0.3:
        picture = cv2.addWeighted(picture, 2, effects.defocus(picture, rng.uniform(0.7, 2)), -1, 0)
    labels = np.full((HEIGHT // CELL[1], WIDTH // CELL[0]), NO_TEXT, np.float32)
    for _ in range(rng.choice(3, p=[0.4, 0.45, 0.15])):
        write_on(picture, labels, lines[rng.integers(len(lines))], rng)
    if rng.random() < 0.4:
        picture = effects.defocus(picture, rng.uniform(0.3, 0.9))
    if rng.random() < 0.7:
        picture = effects.compressed(picture[..., ::-1].copy(), int(rng.integers(40, 95)))
        picture = picture[..., ::-1]
    return picture.reshape(HEIGHT, -1, 12), labels


def main(data: Path) -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    fonts = sorted(
        font.fname
        for font in font_manager.fontManager.ttflist
        if all(map(font_manager.get_font(font.fname).get_char_index, b"Aa0"))
        and not font.name.startswith(("cmex", "cmsy"))
    )
    parts, lines = walls(data, rng), [written(rng, fonts) for _ in range(LINES)]
    network = Network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, STEPS, pct_start=0.1)
    for step in range(STEPS):
        drawn = zip(*(sample(parts, lines, rng) for _ in range(BATCH)), strict=True)
        pictures, labels = (torch.from_numpy(np.stack(part)) for part in drawn)
        odds = network(pictures)
        missed = functional.softplus(-odds[labels == TEXT]).mean()
        # One cell is enough to cause a look, so the worst cells of each sample count most.
        raised = functional.softplus(odds).where(labels == NO_TEXT, 0).flatten(1)
        loss = missed + raised.mean() + raised.topk(3).values.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            print(f"Step {step}: loss {loss.item():.3f}", flush=True)
    names = {"input_names": ["pictures"], "dynamic_axes": {"pictures": {1: "down", 2: "across"}}}
    torch.onnx.export(network.eval(), (pictures[:1],), LETTERING, dynamo=False, **names)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)

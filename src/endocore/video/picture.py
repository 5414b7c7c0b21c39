"""A picture as a notebook has it: an array, a PIL image or a path."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from endocore.errors import InputError
from endocore.video.frame import Frame, check_picture_size
from endocore.video.opening import open_video
from endocore.video.stills import Still, as_displayed

Picture = np.ndarray | Image.Image | str | Path


def pixels_of(picture: Picture) -> np.ndarray:
    """The picture as displayed, in RGB uint8."""
    if isinstance(picture, str | Path):
        video = open_video(Path(picture).expanduser())
        if not video.still:
            raise InputError(f"{picture}: is a video, not a picture. Give one of its frames.")
        return next(video.frames()).image()
    if isinstance(picture, Image.Image):
        return as_displayed(picture.copy())
    if not isinstance(picture, np.ndarray):
        raise InputError(
            f"A {type(picture).__name__} is no picture. Give an RGB uint8 array, a PIL image or a "
            "path."
        )
    if picture.dtype != np.uint8 or picture.shape[2:] != (3,) or not picture.size:
        raise InputError(
            f"The picture is a {picture.dtype} array of shape {picture.shape}. Give RGB as uint8, "
            "0 to 255, of shape (height, width, 3), and several pictures as a list."
        )
    return np.ascontiguousarray(picture)


class PictureInMemory(Still):
    """Takes the same way to a network as the same picture in a file."""

    def __init__(self, picture: Picture) -> None:
        self._frame = Frame.from_image(pixels_of(picture))
        self.path = Path(picture if isinstance(picture, str | Path) else "the picture")
        self.size = self.stored_size = self._frame.size
        check_picture_size(self.size, self.path)

    def _read(self, indices: np.ndarray) -> Iterator[Frame]:
        return (self._frame for _ in indices)

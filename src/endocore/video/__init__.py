"""Frame-exact reading of video files, frame folders, stills and live sources, and writing."""

from endocore.video.base import Video
from endocore.video.files.container import VIDEO_SUFFIXES
from endocore.video.frame import MAX_PIXELS, Frame, resize
from endocore.video.opening import open_frames, open_video
from endocore.video.rectangle import Crop, CropLike, parse_crop
from endocore.video.stills import IMAGE_SUFFIXES, list_images, read_image
from endocore.video.stream import open_stream
from endocore.video.writer import VideoWriter, write_video

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "VIDEO_SUFFIXES",
    "Crop",
    "CropLike",
    "Frame",
    "Video",
    "VideoWriter",
    "list_images",
    "open_frames",
    "open_stream",
    "open_video",
    "parse_crop",
    "read_image",
    "resize",
    "write_video",
]

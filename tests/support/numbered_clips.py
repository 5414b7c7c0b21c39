"""Clips whose frames show their own number, a marker at a known place and a known colour."""

from fractions import Fraction

import av
import cv2
import numpy as np

SIZE = (160, 96)
BITS = 10
COLOUR = (200, 90, 60)
TICK = Fraction(1, 90_000)


def marker_box(number):
    x, y = 8 + 4 * (number % 20), 28 + 2 * (number % 7)
    return x, y, x + 24, y + 16


def numbered_picture(number):
    picture = np.full((SIZE[1], SIZE[0], 3), 40, np.uint8)
    for bit in range(BITS):
        picture[:16, 16 * bit : 16 * bit + 16] = 255 * (number >> bit & 1)
    x1, y1, x2, y2 = marker_box(number)
    picture[y1:y2, x1:x2] = 255
    picture[64:, :48] = COLOUR
    # Moving texture makes every frame lean on its references.
    texture = np.random.default_rng(0).integers(0, 255, (8, 28, 3), np.uint8)
    picture[64:, 48:] = np.roll(cv2.resize(texture, (112, 32)), number, axis=1)
    return picture


def number_in(picture):
    return sum(int(picture[8, 16 * bit + 8, 1] > 128) << bit for bit in range(BITS))


def marker_in(picture):
    x, y, width, height = cv2.boundingRect((picture[20:62, :, 1] > 148).view(np.uint8))
    return x, y + 20, x + width, y + 20 + height


def write_clip(
    path,
    codec="libx264",
    *,
    numbers=range(60),
    times=None,
    fps=25,
    pixel_format="yuv420p",
    options=None,
    container_options=None,
    stored_size=SIZE,
    turns=0,
    mirrored=False,
    colour=None,
    audio_first=False,
):
    """Write `numbers` at `times` in seconds, stored so that they are displayed upright at SIZE.

    `colour` is (matrix name, its FFmpeg number, whether the range is full).
    """
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        audio = container.add_stream("mp2", 48_000, layout="mono") if audio_first else None
        # With its macroblock tree, x264 gives different bytes from run to run on some processors.
        usual = {"g": "12", "b": "600k", "mbtree": "0"}
        stream = container.add_stream(codec, fps, usual | (options or {}))
        stream.width, stream.height = stored_size[::-1] if turns % 2 else stored_size
        stream.pix_fmt = pixel_format
        context = stream.codec_context
        context.thread_count = 1
        aspect = Fraction(SIZE[0] * stored_size[1], SIZE[1] * stored_size[0])
        if aspect != 1:
            context.sample_aspect_ratio = aspect
        if times is not None:
            context.time_base = TICK
        if turns or mirrored:
            stream.set_display_rotation(90 * turns, hflip=mirrored)
        conversion = {}
        if colour:
            context.colorspace, context.color_range = colour[1], 1 + colour[2]
            conversion = {"dst_colorspace": colour[0], "dst_color_range": 1 + colour[2]}
        container.start_encoding()
        for place, number in enumerate(numbers):
            if audio:
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.int16), "s16", "mono")
                silence.sample_rate, silence.pts = 48_000, 1920 * place
                container.mux(audio.encode(silence))
            picture = cv2.resize(numbered_picture(number), stored_size)
            picture = np.rot90(picture[:, ::-1] if mirrored else picture, -turns)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame = frame.reformat(format=pixel_format, threads=1, **conversion)
            frame.time_base = context.time_base
            frame.pts = place if times is None else round(times[place] / TICK)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def remux(sources, path, edit=lambda number, packet: packet):
    """Copy the video packets of `sources` into one file. `edit` changes a packet or drops it."""
    with av.open(str(path), "w") as target:
        stream, number = None, 0
        for source in sources:
            with av.open(str(source)) as container:
                stream = stream or target.add_stream_from_template(container.streams.video[0])
                for packet in container.demux(video=0):
                    if packet.size and (edited := edit(number, packet)) is not None:
                        edited.stream = stream
                        target.mux(edited)
                    number += bool(packet.size)
    return path

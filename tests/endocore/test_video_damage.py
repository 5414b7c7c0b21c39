"""Random damage is refused or harmless, and a cut last picture costs only itself."""

import av
import numpy as np
import pytest
from support.numbered_clips import number_in, remux, write_clip

from endocore.errors import InputError
from endocore.video import open_video

MPEG2 = {"codec": "mpeg2video", "options": {"bf": "2"}}
JPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
RECORDINGS = {
    "h264.mp4": {"container_options": {"movflags": "faststart"}},
    "h264.mkv": {},
    "h264.ts": {},
    "h264.flv": {},
    "mpeg1.mpg": {"codec": "mpeg1video"},
    "mpeg2.ts": MPEG2,
    "mpeg4.avi": {"codec": "mpeg4"},
    "mjpeg.mov": JPEG,
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8", "deadline": "realtime"}},
}
PROGRAM_END = b"\0\0\1\xb9"


def pictures(path):
    return np.array([frame.image() for frame in open_video(path).frames()])


@pytest.mark.parametrize("name", RECORDINGS)
def test_what_passes_as_whole_decodes_to_the_same_frames(tmp_path, caplog, name):
    path = write_clip(tmp_path / name, numbers=range(26), **RECORDINGS[name])
    content, whole = path.read_bytes(), pictures(path)
    rng, refused = np.random.default_rng(0), 0
    for at, count in rng.integers([1000, 256], [len(content), 2048], (6, 2)):
        head, tail = content[:at], content[at + count :]
        injured = [head, head + tail, (head + bytes(count) + tail)[: len(content)]]
        if name.endswith(".mkv"):  # Only a checksum shows a changed bit.
            injured.append(head + bytes([content[at] ^ 1]) + content[at + 1 :])
        for broken in injured:
            path.write_bytes(broken)
            caplog.clear()
            try:
                found = pictures(path)
            except InputError:
                refused += 1
            else:
                assert len(found) == len(whole)
                assert (found != whole).any(axis=(1, 2, 3)).sum() <= len(caplog.records)
    assert refused >= 12


def test_a_picture_lost_from_a_transport_stream_is_no_change_of_rate(tmp_path):
    path = write_clip(tmp_path / "clip.ts", numbers=range(12), **MPEG2)
    with av.open(path) as container:
        start, stop = [packet.pos for packet in container.demux()][5:7]
    path.write_bytes(path.read_bytes()[:start] + path.read_bytes()[stop:])
    with pytest.raises(InputError, match="damaged"):
        pictures(path)


def test_the_zeros_of_a_black_picture_are_no_damage(tmp_path):
    with av.open(tmp_path / "black.avi", "w") as container:
        stream = container.add_stream("mjpeg", 25, width=640, height=480, pix_fmt="yuvj420p")
        stream.codec_context.thread_count = 1  # Threads would take the standard tables.
        for _ in range(2):
            black = av.VideoFrame.from_ndarray(np.zeros((480, 640, 3), np.uint8), "rgb24")
            (packet,) = stream.encode(black)
            assert bytes(512) in bytes(packet)
            container.mux(packet)
    assert pictures(tmp_path / "black.avi").shape[0] == 2


def with_cut_picture(folder, name, recipe, count, cut):
    def halve(number, packet):
        if number != cut:
            return packet
        half = av.Packet(bytes(packet)[: packet.size // 2])
        half.pts, half.dts, half.time_base = packet.pts, packet.dts, packet.time_base
        half.duration, half.is_keyframe = packet.duration, packet.is_keyframe
        return half

    source = write_clip(folder / "whole.mp4", numbers=range(count), **recipe)
    path = remux([source], folder / name, halve)
    if path.suffix == ".mpg":
        path.write_bytes(path.read_bytes() + PROGRAM_END)
    return path


@pytest.mark.parametrize(
    ("name", "recipe", "lost"),
    [
        ("mpeg1.mpg", {"codec": "mpeg1video"}, 9),
        ("mpeg2.mpg", MPEG2, 8),
        ("mpeg2.mkv", MPEG2, 8),
        ("mpeg4.avi", {"codec": "mpeg4"}, 9),
        ("mpeg4.mp4", {"codec": "mpeg4"}, 9),
        ("h264.mp4", {"options": {"bf": "0"}}, 9),
        ("h264.mkv", {"options": {"x264-params": "bframes=2:b-adapt=0:b-pyramid=0"}}, 8),
        ("mjpeg.avi", JPEG, 9),
    ],
)
def test_a_cut_last_picture_costs_only_itself(tmp_path, caplog, name, recipe, lost):
    video = open_video(with_cut_picture(tmp_path, name, recipe, 10, cut=9))
    expected = [number - (number == lost) for number in range(10)]
    frames = list(video.frames())
    assert [number_in(frame.image()) for frame in frames] == expected
    assert [frame.index for frame in frames] == list(range(10))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(10) / 25)
    for index in (7, 8, 9):
        assert number_in(next(video.frames_at([index])).image()) == expected[index]
    assert caplog.text.count(f"incomplete, so frame {lost} repeats") == 1
    with pytest.raises(InputError, match="damaged"):
        pictures(with_cut_picture(tmp_path, name, recipe, 10, cut=7))


def test_a_cut_last_picture_with_no_sign_of_the_end_is_a_partial_copy(tmp_path):
    path = with_cut_picture(tmp_path, "clip.mpg", {"codec": "mpeg1video"}, 10, cut=9)
    path.write_bytes(path.read_bytes().removesuffix(PROGRAM_END))
    with pytest.raises(InputError, match="truncated"):
        open_video(path).frame_count()

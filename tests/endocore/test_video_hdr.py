import av
import numpy as np
import pytest

from endocore.video import Crop, open_video

PQ, HLG, BT2020 = 16, 18, 14
LUMA = np.array([0.2627, 0.678, 0.0593])
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]


def signal_of(light, transfer):
    """BT.2100's encoding of light in BT.709's primaries, where 1 is a white of 203 nits."""
    light = BT709_TO_BT2020 @ light
    if transfer == PQ:
        power = (light * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == HLG:
        scene = light * 0.203 * (LUMA @ light * 0.203) ** (-1 / 6)
        upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    return light ** (1 / 2.4)


def shown(folder, light, transfer, bits=10):
    """The colour that `image` gives, which must be the one that `region` gives."""
    rgb = signal_of(light, transfer)
    y = LUMA @ rgb
    yuv = [16 + 219 * y, 128 + 224 * (rgb[2] - y) / 1.8814, 128 + 224 * (rgb[0] - y) / 1.4746]
    frame = av.VideoFrame(64, 32, f"yuv420p{bits}le")
    for plane, level in zip(frame.planes, yuv, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(level * 2 ** (bits - 8)), "<u2"))
    with av.open(folder / "clip.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=32, pix_fmt=frame.format.name)
        codec = stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, 9, 9
        container.mux([*stream.encode(frame), *stream.encode(None)])
    (read,) = open_video(folder / "clip.mkv").frames()
    colour = read.image()[5, 5].tolist()
    assert read.region(Crop(8, 8, 40, 24), (8, 4))[2, 2].tolist() == colour
    return colour


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("transfer", [PQ, HLG, BT2020])
def test_a_scene_has_the_colours_of_its_ordinary_recording(tmp_path, transfer, bits):
    wall = (np.array([200, 100, 80]) / 255) ** 2.4
    assert shown(tmp_path, wall, transfer, bits) == pytest.approx([200, 100, 80], abs=2)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_highlights_keep_their_order_and_their_hue(tmp_path, transfer):
    tint = np.array([1, 0.5**2.4, 0.5**2.4])
    colours = np.array([shown(tmp_path, tint * gain, transfer) for gain in (0.7, 1, 2, 4)])
    assert (np.diff(colours[:, 0]) > 0).all()
    assert colours[:, 1] / colours[:, 0] == pytest.approx(0.5, abs=0.02)

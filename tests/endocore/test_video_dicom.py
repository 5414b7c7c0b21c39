import io
import traceback

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from support.numbered_clips import COLOUR, SIZE, number_in, numbered_picture, write_clip

from endocore.errors import InputError
from endocore.video import VIDEO_SUFFIXES, Crop, open_video

PICTURES = np.array([numbered_picture(number) for number in range(5)])
RAW = uid.ExplicitVRLittleEndian


def write_dicom(path, syntax, pixels, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    usual = {
        "SOPClassUID": uid.VideoEndoscopicImageStorage,
        "SOPInstanceUID": "2.25.1",
        "PatientName": "SECRET^NAME",
        "PatientID": "SECRET-ID",
        "FrameTime": 40,
        "NumberOfFrames": 5,
        "Columns": SIZE[0],
        "Rows": SIZE[1],
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "RGB",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "PixelRepresentation": 0,
        "PixelData": pixels,
    }
    dataset.update({name: value for name, value in (usual | tags).items() if value is not None})
    dataset.save_as(path, enforce_file_format=True)
    return path


def jpeg(path, count=5, **options):
    files = [io.BytesIO() for _ in range(count)]
    for file, picture in zip(files, PICTURES, strict=False):
        Image.fromarray(picture).save(file, "JPEG", quality=95, subsampling="4:2:2")
    pixels = encapsulate([file.getvalue() for file in files], **options)
    return write_dicom(path, uid.JPEGBaseline8Bit, pixels, PhotometricInterpretation="YBR_FULL_422")


def mpeg(path, suffix, syntax=uid.MPEG4HP41, pieces=1, **recipe):
    clip = write_clip(path.with_suffix(suffix), numbers=range(5), **recipe).read_bytes()
    return write_dicom(path, syntax, encapsulate([clip], pieces))


KINDS = {
    "raw": lambda path: write_dicom(path, RAW, PICTURES.tobytes()),
    "raw planes": lambda path: write_dicom(
        path,
        uid.ImplicitVRLittleEndian,
        PICTURES.transpose(0, 3, 1, 2).tobytes(),
        PlanarConfiguration=1,
        FrameTime=None,
        CineRate=25,
    ),
    "jpeg": jpeg,
    "jpeg without offsets": lambda path: jpeg(path, has_bot=False),
    "jpeg in pieces": lambda path: jpeg(path, fragments_per_frame=3, has_bot=False),
    "mp4": lambda path: mpeg(path, ".mp4"),
    "mp4 in pieces": lambda path: mpeg(path, ".mp4", uid.MPEG4HP41F, pieces=4),
    "transport stream": lambda path: mpeg(path, ".ts"),
    "bare h264": lambda path: mpeg(path, ".h264", fps=50),
    "mpeg2": lambda path: mpeg(path, ".m2v", uid.MPEG2MPML, codec="mpeg2video"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_like_any_video(tmp_path, kind):
    path = KINDS[kind](tmp_path / "clip.dcm")
    assert path.suffix in VIDEO_SUFFIXES
    video = open_video(path.rename(tmp_path / "IM0001"))
    assert (video.size, video.fps, video.frame_count(), video.still) == (SIZE, 25, 5, False)
    frames = list(video.frames())
    assert [number_in(frame.image()) for frame in frames] == list(range(5))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(5) / 25)
    colour = frames[0].region(Crop(8, 72, 40, 88), (2, 1))[0, 0].tolist()
    assert colour == pytest.approx(COLOUR, abs=4)
    assert [number_in(frame.image()) for frame in video.frames_at([1, 4])] == [1, 4]
    assert "SECRET" not in repr([vars(video), frames])


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_is_refused_without_quoting_it(tmp_path, kind):
    path = KINDS[kind](tmp_path / "clip.dcm")
    content = path.read_bytes()
    for length in (140, content.index(b"SECRET") + 8, len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"clip\.dcm.*DICOM.*truncated") as refusal:
            open_video(path)
        assert "SECRET" not in "".join(traceback.format_exception(refusal.value))


def test_missing_frames_and_missing_decoders_are_named(tmp_path):
    with pytest.raises(InputError, match="lacks some of its 5 frames"):
        open_video(jpeg(tmp_path / "clip.dcm", count=4))
    with pytest.raises(InputError, match="no decoder is installed"):
        open_video(write_dicom(tmp_path / "a.dcm", uid.JPEG2000MC, encapsulate([b"ab"] * 5)))


def test_uneven_times_and_wide_pixels(tmp_path):
    tags = {"FrameTime": None, "FrameTimeVector": [0, 40, 40, 500, 40], "PixelAspectRatio": [2, 3]}
    video = open_video(write_dicom(tmp_path / "clip.dcm", RAW, PICTURES.tobytes(), **tags))
    assert video.frame_edges() == pytest.approx([0, 0.04, 0.08, 0.58, 0.62, 0.66])
    assert (video.size, video.stored_size) == ((240, 96), SIZE)
    assert next(video.frames()).image().shape == (96, 240, 3)


def test_a_rate_is_taken_from_the_user_only_where_none_is_stated(tmp_path):
    for frame_time, fps in [(40, 25), (None, 10)]:
        path = write_dicom(tmp_path / "clip.dcm", RAW, PICTURES.tobytes(), FrameTime=frame_time)
        assert open_video(path, fps=10).fps == fps


@pytest.mark.parametrize(("kind", "expected"), [("MONOCHROME2", 64), ("MONOCHROME1", 191)])
def test_a_single_frame_is_a_still(tmp_path, kind, expected):
    grey = {"SamplesPerPixel": 1, "BitsAllocated": 16, "BitsStored": 12, "NumberOfFrames": None}
    pixels = np.full(SIZE, 1024, "<u2").tobytes()
    path = write_dicom(tmp_path / "a.dcm", RAW, pixels, PhotometricInterpretation=kind, **grey)
    video = open_video(path)
    (frame,) = video.sample(1)
    assert (video.still, frame.image()[0, 0].tolist()) == (True, [expected] * 3)

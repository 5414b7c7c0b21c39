import cv2
import numpy as np
import pandas as pd
import pytest
from support.recorders import FRAMES, colon, ink, paint, recording, room, visible, write

from endocore.image.view import covered, view_of
from endocore.video import Crop, open_video, write_video

WHITE = (255, 255, 255)
NAME = ink("TEST PATIENT", (90, 70), 0.45, (288, 240))


def clip(folder, pictures):
    return open_video(write(folder / "clip.mp4", pictures))


def plain():
    frames, field = colon()
    return [frame * field[..., None] for frame in frames]


def masks(video, indices):
    view = view_of(video)
    return [visible(view, frame) for frame in video.frames_at(indices)]


@pytest.mark.parametrize("seed", range(9))
def test_random_layouts_show_the_picture_and_no_text(tmp_path, seed):
    shots, indices = recording(seed), range(seed % 3, FRAMES, 3)
    video = clip(tmp_path, [shot.screen for shot in shots])
    for index, shown in zip(indices, masks(video, indices), strict=True):
        assert not shown[shots[index].text].any()
        assert not shown[shots[index].inset].any()
        assert shown[shots[index].field].mean() >= 0.9


@pytest.mark.parametrize(
    ("kind", "is_frozen"),
    [(kind, False) for kind in ("black", "beige", "gradient", "inset", "changes", "pink noise")]
    + [(kind, True) for kind in ("beige", "gradient", "inset")],
)
def test_a_panel_that_touches_the_picture_is_not_shown(tmp_path, kind, is_frozen):
    panel = np.zeros((240, 160, 3), np.uint8)
    if kind == "beige":
        panel[:] = 230, 215, 185
    elif kind == "gradient":
        panel[:] = np.linspace(20, 130, 240)[:, None, None]
    elif kind == "pink noise":
        panel[:] = np.random.default_rng(0).normal((200, 120, 110), 10, panel.shape)
    screens = []
    for index in range(10):
        picture = plain()[0 if is_frozen else index][:, 9:]
        if kind == "inset":
            panel[100:220] = picture[60:180, 40:200]
        screen = paint(np.hstack([panel, picture]), ink("TEST", (8, 30), 0.5, (439, 240)), WHITE)
        is_wide = kind == "changes" and index > 3
        screens.append(cv2.resize(picture, (439, 240)) if is_wide else screen)
    for shown in masks(clip(tmp_path, [screen[:, :438] for screen in screens]), [0, 3]):
        assert not shown[:, :157].any()
        assert shown[:, 160:][colon()[1][:, 9:-1]].mean() >= 0.9


@pytest.mark.parametrize(
    "mark",
    [
        ink("TEST", (60, 70), 1.6, (288, 240), 4),
        np.rot90(ink("TEST 0000", (70, 60), 0.5, (240, 288))),
    ],
    ids=["thick", "upright"],
)
def test_any_mark_that_stays_still_is_covered(tmp_path, mark):
    (shown,) = masks(
        clip(tmp_path, [paint(picture, mark.copy(), WHITE) for picture in plain()]), [5]
    )
    assert not shown[mark > 100].any()


def test_text_in_one_frame_alone_is_covered(tmp_path):
    pictures = [picture for picture in plain() for _ in range(2)]
    pictures[7] = paint(pictures[7], NAME, WHITE)
    (shown,) = masks(clip(tmp_path, pictures), [7])
    assert not shown[NAME > 0].any()
    assert shown[colon()[1]].mean() >= 0.9


def test_a_played_view_follows_quick_motion_and_still_covers_what_flashes_up(tmp_path):
    wall = cv2.resize(plain()[0][40:200, 48:240], (1100, 240))
    for x, y in np.random.default_rng(0).uniform(0, (1100, 240), (14, 2)).astype(int).tolist():
        cv2.circle(wall, (x, y), 14, (70, 15, 15), -1)
    wall = cv2.GaussianBlur(wall, (0, 0), 3)
    size = 302, 240  # whose thumbnail is rounded up, to more pixels than a thumbnail may have
    pictures = [wall[:, 6 * index : 6 * index + size[0]] for index in range(130)]
    name = ink("TEST PATIENT", (90, 70), 0.45, size)
    lettered, outside = range(33, 37), range(63, 66)
    for index in lettered:
        pictures[index] = paint(pictures[index], name, WHITE)
    for index in outside:
        pictures[index] = cv2.resize(room(np.random.default_rng(0)), size)
    with write_video(tmp_path / "quick.mp4", 60, size) as writer:
        for picture in pictures:
            writer.write(picture)
    video = open_video(tmp_path / "quick.mp4")
    frames, examined = list(video.frames_at(range(28, 72))), []
    must = {*lettered, *outside}
    for view in view_of(video), view_of(video).played():
        for frame in frames:
            shown = visible(view, frame)
            assert shown.any() == (frame.index not in outside)
            assert frame.index not in lettered or not shown[name > 0].any()
        examined.append(len({frame.index for frame in view._examined if frame in frames} - must))
    assert examined[1] < examined[0] / 2


def test_a_played_view_covers_text_that_fades_in_and_out_between_its_references(tmp_path):
    wall = cv2.GaussianBlur(cv2.resize(plain()[0][40:200, 48:240], (1100, 240)), (0, 0), 3)
    with write_video(tmp_path / "fading.mp4", 60, (288, 240)) as writer:
        for index in range(130):
            picture, share = wall[:, 2 * index :][:, :288], max(0, 0.8 - 0.16 * abs(index - 35))
            writer.write(cv2.addWeighted(picture, 1 - share, paint(picture, NAME, WHITE), share, 0))
    video = open_video(tmp_path / "fading.mp4")
    view = view_of(video).played()
    shown = {frame.index: visible(view, frame) for frame in video.frames_at(range(30, 37))}
    assert all(shown[index].any() and not shown[index][NAME > 0].any() for index in (34, 35, 36))


def test_a_frame_looks_the_same_in_whatever_order_it_is_read(tmp_path):
    shots = recording(3)
    video = clip(tmp_path, [shot.screen for shot in shots + shots[:7:-1]])
    view = view_of(video)
    in_order = [view.picture(frame) for frame in video.frames()]
    view = view_of(video)
    for index in 21, 3, 17, 0:
        np.testing.assert_array_equal(view.picture(next(video.frames_at([index]))), in_order[index])


@pytest.mark.parametrize("crop", [None, (20, 10, 270, 230)])
def test_frames_from_outside_the_body_are_blank(tmp_path, crop):
    rng, pictures, outside = np.random.default_rng(0), plain(), [0, 1, 2, 7, 14, 15]
    for index in outside:
        pictures[index] = room(rng) * colon()[1][..., None]
    video = clip(tmp_path, pictures).with_crop(crop)
    view = view_of(video)
    for frame in video.frames():
        assert view.shows(frame) == view.picture(frame).any() == (frame.index not in outside)


def test_a_given_crop_is_obeyed_and_its_text_still_covered(tmp_path):
    video = clip(tmp_path, [paint(picture, NAME, WHITE, 0.4) for picture in plain()])
    video = video.with_crop("30,20,260,220")
    assert view_of(video).crop == Crop(30, 20, 260, 220)
    (shown,) = masks(video, [5])
    assert not shown[NAME > 0].any()
    assert shown[20:220, 30:260].mean() >= 0.88


def test_a_lone_picture_loses_its_lettering_and_a_room_everything():
    picture = paint(plain()[0], NAME, (0, 255, 255))
    shown = covered(picture)
    assert (shown[..., 2] <= shown[..., 0]).all()
    assert (shown == picture).all(axis=2)[colon()[1]].mean() >= 0.9
    rng = np.random.default_rng(1)
    assert not any(covered(room(rng)).any() for _ in range(20))


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 3), (64, 48)])
def test_odd_and_dark_pictures_come_back_blank(size):
    shown = covered(np.full((*size, 3), 12, np.uint8))
    assert shown.shape == (*size, 3)
    assert not shown.any()


def test_no_real_polyp_is_hidden(real_data):
    boxes = pd.read_csv(real_data / "polypgen-clips/boxes.csv")
    for name in "seq03", "seq10":
        video = open_video(real_data / f"polypgen-clips/videos/{name}.mp4")
        frames = np.unique(boxes.loc[boxes["video_id"] == name, "frame"])[::4]
        assert all(map(view_of(video).shows, video.frames_at(frames)))

from functools import partial

import cv2
import numpy as np
import pandas as pd
import pytest
from support.recorders import FRAMES, SCREEN, colon, ink, paint, recording, room, visible, write

from endocore.image.view import GREY, OUTSIDE_THE_BODY, Tally, covered, notice, view_of
from endocore.parallel.lanes import in_groups
from endocore.video import Crop, open_video, write_video

pytestmark = pytest.mark.reads_text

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


def masks_by_groups(video, indices):
    """As an overlay is made."""
    view, found = view_of(video), []
    for frames in in_groups(video.frames_at(indices), video.size):
        found += map(partial(visible, view), frames, view.pictures(frames))
    return found


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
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
@pytest.mark.slow
def test_a_panel_that_touches_the_picture_is_not_shown(tmp_path, kind, is_frozen):
    panel = np.zeros((240, 160, 3), np.uint8)
    if kind == "beige":
        panel[:] = 230, 215, 185
    elif kind == "gradient":
        panel[:] = np.linspace(20, 120, 240)[:, None, None]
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
        # What is nearly black is left as filmed.
        assert not shown[:, :157][screens[0][:, :157].max(axis=2) > 64].any()
        assert shown[:, 160:][colon()[1][:, 9:-1]].mean() >= 0.9


@pytest.mark.parametrize(
    "mark",
    [
        ink("TEST", (60, 70), 1.6, (288, 240), 4),
        np.rot90(ink("TEST 0000", (70, 60), 0.5, (240, 288))),
    ],
    ids=["thick", "upright"],
)
@pytest.mark.slow
def test_any_mark_that_stays_still_is_covered(tmp_path, mark):
    (shown,) = masks(
        clip(tmp_path, [paint(picture, mark.copy(), WHITE) for picture in plain()]), [5]
    )
    assert not shown[mark > 100].any()


def test_a_box_that_another_detector_drew_is_no_panel(tmp_path):
    pictures = [cv2.rectangle(one, (90, 70), (190, 160), (0, 255, 0), 2) for one in plain()[:8]]
    (shown,) = masks(clip(tmp_path, pictures), [4])
    assert shown[colon()[1]].all()


def test_a_small_picture_on_a_page_of_software_is_shown_without_the_page(tmp_path):
    page = np.full((480, 800, 3), 240, np.uint8)
    page[:40] = 30, 70, 140
    for row in range(80, 460, 40):
        page = paint(page, ink("TEST PATIENT 0000", (20, row), 0.6, (800, 480)), (0, 0, 0))
    screens = [page.copy() for _ in range(8)]
    for screen, picture in zip(screens, plain(), strict=False):
        screen[120:360, 440:728] = picture
    (shown,) = masks(clip(tmp_path, screens), [4])
    assert shown[120:360, 440:728][colon()[1]].mean() > 0.95
    assert not shown[:, :420].any()


def test_text_in_one_frame_alone_is_covered(tmp_path):
    pictures = [picture for picture in plain() for _ in range(2)]
    pictures[7] = paint(pictures[7], NAME, WHITE)
    (shown,) = masks(clip(tmp_path, pictures), [7])
    assert not shown[NAME > 0].any()
    assert shown[colon()[1]].mean() >= 0.9


def panning(step, size=(288, 240)):
    """130 frames of a soft wall with dark spots, which moves by `step` pixels a frame."""
    wall = cv2.resize(plain()[0][40:200, 48:240], (1100, 240))
    for x, y in np.random.default_rng(0).uniform(0, (1100, 240), (14, 2)).astype(int).tolist():
        cv2.circle(wall, (x, y), 14, (70, 15, 15), -1)
    wall = cv2.GaussianBlur(wall, (0, 0), 3)
    return [wall[:, step * index :][:, : size[0]] for index in range(130)]


def quick_clip(folder, pictures):
    with write_video(folder / "quick.mp4", 60, (288, 240)) as writer:
        for picture in pictures:
            writer.write(picture)
    return open_video(folder / "quick.mp4")


@pytest.mark.parametrize("masks", [masks, masks_by_groups])
@pytest.mark.slow
def test_what_flashes_up_in_quick_motion_is_covered_and_nothing_else(tmp_path, masks):
    pictures, lettered, outside = panning(6), range(33, 37), range(63, 66)
    for index in lettered:
        pictures[index] = paint(pictures[index], NAME, WHITE)
    for index in outside:
        pictures[index] = room(np.random.default_rng(0))
    for index, shown in enumerate(masks(quick_clip(tmp_path, pictures), range(28, 72)), 28):
        if index in lettered:
            assert not shown[NAME > 0].any()
        elif index not in (62, 66):  # a doubtful frame may follow its sure neighbour
            assert not shown.any() if index in outside else shown.all()


@pytest.mark.parametrize("first", [38, 43])
@pytest.mark.slow
def test_a_panel_that_comes_within_a_group_of_frames_is_covered_from_its_first(tmp_path, first):
    pictures = [picture.copy() for picture in panning(6)]
    for picture in pictures[first : first + 50]:
        picture[150:, :100] = 40, 180, 140
    for index, shown in enumerate(masks_by_groups(quick_clip(tmp_path, pictures), range(60))):
        assert shown.all() if index < first else not shown[152:, :98].any()


@pytest.mark.slow
def test_text_that_fades_in_and_out_between_two_readings_is_covered(tmp_path):
    pictures = panning(2)
    for index, picture in enumerate(pictures):
        pictures[index] = paint(picture, NAME, WHITE, max(0, 0.8 - 0.16 * abs(index - 35)))
    shown = masks(quick_clip(tmp_path, pictures), range(25, 39))
    assert all(one.any() and not one[NAME > 0].any() for one in shown[-6:])


@pytest.mark.slow
def test_every_pixel_is_as_filmed_or_flat_grey_and_the_tally_says_how_many(tmp_path):
    video = clip(tmp_path, [paint(picture, NAME, WHITE) for picture in plain()])
    view, greys = view_of(video), []
    for frame in video.frames():
        shown = view.picture(frame)
        assert (shown[(shown != frame.region(view.crop, view.size)).any(axis=2)] == GREY).all()
        greys.append((shown == GREY).all(axis=2))
    assert (np.array(greys) == greys[0]).mean() > 0.995
    assert view.tally.covered_sum / FRAMES == pytest.approx(np.mean(greys), rel=0.05)
    assert f"{view.tally.covered_most:.1%}" in str(view.tally + Tally())


@pytest.mark.parametrize("crop", [None, (20, 10, 270, 230)])
@pytest.mark.slow
def test_frames_from_outside_the_body_are_hidden_and_say_why(tmp_path, crop):
    rng, pictures, outside = np.random.default_rng(0), plain(), [0, 1, 2, 7, 14, 15]
    for index in outside:
        pictures[index] = room(rng) * colon()[1][..., None]
    video = clip(tmp_path, pictures).with_crop(crop)
    view = view_of(video)
    for frame in video.frames():
        is_notice = (view.picture(frame) == notice(view.size, f"Hidden: {OUTSIDE_THE_BODY}")).all()
        assert bool(view.hidden(frame)) == is_notice == (frame.index in outside)
    assert "outside the body: 6 of 16 frames" in str(view.tally)


@pytest.mark.slow
def test_red_out_darkness_dye_and_blur_inside_the_body_are_shown(tmp_path):
    pictures, field = plain(), colon()[1][..., None]
    for index in range(3):
        grey = cv2.GaussianBlur(colon()[0][index], (0, 0), 8).mean(axis=2, keepdims=True)
        pictures[index] = (grey * (0.8, 0.85, 1.1) * field).astype(np.uint8)
    pictures[6:12] = [np.uint8(colour) * field for colour in [(200, 60, 40)] * 3 + [(9, 4, 4)] * 3]
    assert all(
        shown[colon()[1]].mean() > 0.99 for shown in masks(clip(tmp_path, pictures), range(12))
    )


def test_an_uncovered_view_shows_whole_frames_under_a_stamp(tmp_path):
    screens = [shot.screen for shot in recording(1)[:4]]
    video = clip(tmp_path, [*screens, room(np.random.default_rng(0), SCREEN)])
    view = view_of(video, uncovered=True)
    for frame in video.frames():
        shown = visible(view, frame)
        assert shown[20:].all()
        assert not shown[:10, -20:].any()
    assert str(view.tally).startswith("Nothing is covered")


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
    assert all((covered(room(rng)) == GREY).mean() > 0.95 for _ in range(20))


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 3), (64, 48)])
def test_odd_and_dark_pictures_keep_their_size(size):
    assert covered(np.full((*size, 3), 12, np.uint8)).shape == (*size, 3)


@pytest.mark.slow
def test_real_polyps_without_text_on_them_are_as_filmed(real_data):
    boxes = pd.read_csv(real_data / "polypgen-clips/boxes.csv").query("video_id == 'seq06'")
    boxes = boxes[boxes["frame"].isin([36, 43, 52])]
    video = open_video(real_data / "polypgen-clips/videos/seq06.mp4")
    corners = boxes[["x1", "y1", "x2", "y2"]].to_numpy(int)
    assert len(corners) >= 3
    for shown, (x1, y1, x2, y2) in zip(masks(video, boxes["frame"]), corners, strict=True):
        assert shown[y1:y2, x1:x2].mean() > 0.99

import hashlib
import logging
import shutil
import stat

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.layouts import put, refusal, tables

from deep2.api.convert import convert_dataset
from deep2.api.data import check_dataset
from deep2.data import check_no_leaks, load_dataset, load_video, patient_groups, split_dataset
from deep2.data.leaks import seen_patients_notes, seen_videos, training_keys
from endocore.account import accounting
from endocore.errors import InputError
from endocore.io.files import key_of
from endocore.patients.copies import SignatureIndex, among, copy_pairs, same_recordings
from endocore.patients.seen import Match, Seen, content_keys, name_keys, patient_keys
from endocore.patients.signatures import HASH_BYTES, Length, Signature, signature_of
from endocore.video import open_video, write_video
from ucmayo.data.labels import load_labels
from ucmayo.data.pictures import join_copies


def texture(seed, size):
    coarse = np.random.default_rng(seed).uniform(0.4, 1, (size[1] // 8, size[0] // 8))
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC).clip(0, 1)[..., None]


def screen(seed, shift=0, panel=(255, 255, 255)):
    """A recorder's screen, of which a busy panel that never changes takes up over half."""
    frame = (texture(0, (256, 128)) > 0.7) * np.array(panel)
    frame[8:120, 136:248] = np.roll(texture(seed, (112, 112)), shift, 0) * [220, 120, 90]
    return frame.astype(np.uint8)


def are_among(videos, keys):
    found = Seen(keys).copies_among(videos)
    return [number in found for number in range(len(videos))]


def film(path, seed, size=(256, 128), fps=10, step=1, **look):
    with write_video(path, fps, size, preset="ultrafast") as writer:
        for frame in range(0, 24, step):
            writer.write(cv2.resize(screen(seed, 5 * frame, **look), size))
    return path


def still(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return open_video(path)


@pytest.mark.slow
def test_a_video_is_known_at_any_size_and_rate_but_not_by_its_recorder(tmp_path):
    red = {"panel": (220, 120, 90)}
    original = open_video(film(tmp_path / "a.mp4", 1, **red))
    others = [
        film(tmp_path / "small.mp4", 1, (128, 96), **red),
        film(tmp_path / "half-rate.mp4", 1, fps=5, step=2, **red),
        film(tmp_path / "faster.mp4", 1, fps=25, **red),
        film(tmp_path / "other.mp4", 2, **red),
    ]
    found = are_among(list(map(open_video, others)), [signature_of(original), "a-byte-key"])
    assert found == [True, True, True, False]
    stored = [signature_of(open_video(path)) for path in others]
    assert among(["", *stored], [signature_of(original)]) == [False, *found]


def test_a_still_is_known_scaled_turned_and_mirrored_but_not_by_its_recorder(tmp_path):
    pictures = [screen(1), cv2.resize(screen(1), (160, 160)), screen(1)[:, ::-1]]
    pictures += [np.rot90(screen(1)), screen(2), screen(3)]
    stills = [still(tmp_path / f"{n}.jpg", p, quality=60) for n, p in enumerate(pictures)]
    assert copy_pairs(stills) == [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    assert copy_pairs(stills, ["train", "train", "train", "val", "val", "test"]) == [
        (0, 3),
        (1, 3),
        (2, 3),
    ]


def test_blank_pictures_match_only_exactly(tmp_path):
    frames = np.zeros((3, 64, 80, 3), np.uint8)
    frames[:, 5:60, 20:] = np.reshape([180, 90, 70, 180, 90, 70, 200, 90, 70], (3, 1, 1, 3))
    assert copy_pairs([still(tmp_path / f"{n}.png", p) for n, p in enumerate(frames)]) == [(0, 1)]


def test_stored_signatures_keep_their_meaning(tmp_path):
    stored = "still1:KSyZNrVtqkbpaZbUpsrSS225tVWWiV0m+aVaSWt2tSzdWmxaBJK1tUrXlpetWqUa1QI="
    assert are_among([still(tmp_path / "a.png", screen(1))], [stored]) == [True]


@pytest.mark.slow
def test_a_copy_of_a_training_video_is_refused_and_recognised(tmp_path):
    film(tmp_path / "original.mp4", 1)
    film(tmp_path / "again.mp4", 1, (192, 96))
    film(tmp_path / "other.mp4", 2)
    rows = "original,original.mp4,train,1\nagain,again.mp4,test,2\nother,other.mp4,test,3\n"
    dataset = load_dataset(tables(tmp_path, "video_id,path,split,patient_id\n" + rows))
    train, test = dataset.split("train"), dataset.split("test")
    for message in (
        refusal(check_dataset, tmp_path),
        refusal(check_no_leaks, {"train": [train], "val": [test]}),
    ):
        assert "`original`" in message and "`again`" in message and "`other`" not in message
    assert seen_videos(test, training_keys(train)) == ["again"]


def test_the_byte_keys_of_older_cards_are_honoured(tmp_path):
    content = film(tmp_path / "a.mp4", 1).read_bytes()
    key = hashlib.sha256((content + content[len(content) // 2 :]) * 2).hexdigest()[:16]
    assert seen_videos(load_video(tmp_path / "a.mp4"), [key]) == ["a"]
    assert seen_videos(load_video(film(tmp_path / "b.mp4", 2)), [key]) == []


@pytest.mark.slow
def test_split_keeps_copies_together_and_every_earlier_table_private(tmp_path):
    shutil.copy(film(tmp_path / "a.mp4", 1), tmp_path / "a-copy.mp4")
    film(tmp_path / "b.mp4", 2)
    tables(tmp_path, "video_id,path\na,a.mp4\na-copy,a-copy.mp4\nb,b.mp4\n")
    table = tmp_path / "videos.csv"
    table.chmod(0o600)
    assert "copies join a, a-copy" in refusal(split_dataset, tmp_path)
    earlier = set()
    for seed in range(4):
        earlier.add(table.read_bytes())
        split_dataset(tmp_path, test=0, seed=seed, overwrite=True)
        a, a_copy, b = check_dataset(tmp_path).dataset.videos["split"]
        assert a == a_copy != b
    assert {file.read_bytes() for file in tmp_path.glob("videos.before-split*")} == earlier
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("videos*")} == {0o600}


@pytest.mark.parametrize(
    ("videos", "message"),
    [
        ("a,a.png,train\nb,a.png,test\nc,a.png,\n", "a, b, c have copies of the same"),
        ("a,a.png,\nb,gone.png,\nc,a.png,\n", "`b` is missing"),
    ],
)
def test_split_writes_nothing_that_check_would_refuse(tmp_path, videos, message):
    still(tmp_path / "a.png", screen(1))
    before = (tables(tmp_path, "video_id,path,split\n" + videos) / "videos.csv").read_bytes()
    assert message in refusal(split_dataset, tmp_path)
    assert (tmp_path / "videos.csv").read_bytes() == before


@pytest.mark.slow
def test_roboflow_copies_are_one_patient_however_they_were_augmented(tmp_path):
    for number, (split, name) in enumerate(zip(["train", "test"] * 3, "aabcde", strict=True)):
        stem = f"{name}_jpg.rf.{number:032x}"
        still(tmp_path / f"data/{split}/images/{stem}.jpg", screen(number + 1))
        put(tmp_path / f"data/{split}/labels/{stem}.txt", "0 0.5 0.5 0.2 0.2")
    put(tmp_path / "data/data.yaml", "train: train/images\ntest: test/images\nnames: [polyp]\n")
    assert "both made from `a`" in refusal(check_dataset, tmp_path / "data")
    native = convert_dataset(tmp_path / "data", tmp_path / "native")
    assert "both made from `a`" in refusal(check_dataset, native)
    for seed in range(3):
        assert split_dataset(native, seed=seed, overwrite=True)["patients"].sum() == 5
        assert check_dataset(native).counts["stills"].sum() == 6


def test_a_number_that_a_spreadsheet_rewrote_is_the_same_patient(tmp_path):
    rows = "video_id,frames,patient_id,split\na,9,0042,train\nb,9,{},test\nc,9,7,train\n"
    tables(tmp_path, rows.format(42))
    assert "`0042` and `42` are probably one patient" in refusal(check_dataset, tmp_path)
    assert "probably one patient" in refusal(split_dataset, tmp_path, overwrite=True)
    assert check_dataset(tables(tmp_path, rows.format(420))).counts["patients"].sum() == 3


def test_splits_under_another_heading_are_not_overlooked(tmp_path):
    tables(tmp_path, "video_id,frames,Usage\na,9,Training\nb,9,test\n")
    assert "Rename `Usage` to `split`" in refusal(load_dataset, tmp_path)


def procedure(path, frames, seed=1, cropped=False, title=0):
    """At 1 frame a second, each with its own picture, after `title` frames that all videos have."""
    pictures = [screen(99)] * title + [screen([seed, frame]) for frame in frames]
    pictures = [p[8:120, 136:248] if cropped else p for p in pictures]
    with write_video(path, 1, pictures[0].shape[1::-1], preset="ultrafast") as writer:
        for picture in pictures:
            writer.write(np.ascontiguousarray(picture))
    return open_video(path)


@pytest.mark.slow
def test_trimmed_and_cropped_copies_and_cut_frames_are_the_same_video(tmp_path):
    videos = [
        procedure(tmp_path / "original.mp4", range(90), title=8),
        procedure(tmp_path / "trimmed.mp4", range(7, 61)),
        procedure(tmp_path / "excerpt.mp4", range(63, 85), cropped=True),
        procedure(tmp_path / "other.mp4", range(12), seed=2, title=8),
        still(tmp_path / "cut.jpg", screen([2, 5])[8:120, 136:248]),
        still(tmp_path / "unrelated.jpg", screen([3, 5])),
    ]
    assert copy_pairs(videos) == [(0, 1), (0, 2), (3, 4)]
    signatures = {video.path.stem: [signature_of(video)] for video in videos[:4]}
    assert same_recordings(signatures) == {
        "original": ["excerpt", "trimmed"],
        "trimmed": ["original"],
        "excerpt": ["original"],
    }
    assert Seen(content_keys(signatures["original"])).copies_among(videos) == {0, 1, 2}


@pytest.mark.slow
def test_an_excerpt_that_holds_one_mark_is_known_but_a_shared_card_is_not(tmp_path):
    shared = {"excerpt": range(41, 45), "title": range(4), "end": range(86, 90)}
    videos = [procedure(tmp_path / "long.mp4", range(90))]
    videos += [procedure(tmp_path / f"{name}.mp4", frames) for name, frames in shared.items()]
    assert copy_pairs(videos) == [(0, 1)]


def test_both_tools_keep_one_recording_whole_and_say_that_it_counts_twice(tmp_path, caplog):
    shutil.copy(film(tmp_path / "a.mp4", 1), tmp_path / "b.mp4")
    film(tmp_path / "c.mp4", 2)
    videos = pd.DataFrame({"video_id": list("abc"), "patient_id": list("ABC")})
    videos["path"] = [str(tmp_path / f"{name}.mp4") for name in "abc"]
    dataset = load_dataset(tables(tmp_path, videos.to_csv(index=False)))
    assert "counts twice: `a` and `b`." in "".join(dataset.notes)
    labels = videos.assign(time_s=0.5, MES=1)
    joined, _ = join_copies(load_labels(labels, columns={"mayo": "MES"}))
    assert "counts twice: `a.mp4` and `b.mp4`." in caplog.text
    assert joined["patient_id"].nunique() == len(set(patient_groups(dataset))) == 2


def test_a_large_collection_is_searched_with_the_same_result():
    rng = np.random.default_rng(0)
    marks, runs = (rng.integers(0, 256, (30, n, HASH_BYTES), np.uint8) for n in (100, 200))
    runs[7, :3] = marks[20, :3] ^ np.packbits(rng.random((3, 400)) < 0.05, axis=1)
    signatures = [Signature(Length(9000, 360), runs[n, -12:], marks[n], runs[n]) for n in range(30)]
    footage = SignatureIndex(dict(enumerate(signatures)))
    assert {(i, j) for i, j in footage.shared_with(footage) if i < j} == {(7, 20)}


@pytest.mark.parametrize("name", ["{}_mp4-{}_jpg.rf.{:032x}", "{}.mov_{:04}", "{}_frame_{}"])
@pytest.mark.slow
def test_frames_named_after_one_video_are_one_patient(tmp_path, name):
    places = ["train exam1", "train exam1", "train exam2", "valid exam1", "valid exam3"]
    for number, (split, video) in enumerate(map(str.split, places)):
        stem = name.format(video, number, number)
        still(tmp_path / f"data/{split}/images/{stem}.jpg", screen(number + 1))
        put(tmp_path / f"data/{split}/labels/{stem}.txt", "0 0.5 0.5 0.2 0.2")
    assert "both made from `exam1`" in refusal(check_dataset, tmp_path / "data")
    native = convert_dataset(tmp_path / "data", tmp_path / "native")
    counts = split_dataset(native, overwrite=True)
    assert (counts["patients"].sum(), sorted(counts["videos"])) == (3, [1, 1, 3])


def test_a_match_by_id_or_name_is_told_from_one_of_content(tmp_path):
    ours, theirs = ([signature_of(open_video(film(tmp_path / f"{n}.mp4", n)))] for n in (1, 2))
    ids = [patient_keys(["001", "unknown"]), name_keys(["video1"])]
    seen = Seen(content_keys(ours), *ids)
    assert seen.match(ours, "9", ["renamed"]).label("training") == "training"
    assert seen.match(theirs, "unknown", ["video1"]) == Match.NONE
    assert seen.match(theirs, "1").label("training") == "training (patient id only)"
    assert (
        Seen(*ids).match(theirs, "", ["video1"]) == Match.of("training (name only)") == Match.NAME
    )
    older = Seen([key_of("patient", "1")[:16], key_of("video1")[:16]])
    assert (older.match((), "001"), older.match((), "", ["video1"])) == (2, 1)


def test_a_detectors_card_knows_patients_by_slow_hashes_and_warns_of_numbers(tmp_path, caplog):
    for number in (1, 2, 3):
        still(tmp_path / f"{number}.png", screen(number))
    rows = "a,1.png,train,48213\nb,2.png,test,{}\nc,3.png,test,S-7\n"
    header = "video_id,path,split,patient_id\n"
    keys = training_keys(load_dataset(tables(tmp_path, header + rows.format("x"))).split("train"))
    assert "could recover numeric ids" in caplog.text and "study codes" in caplog.text
    assert key_of("patient", "48213")[:16] not in "".join(keys)
    later = load_dataset(tables(tmp_path, header + rows.format("048213").partition("\n")[2]))
    [note] = seen_patients_notes(later, keys, seen_videos(later, keys))
    assert "that of b. Only the id matches" in note
    caplog.clear()
    patient_keys(["S-7", "001"])
    assert not caplog.text


def in_both_tools(folder, rows):
    """What each tool says of `file|patient|split` rows: its refusal, or how many patients."""
    cells = [row.split("|") for row in rows]
    for file, _, _ in cells:
        picture = screen(ord(file[0]))
        still(folder / f"{file}.jpg", picture[8:120, 136:248] if "crop" in file else picture)
    lines = [f"{file}.jpg,{patient},{split}" for file, patient, split in cells]
    videos = (f"v{number},{line}" for number, line in enumerate(lines))
    tables(folder, "\n".join(["video_id,path,patient_id,split", *videos]))
    put(
        folder / "labels.csv", "\n".join(["mayo,path,patient_id,split", *(f"1,{x}" for x in lines)])
    )
    for count in (
        lambda: len(set(patient_groups(check_dataset(folder).dataset))),
        lambda: join_copies(load_labels(folder / "labels.csv"))[0]["patient_id"].nunique(),
    ):
        try:
            yield count()
        except InputError as error:
            yield str(error)


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ("a|A|train b|A|train c|B|test", 2),
        ("a|A|train b|A|test", "more than one split"),
        ("a|P1|train b|p1|train", "probably one patient"),
        ("a|0042|train b|42|test", "probably one patient"),
        ("a|unknown|train b|unknown|test c|N/A|test d|B|test", 4),
        ("a1|A|train b|A|train a2|B|test", "copies of one picture"),
        ("a1||train b||train a2||test", "copies of one picture"),
        ("a|unknown^patient|train b|XXX|test c|XXX|test", 3),
        ("a|A|train a-crop|B|test", "copies of one picture"),
        ("a1|A| b|A| a2|B| c|B| d|C|", 2),
    ],
)
@pytest.mark.slow
def test_both_tools_give_one_verdict_on_patients(tmp_path, caplog, rows, verdict):
    caplog.set_level(logging.INFO)
    for found in in_both_tools(tmp_path, rows.split()):
        assert found == verdict if isinstance(verdict, int) else verdict in found
    assert caplog.text.count("`unknown` in 2") == 2 * ("|unknown|" in rows)


def test_no_still_trains_whose_patient_shares_one_with_a_test_patient(tmp_path):
    list(in_both_tools(tmp_path, ["a1|A|", "b|A|", "a2|B|test", "c|C|"]))
    with accounting() as account:
        labels, _ = join_copies(load_labels(tmp_path / "labels.csv"))
    assert list(labels["stated_patient"]) == ["B", "C"]
    assert [entry.count for entry in account.left_out] == [2]

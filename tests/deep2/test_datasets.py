import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import layouts
from support.layouts import movie, picture, put, refusal, tables

from deep2.data import check_no_leaks, load_dataset, load_video, write_native

SPANS = "video_id,polyp_id,first_frame,last_frame\n"
IGNORE = "video_id,first_frame,last_frame\n"


def boxed(frames, polyp="a"):
    return "".join(f"v,{frame},{polyp},10,10,30,30\n" for frame in frames)


def spans(dataset):
    return dataset.polyps[["polyp_id", "first_frame", "last_frame"]].to_numpy().tolist()


def test_polyps_are_in_view_in_their_rows_or_else_where_boxed(tmp_path):
    boxes = boxed([10, 14]) + boxed([50, 51, 60], "b")
    dataset = load_dataset(
        tables(tmp_path, boxes=boxes, polyps=SPANS + "v,a,8,20\n", ignore=IGNORE + "v,70,99\n")
    )
    assert spans(dataset) == [["a", 8, 20], ["b", 50, 51], ["b", 60, 60]]
    assert dataset.negative_frames("v").tolist() == [*range(8), *range(21, 50), *range(61, 70)]


def test_a_polyp_is_described_once_for_all_its_appearances(tmp_path):
    polyps = SPANS[:-1] + ",endoscopist_detected,Size mm,histology\n"
    polyps += 'v,a,0,1,yes,"4,5 mm",Adenoma\nv,a,5,6,,,\nv,b,,,,12,adenoma.\nv,c,8,9,no,,adenoma\n'
    dataset = load_dataset(tables(tmp_path, boxes=boxed([20, 30], "b"), polyps=polyps))
    assert dataset.polyps["endoscopist_detected"].tolist() == [True, True, pd.NA, pd.NA, False]
    assert dataset.polyps["size_mm"].tolist() == ["4.5", "4.5", "12", "12", ""]
    assert set(dataset.polyps["histology"]) == {"adenoma"}


def test_a_box_of_one_pixel_is_not_taken_for_a_normalised_one(tmp_path):
    assert len(load_dataset(tables(tmp_path, boxes="v,0,a,0,0,1,1\n")).boxes) == 1


def test_every_problem_is_listed_at_once(tmp_path):
    videos = "video_id,path,fps,frames,patient_id,split\n"
    videos += "v,,25,100,p,train\nw,gone.mp4,,,p,val\nv,,25,9,,\n"
    message = refusal(load_dataset, tables(tmp_path, videos, boxed([100]) + "vv,0,a,10,10,5,30\n"))
    assert message.startswith("6 problems")
    for part in (
        "named v",
        "`w` is missing",
        "unknown video `vv`; did you mean `v`?",
        "frame 100 (the last is 99)",
        "width and height",
        "`p` (train, val)",
    ):
        assert part in message


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"boxes": "v,0,a,0.1,0.2,0.5,0.6\n"}, "normalised"),
        ({"boxes": boxed([-1])}, "negative frame"),
        ({"boxes": boxed(range(0, 50, 5))}, "only scattered frames"),
        ({"boxes": boxed(range(0, 50, 5)) + boxed(range(60, 99), "b")}, "have boxes (`v` polyp a)"),
        ({"boxes": "".join(boxed([n * 5], n) for n in range(10))}, "only scattered frames"),
        (
            {"boxes": boxed(range(0, 50, 5)), "polyps": SPANS + "v,b,70,80\n"},
            "only scattered frames",
        ),
        ({"boxes": boxed([9]), "polyps": SPANS + "v,a,0,5\n"}, "outside their polyp's"),
        ({"boxes": boxed([3], "01"), "polyps": SPANS + "v,1,0,5\n"}, "same `polyp_id`"),
        ({"boxes": boxed([3]) + boxed([4], "A")}, "differ only in case"),
        ({"polyps": SPANS + "v,a,0,5\nv,a,5,9\n"}, "overlap"),
        ({"polyps": SPANS + "v,a,5,\n"}, "Give both"),
        ({"polyps": "video_id,polyp_id,start,end\nv,a,0,5\n"}, "no `first_frame`"),
        ({"ignore": IGNORE + "v,9,5\n"}, "Swap"),
        ({"videos": "video_id,fps\nv,25\n"}, "neither a file nor a length"),
        ({"videos": "video_id,fps,frames\nv,0,10\n"}, "fps 0"),
        ({"videos": "video_id,fps,frames\nv,1e-310,10\n"}, "fps 1e-310"),
        (
            {"videos": "video_id,fps,frames\n" + "".join(f"{n},1,2e7\n" for n in range(30))},
            "frames in all",
        ),
        ({"videos": "video_id,fps,frames\nv,25,1000000000000\n"}, "Give 1 to"),
        ({"videos": "video_id,fps,frames\nv,25,10\nTotal,25,10\n"}, "row of sums"),
        ({"videos": "video_id,fps,frames,Patient\nv,25,10,p\n"}, "no `patient_id`"),
        ({"videos": "video_id,frames,patient_id\nv,9,P1\nw,9,p1\n"}, "differ only in case"),
        (
            {"videos": "video_id,frames,width,height\nv,9,8,8\n", "boxes": boxed([0])},
            "outside the picture",
        ),
        ({"videos": "video_id\n"}, "has no videos"),
        ({"videos": "video_id,path\nv,rtsp:stream\n"}, "is missing"),
    ],
)
@pytest.mark.slow
def test_a_fault_gives_one_message(tmp_path, files, message):
    text = refusal(load_dataset, tables(tmp_path, **files))
    assert message in text
    assert "\n" not in text
    assert str(tmp_path) in text


def test_sparse_boxes_are_fine_with_spans_or_ignored_gaps(tmp_path):
    boxes = boxed(range(0, 50, 5))
    assert spans(
        load_dataset(tables(tmp_path / "a", boxes=boxes, polyps=SPANS + "v,a,0,45\n"))
    ) == [["a", 0, 45]]
    gaps = IGNORE + "".join(f"v,{n + 1},{n + 4}\n" for n in range(0, 50, 5))
    assert len(load_dataset(tables(tmp_path / "b", boxes=boxes, ignore=gaps)).polyps) == 10


def test_missing_tables_are_never_taken_as_empty(tmp_path):
    (tables(tmp_path) / "boxes.csv").unlink()
    put(tmp_path / "polyps.xls", "")
    message = refusal(load_dataset, tmp_path)
    assert "has no boxes.csv" in message
    assert "Save it as polyps.csv" in message


@pytest.mark.parametrize("name", ["ignored.csv", "Polyp.csv", "polyps (1).csv", "ignore.csv.txt"])
@pytest.mark.slow
def test_a_misnamed_optional_table_is_not_overlooked(tmp_path, name):
    put(tables(tmp_path, per_polyp=SPANS, polypgen=SPANS) / name, SPANS)
    assert f"{name}: is not read" in refusal(load_dataset, tmp_path)
    (tmp_path / name).unlink()
    assert load_dataset(tmp_path).polyps.empty


def test_a_class_that_is_left_out_takes_its_appearances_along(tmp_path):
    tables(tmp_path, polyps=SPANS + "v,a,1,1\nv,b,5,5\nv,unboxed,9,9\n")
    rows = "v,1,a,1,1,9,9,polyp\nv,5,b,1,1,9,9,snare\n"
    put(tmp_path / "boxes.csv", layouts.BOX_HEADER.replace("\n", ",label\n") + rows)
    assert "the labels polyp, snare" in refusal(load_dataset, tmp_path)
    assert spans(load_dataset(tmp_path, labels=["polyp"])) == [["a", 1, 1], ["unboxed", 9, 9]]


@pytest.mark.parametrize("column", ["label", "Class"])
@pytest.mark.parametrize("other", ["instrument", "polyp mimic", "Polyp-like fold", "blob"])
@pytest.mark.slow
def test_boxes_of_other_classes_never_count(tmp_path, column, other):
    rows = f"v,1,a,1,1,9,9,polyp\nv,5,b,1,1,9,9,{other}\n"
    put(tables(tmp_path) / "boxes.csv", layouts.BOX_HEADER.replace("\n", f",{column}\n") + rows)
    assert other in refusal(load_dataset, tmp_path)
    dataset = load_dataset(tmp_path, labels=["Polyp", "0"])
    assert (spans(dataset), dataset.labels) == ([["a", 1, 1]], ("Polyp", "0"))
    assert "no box has" in refusal(load_dataset, tmp_path, labels=["polip"])


def test_times_come_from_the_file_and_else_from_the_table(tmp_path):
    movie(tmp_path / "v.mp4", 4, 10, times=[0, 0.1, 0.5, 0.6])
    dataset = load_dataset(tables(tmp_path, "video_id,path,fps,frames\nv,v.mp4,25,4\n"))
    assert dataset.frame_edges("v")[:4] == pytest.approx([0, 0.1, 0.5, 0.6])
    assert "differs from the file's timestamps" in dataset.notes[0]
    assert "has 4" in refusal(load_dataset, tables(tmp_path, "video_id,path,frames\nv,v.mp4,5\n"))

    dataset = load_dataset(tables(tmp_path, "video_id,path,fps,frames\nv,gone.mp4,25,4\n"))
    assert dataset.frame_edges("v") == pytest.approx(np.arange(5) / 25)
    assert "files are missing" in dataset.notes[0]
    assert "is missing" in refusal(dataset.open, "v")
    assert "is missing" in refusal(load_dataset, tmp_path, require_files=True)


def test_a_frame_rate_is_never_invented(tmp_path):
    for number in range(3):
        picture(tmp_path / f"v/{number}.png")
    tables(tmp_path, "video_id,path\nv,v\n")
    assert "--fps" in refusal(load_dataset(tmp_path).frame_edges, "v")
    assert load_dataset(tmp_path, fps=2).frame_edges("v").tolist() == [0, 0.5, 1, 1.5]


def test_splits_selection_and_the_synthetic_mark(tmp_path):
    videos = "video_id,frames,split,synthetic\nv,9,Validation,1\nw,9,train,1\n"
    dataset = load_dataset(tables(tmp_path, videos, boxed([1])))
    assert dataset.split("val").synthetic
    assert (len(dataset.split("val").boxes), len(dataset.split("train").polyps)) == (1, 0)
    assert "Choose train, val" in refusal(dataset.split, "test")
    assert "no video `x`" in refusal(dataset.select, ["x"])


def test_unannotated_pictures_are_unknown_until_declared_free(tmp_path):
    lone = load_video(movie(tmp_path / "case 1.mp4"))
    assert lone.videos["video_id"].tolist() == ["case 1"]
    assert len(lone.negative_frames("case 1")) == 0
    picture(tmp_path / "wall/1.jpg")
    assert "polyp-free" in refusal(load_dataset, tmp_path)
    free = load_dataset(tmp_path, "polyp-free")
    assert [len(free.negative_frames(name)) for name in ("case 1", "wall/1")] == [12, 1]


@pytest.mark.parametrize("layout", [layouts.native, layouts.sun, layouts.masks, layouts.real_colon])
@pytest.mark.slow
def test_the_native_format_holds_everything(tmp_path, layout):
    before = load_dataset(layout(tmp_path / "in"))
    write_native(before, tmp_path / "out")
    after = load_dataset(tmp_path / "out")
    for name in ("boxes", "polyps", "ignore"):
        pd.testing.assert_frame_equal(getattr(before, name), getattr(after, name))
    pd.testing.assert_frame_equal(*(d.videos.drop(columns="path") for d in (before, after)))
    assert before.without_patient == after.without_patient
    first = before.videos["video_id"][0]
    for one, other in zip(before.open(first).frames(), after.open(first).frames(), strict=True):
        assert np.array_equal(one.image(), other.image())


def stills(folder, *seeds):
    for number, seed in enumerate(seeds):
        picture(folder / f"{number}.png", seed)
    return load_dataset(folder, "polyp-free")


def leaks(train, val):
    return refusal(check_no_leaks, {"train": [train], "val": [val]})


def test_equal_names_in_unrelated_sets_are_no_leak(tmp_path):
    first, second = stills(tmp_path / "a", 1, 2), stills(tmp_path / "b", 3, 4)
    assert check_no_leaks({"train": [first, first], "val": [second]}) is None
    assert "are in two splits" in leaks(first, first)


def test_a_named_patient_is_one_person_across_datasets(tmp_path):
    first, second = (
        load_dataset(tables(tmp_path / v, f"video_id,frames,patient_id\n{v},9,a\n")) for v in "ab"
    )
    assert f"`a` (train of {first.source}, val of {second.source})" in leaks(first, second)


@pytest.mark.slow
def test_copies_are_found_in_any_form(tmp_path):
    first = stills(tmp_path / "a", 1, 2)
    (tmp_path / "b").mkdir()
    Image.open(tmp_path / "a/1.png").save(tmp_path / "b/renamed.bmp")
    assert "Identical pictures" in leaks(first, load_dataset(tmp_path / "b", "polyp-free"))
    stills(tmp_path / "frames", 7, 8, 9, 2, 5)
    assert "Identical pictures" in leaks(first, load_video(tmp_path / "frames"))
    shutil.copy(movie(tmp_path / "v.mp4"), tmp_path / "w.mov")
    assert "Identical pictures" in leaks(*(load_video(tmp_path / n) for n in ("v.mp4", "w.mov")))


@pytest.mark.slow
def test_the_public_sets_load(real_data):
    clips, kvasir, clinic = (
        load_dataset(real_data / n) for n in ("polypgen-clips", "kvasir-seg", "cvc-clinicdb")
    )
    assert clips.split("val").videos["frames"].sum() == 678
    assert (len(kvasir.videos), len(kvasir.boxes)) == (1000, 1071)
    ends = (
        clinic.videos.assign(number=clinic.videos["video_id"].astype(int))
        .groupby("patient_id")["number"]
        .max()
    )
    assert (
        sorted(ends) == pd.read_csv(real_data / "cvc-clinicdb/sequences.csv")["last_frame"].tolist()
    )
    some = [one.select(one.videos["video_id"][::8]) for one in (kvasir, clinic)]
    check_no_leaks({"train": [clips.split("train"), *some], "val": [clips.split("val")]})

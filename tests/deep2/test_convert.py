import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from support import layouts
from support.flashes import redness, write_flash
from support.layouts import files_under, put, refusal
from support.numbered_clips import marker_box, marker_in, number_in, write_clip
from typer.testing import CliRunner

from deep2 import convert_dataset, detect, evaluate, load_dataset
from deep2.cli.data import app
from deep2.data.box_origins import PROPOSED
from deep2.data.exports.record import RECORD_FILE, TABLES_FOLDER
from deep2.data.loading import read_draft
from deep2.geometry import CORNERS
from endocore.video import open_video

pytestmark = pytest.mark.slow

TOOLS = ["coco", "cvat", "label-studio"]
KEY = ["video_id", "frame", "polyp_id", "x1"]
VIDEOS = """video_id,path,split,patient_id,fps,site
a/1.mp4,a.mp4,train,p1,,oslo
sparse,b.mp4,val,p2,,oslo
folder,frames,test,p3,5,paris
<free>,c.mp4,train,p1,,oslo
still,s.bmp,val,p2,,paris
wall,w.jpg,train,,,paris
unknown,u.png,test,p3,,paris
"""
# A gap, a polyp in two boxes, sparse boxes that overlap, and a box in ignored footage.
BOXES = """a/1.mp4,0,1,10.25,20,30,44
a/1.mp4,1,1,11,20,31,44
a/1.mp4,5,1,15,20,35,44
a/1.mp4,5,1,50,20,60,44
a/1.mp4,11,0,0,0,80,64
sparse,2,x#~y,5,5,20,20
sparse,6,x#~y,9,5,24,20
sparse,4,z,40,5,60,20
sparse,10,w,40,5,60,20
folder,1,1,8,8,30,30
still,0,1,8,8,30,30
still,0,2,40,8,70,30
"""
TABLES = {
    "polyps": "video_id,polyp_id,first_frame,last_frame,histology\n"
    "sparse,x#~y,1,7,adenoma\nsparse,z,4,4,\n",
    "ignore": "video_id,first_frame,last_frame\nsparse,9,11\nunknown,0,0\n",
    "hard_negatives": "video_id,frame\n<free>,3\n",
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = layouts.tables(tmp_path_factory.mktemp("mixed"), VIDEOS, BOXES, **TABLES)
    for seed, name in enumerate("abc"):
        layouts.movie(folder / f"{name}.mp4", seed=seed)
    for seed, name in enumerate(
        ["s.bmp", "w.jpg", "u.png", *(f"frames/{n}.png" for n in range(3))]
    ):
        layouts.picture(folder / name, seed)
    return load_dataset(folder)


def pass_through_the_tool(folder):
    """Changed bytes make the reader take the tool's files, not the tables beside them."""
    for file in [*folder.glob("*.json"), *folder.glob("*.xml")]:
        file.write_text(file.read_text("utf-8") + "\n", "utf-8")


def assert_same(before, after):
    for name, key in (("boxes", KEY), ("polyps", ["video_id", "polyp_id", "first_frame"])):
        tables = (getattr(d, name).sort_values(key, ignore_index=True) for d in (before, after))
        pd.testing.assert_frame_equal(*tables)
    pd.testing.assert_frame_equal(*(d.videos.drop(columns="path") for d in (before, after)))
    assert before.hard_negatives.equals(after.hard_negatives)
    for video_id in before.videos["video_id"]:
        assert np.array_equal(*(d.negative_frames(video_id) for d in (before, after)))


@pytest.mark.parametrize("to", ["native", *TOOLS])
def test_every_table_comes_back(mixed, tmp_path, to):
    convert_dataset(mixed, tmp_path, to)
    written = files_under(tmp_path)
    convert_dataset(mixed, tmp_path, to)
    assert files_under(tmp_path) == written
    assert_same(mixed, load_dataset(tmp_path))
    pass_through_the_tool(tmp_path)
    back = load_dataset(tmp_path)
    assert any("Corrections were read" in note for note in back.notes) == (to != "native")
    assert_same(mixed, back)


@pytest.mark.parametrize("to", ["cvat", "label-studio"])
def test_the_tools_files_alone_hold_every_box_and_no_other(mixed, tmp_path, to):
    shutil.rmtree(convert_dataset(mixed, tmp_path, to) / TABLES_FOLDER)
    found = (d.boxes[["frame", *CORNERS]].round(6) for d in (mixed, read_draft(tmp_path, to, None)))
    ours, theirs = (sorted(boxes.to_numpy().tolist()) for boxes in found)
    assert ours == theirs


def test_cvat_ends_each_stretch_with_an_outside_keyframe(mixed, tmp_path):
    root = ElementTree.parse(next(convert_dataset(mixed, tmp_path, "cvat").glob("video-a_1*.xml")))
    tracks = [[(b.get("frame"), b.get("outside")) for b in t] for t in root.findall("track")]
    assert tracks[0] == [("0", "0"), ("1", "0"), ("2", "1"), ("5", "0"), ("6", "1")]
    assert tracks[2] == [("11", "0")]  # CVAT refuses a frame past the task's last
    assert {box.get("keyframe") for box in root.iter("box")} == {"1"}
    [label] = json.loads((tmp_path / "labels.json").read_text())
    assert (label["name"], label["attributes"][0]["name"]) == ("polyp", "polyp_id")


def test_label_studio_counts_from_one_and_leaves_unknown_tasks_open(mixed, tmp_path):
    convert_dataset(mixed, tmp_path, "label-studio")
    videos, stills = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in ("videos", "stills")
    )
    keys = videos[0]["annotations"][0]["result"][0]["value"]["sequence"]
    assert [(key["frame"], key["enabled"]) for key in keys] == [(1, True), (2, False), (6, False)]
    assert [keys[0][name] for name in ("x", "y", "height")] == [12.8125, 31.25, 37.5]
    assert [len(task["annotations"]) for task in stills] == [1, 1, 0]
    for name, tasks in (("videos", videos), ("stills", stills)):
        tags = ElementTree.parse(tmp_path / f"{name}-interface.xml").getroot()
        wanted = {v[1:] for tag in tags for v in tag.attrib.values() if v.startswith("$")}
        region = tasks[0]["annotations"][0]["result"][0]
        control = tags.find(f"*[@name='{region['from_name']}']")
        assert (control.tag.lower(), control.get("toName")) == (region["type"], region["to_name"])
        assert all(wanted <= task["data"].keys() for task in tasks)


def test_yolo_trains_only_on_known_frames_and_keeps_patients(mixed, tmp_path):
    out = convert_dataset(mixed, tmp_path / "a", "yolo").rename(tmp_path / "moved")
    config = yaml.safe_load((out / "data.yaml").read_text())
    assert config == {s: f"images/{s}" for s in ("train", "val", "test")} | {"names": {0: "polyp"}}
    names = {
        part: sorted(f.stem for f in (out / "labels" / part).iterdir())
        for part in ("val", "unannotated")
    }
    assert names["val"] == [*(f"sparse-frame00000{n}" for n in (0, 2, 6, 8)), "still"]
    assert names["unannotated"] == ["sparse-frame000004", "sparse-frame000010"]
    for path in (out, out / "data.yaml"):
        back = load_dataset(path, require_files=True)
        corners = (sorted(d.boxes[CORNERS].round(4).to_numpy().tolist()) for d in (mixed, back))
        assert next(corners) == next(corners)
    pairs = set(back.videos[["patient_id", "split"]].itertuples(index=False, name=None))
    assert pairs == {("p1", "train"), ("p2", "val"), ("p3", "test"), ("wall", "train")}
    assert back.ignore["video_id"].tolist() == names["unannotated"]
    assert back.hard_negatives["video_id"].str.endswith("frame000003").tolist() == [True]
    for kind, suffix in (("images", "png"), ("labels", "txt")):
        (out / f"{kind}/val/still.{suffix}").rename(out / f"{kind}/train/still.{suffix}")
    assert "its patient and split are unknown" in refusal(load_dataset, out)


def test_yolo_draws_val_by_patient_where_there_are_no_splits(tmp_path):
    for seed in range(4):
        layouts.movie(tmp_path / f"{seed}.mp4", frames=2, seed=seed)
    videos = "video_id,path,patient_id\na,0.mp4,p\nb,1.mp4,p\nc,2.mp4,\nd,3.mp4,q\n"
    layouts.tables(tmp_path, videos, "a,0,1,5,5,20,20\n")
    back = load_dataset(convert_dataset(tmp_path, tmp_path / "out", "yolo")).videos
    assert set(back["split"]) == {"train", "val"}
    assert back.groupby("patient_id")["split"].nunique().to_dict() == {"c": 1, "p": 1, "q": 1}


@pytest.mark.parametrize(
    "stored", [{"stored_size": (120, 96)}, {"turns": 1}, {"times": [0, 0.04, 0.4, 0.44]}]
)
@pytest.mark.parametrize("to", ["cvat", "label-studio", "yolo"])
def test_tools_get_upright_square_steady_pictures(tmp_path, stored, to):
    write_clip(tmp_path / "v.mp4", numbers=range(4), **stored)
    box = layouts.joined(marker_box(2))
    layouts.tables(tmp_path, "video_id,path,width,height\nv,v.mp4,160,96\n", f"v,2,1,{box}\n")
    out = convert_dataset(tmp_path, tmp_path / "out", to)
    copy = open_video(out / ("images/train" if to == "yolo" else "videos/v.mp4"), 25)
    assert copy.size == copy.stored_size == (160, 96)
    assert np.ptp(np.diff(copy.frame_edges())) < 1e-4
    picture = next(copy.frames_at([2])).image()
    pass_through_the_tool(out)
    [found] = load_dataset(out).boxes[CORNERS].to_numpy()
    assert number_in(picture) == 2 and found == pytest.approx(marker_in(picture), abs=2)


def test_a_turned_still_is_written_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(layouts.pixels(0)).save(tmp_path / "a.jpg", exif=exif)
    layouts.tables(tmp_path, "video_id,path\na,a.jpg\n")
    with Image.open(convert_dataset(tmp_path, tmp_path / "out", "cvat") / "images/a.png") as copy:
        assert copy.size == (64, 80)


@pytest.mark.parametrize("to", ["native", "yolo", *TOOLS])
def test_findings_join_the_annotations_under_their_own_class(mixed, tmp_path, to):
    rows = [f"<free>,{frame},50,30,90,50,0.9" for frame in (2, 3, 4, 9)]
    rows += ["<free>,5,5,5,20,20,0.2", "wall,0,5,5,20,20,0.9"]
    found = put(tmp_path / "p.csv", "\n".join(["video_id,frame,x1,y1,x2,y2,score", *rows]))
    out = tmp_path / "out"
    assert "--threshold" in refusal(convert_dataset, mixed, out, to, predictions=found)
    options = ["--to", to, "--predictions", found, "--threshold", 0.5, "--k", 2, "--n", 3]
    arguments = map(str, ["convert", mixed.source, "--out", out, *options])
    assert "whole frames" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    pass_through_the_tool(out)
    back = load_dataset(out)
    proposed = back.boxes[back.boxes["label"] == PROPOSED]
    assert proposed[CORNERS].round(4).to_numpy().tolist() == [
        *[[50, 30, 80, 50]] * 2,
        [5, 5, 20, 20],
    ]
    assert to == "yolo" or proposed["polyp_id"].tolist() == ["proposed-1"] * 3
    assert "3 boxes labelled `proposed polyp`" in " ".join(back.notes)
    assert "nobody has confirmed" in refusal(evaluate, back, predictions=found, split="all")
    assert len(load_dataset(out, labels=["polyp"]).boxes) == len(mixed.boxes)


@pytest.mark.parametrize("to", TOOLS)
def test_detected_videos_stay_unknown_until_they_come_back_labelled(tmp_path, to):
    videos, out = tmp_path / "videos", tmp_path / "out"
    (videos / "day").mkdir(parents=True)
    write_flash(videos / "day/a.mp4")
    write_flash(videos / "b.mp4", red_frames=(), seed=1)
    detect(videos, videos / "found", model=redness, threshold=0.5)
    convert_dataset(videos, out, to, predictions=videos / "found")
    back = load_dataset(out)
    assert back.boxes["frame"].tolist() == [3, 4, 8]
    assert back.ignore["last_frame"].tolist() == [9, 9]
    if to == "cvat":
        text = next(out.glob("video-day*.xml")).read_text()
        put(out / "task-7.xml", text.replace(PROPOSED, "polyp"))
    elif to == "label-studio":
        tasks = json.loads((out / "videos.json").read_text().replace(PROPOSED, "polyp"))
        put(out / "project-1.json", [task | {"annotations": task["predictions"]} for task in tasks])
    else:
        return
    back = load_dataset(out)
    assert set(back.boxes["label"]) == {"polyp"}
    assert [back.negative_frames(i).tolist() for i in ("day/a", "b")] == [[0, 1, 2, 9], []]


def test_corrections_move_add_and_delete_polyps(mixed, tmp_path):
    out = convert_dataset(mixed, tmp_path, "cvat")
    tree = ElementTree.parse(out / "video-sparse.xml")
    first, second, _ = tree.findall("track")
    first[0].set("xbr", "22")
    tree.getroot().remove(second)
    tree.write(out / "done.xml")
    tree = ElementTree.parse(out / "video-folder.xml")
    added = layouts.cvat_box(0) + layouts.cvat_box(2)
    tree.getroot().append(ElementTree.fromstring(f'<track id="1" label="polyp">{added}</track>'))
    tree.write(out / "video-folder.xml")
    back = load_dataset(out)
    sparse = back.select(["sparse"])
    assert sparse.boxes["x2"].tolist() == [22, 24, 60]
    assert sparse.polyps.iloc[:, 1:].to_numpy().tolist() == [
        ["w", 10, 10, ""],
        ["x#~y", 1, 7, "adenoma"],
    ]
    assert sparse.ignore.iloc[0].tolist() == ["sparse", 9, 11]
    assert set(back.select(["folder"]).polyps["polyp_id"]) == {"1", "track1"}
    assert load_dataset(out / "done.xml").videos["patient_id"].tolist() == ["p2"]
    shutil.copy(out / "done.xml", out / "again.xml")
    assert "both correct `sparse`" in refusal(load_dataset, out)
    put(out / "again.xml", (out / "done.xml").read_text().replace(">val<", ">train<"))
    assert "another `split`" in refusal(load_dataset, out)


def test_an_export_works_without_its_source_and_with_a_class_of_any_name(tmp_path):
    (source := tmp_path / "source").mkdir()
    layouts.movie(source / "v.mp4")
    put(source / "videos.csv", "video_id,path\nv,v.mp4\n")
    put(source / "boxes.csv", "video_id,frame,polyp_id,x1,y1,x2,y2,label\nv,1,1,5,5,20,20,thing\n")
    found = put(tmp_path / "p.csv", "video_id,frame,x1,y1,x2,y2,score\nv,8,5,5,20,20,0.9\n")
    out = convert_dataset(source, tmp_path / "out", "cvat", predictions=found, threshold=0.5)
    assert "is an input" in refusal(convert_dataset, source, source, "cvat")
    assert "no annotated frame" in refusal(convert_dataset, source / "v.mp4", out / "y", "yolo")
    assert "did you mean `yolo`" in refusal(convert_dataset, source, out, "yollo")
    assert "--predictions" in refusal(convert_dataset, source, out, "cvat", threshold=0.5)
    copy, original = (
        open_video(file).frames() for file in (out / "videos/v.mp4", source / "v.mp4")
    )
    assert all((a.image() == b.image()).all() for a, b in zip(copy, original, strict=True))
    shutil.rmtree(source)
    assert load_dataset(out, require_files=True).boxes["label"].tolist() == ["thing", PROPOSED]
    put(out / RECORD_FILE, "{}")
    assert "export.json" in refusal(load_dataset, out)

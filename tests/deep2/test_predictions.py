import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from support import layouts
from support.layouts import centred, joined, put, refusal, xywh

from deep2.data import load_dataset, write_coco
from deep2.evaluation import OperatingPoint, evaluate, evaluate_predictions
from deep2.predictions import PREDICTION_COLUMNS, Predictions, read_predictions, write_predictions

BOX = (10, 20, 30, 44)
ROWS = [["v1", 0, *BOX, 0.125], ["v2", 11, *BOX, 0.75]]
HEADER = joined(PREDICTION_COLUMNS) + "\n"
YOLO_ROW = f"0 {joined(centred(BOX), ' ')}"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return load_dataset(layouts.native(tmp_path_factory.mktemp("native")))


def rows(path, dataset, *format):
    return read_predictions(path, dataset, *format).boxes.round(6).to_numpy().tolist()


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_provenance_is_stored_and_vouches_for_no_other_table(tmp_path, dataset, name):
    boxes, about = (
        pd.DataFrame(ROWS, columns=list(PREDICTION_COLUMNS)),
        {"runtime": "torch", "synthetic": True},
    )
    write_predictions(tmp_path / name, Predictions(boxes, about))
    assert rows(tmp_path / name, dataset) == ROWS
    assert read_predictions(tmp_path / name, dataset).provenance == about
    write_predictions(tmp_path / f"other-{name}", Predictions(boxes[:0]))
    (tmp_path / f"other-{name}").replace(tmp_path / name)
    replaced = read_predictions(tmp_path / name, dataset)
    assert "was edited" in replaced.provenance.pop("notes")[0]
    assert (len(replaced.boxes), replaced.provenance) == (0, {"synthetic": True})


def test_an_edited_table_keeps_its_guards_but_not_its_point(tmp_path, dataset):
    guards = {"trained_on": ["key"], "fingerprints": {"gone": "hash"}, "videos": ["gone"]}
    boxes, path = pd.DataFrame(ROWS[:1], columns=list(PREDICTION_COLUMNS)), tmp_path / "p.csv"
    write_predictions(path, Predictions(boxes, guards | {"operating_point": {"threshold": 0.5}}))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    edited = read_predictions(path, dataset)
    assert edited.point is None
    assert edited.provenance.items() >= (guards | {"videos": ["gone", "v1"]}).items()


def test_every_format_gives_the_same_boxes(tmp_path, dataset):
    for video, frame, *box, score in ROWS:
        put(tmp_path / f"yolo/labels/{video}_{frame + 1}.txt", f"{YOLO_ROW} {score}\n" * 2)
        put(tmp_path / f"tracked/{video}_{frame + 1}.txt", f"{YOLO_ROW} {score} 7\n")
        line = f"{frame + 1},-1,{joined(xywh(box, 1))},{score},-1,-1,-1\n"
        put(tmp_path / f"mot/{video}.txt", line)
        put(tmp_path / f"challenge/{video}/det/det.txt", line)
        put(tmp_path / f"challenge/{video}/gt/gt.txt", line)
    for name in ("yolo", "tracked", "mot", "challenge"):
        assert rows(tmp_path / name, dataset) == ROWS
    assert rows(tmp_path / "mot/v2.txt", dataset) == ROWS[1:]


def test_coco_export_suits_pycocotools_and_its_results_come_back(tmp_path, dataset):
    write_coco(dataset, tmp_path / "truth.json", extract_frames=True)
    truth = COCO(str(tmp_path / "truth.json"))
    assert min(truth.anns) == 1
    assert all((tmp_path / image["file_name"]).is_file() for image in truth.imgs.values())
    results = [
        {"image_id": i, "category_id": 1, "bbox": xywh(BOX), "score": s}
        for i, s in ((1, 0.125), (24, 0.75))
    ]
    assert len(truth.loadRes(str(put(tmp_path / "results.json", results))).anns) == 2
    exported = load_dataset(tmp_path / "truth.json")
    pd.testing.assert_frame_equal(exported.boxes, dataset.boxes)
    assert rows(tmp_path / "results.json", exported) == ROWS
    assert "COCO file that the detector ran on" in refusal(rows, tmp_path / "results.json", dataset)
    by_stem = [results[1] | {"image_id": "v2-frame000011"}]
    assert rows(put(tmp_path / "results.json", by_stem), dataset) == ROWS[1:]
    assert rows(put(tmp_path / "results.json", []), exported) == []


def test_coco_export_leaves_out_frames_whose_truth_is_unknown(tmp_path, caplog):
    spans = {
        "polyps": "video_id,polyp_id,first_frame,last_frame\nv,a,1,3\n",
        "ignore": "video_id,first_frame,last_frame\nv,5,99\n",
    }
    sparse = load_dataset(layouts.tables(tmp_path, boxes="v,2,a,5,5,20,20\n", **spans))
    write_coco(sparse, tmp_path / "out/a.json")
    images = json.loads((tmp_path / "out/a.json").read_text())["images"]
    assert [image["frame_id"] for image in images] == [0, 2, 4]
    assert "Left out: 97 frames (v)" in caplog.text


def test_files_named_after_pictures_are_not_shifted(tmp_path):
    root = layouts.real_colon(tmp_path / "set")
    put(tmp_path / "p/001-001_5.txt", f"{YOLO_ROW} 0.5\n")
    found = read_predictions(tmp_path / "p", load_dataset(root))
    assert found.boxes["frame"].tolist() == [5]
    assert "cut short" in found.provenance["notes"][0]
    (root / "001-001_frames").rename(tmp_path / "away")
    assert "its frame is unknown" in refusal(rows, tmp_path / "p", load_dataset(root))


def test_repeating_picture_names_need_a_folder_per_video(tmp_path):
    dataset = load_dataset(layouts.ldpolypvideo(tmp_path / "set"))
    put(tmp_path / "p/2/labels/0004.txt", f"{YOLO_ROW} 0.5\n")
    assert rows(tmp_path / "p", dataset) == [["2", 3, *BOX, 0.5]]
    assert "could belong to 1, 2, 3" in refusal(rows, tmp_path / "p/2", dataset)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", HEADER + "v01,0,1,1,9,9,0.5\n", "unknown video `v01`; did you mean `v1`?"),
        ("p.csv", HEADER + "v1,12,1,1,9,9,0.5\n", "frame 12 (the last is 11)"),
        ("p.csv", HEADER + "v1,0,0.1,0.1,0.9,0.9,0.5\n", "normalised"),
        ("p.csv", HEADER + "v1,0,40,40,9,9,0.5\n", "width and height"),
        ("p.csv", HEADER + "v1,0,400,400,500,500,0.5\n", "outside the picture"),
        ("p.csv", HEADER + "v1,0,1,1,9,9,87\n", "between 0 and 1"),
        ("p.json", [{"id": 1, "bbox": BOX, "score": 0.5, "label": 1}], "Similar formats"),
        ("p.json", [{"image_id": "v1-frame0", "bbox": BOX}], "'score' is missing"),
        ("p.json", "[" * 100_000, "not valid JSON"),
        ("p/v1_1.txt", YOLO_ROW, "save_conf=True"),
        ("p/v1_1.txt", YOLO_ROW + " 3", "track ids"),
        ("p/v1_0.txt", YOLO_ROW + " 0.5", "negative frame"),
        ("p/v9_1.txt", YOLO_ROW + " 0.5", "unknown video or picture for v9_1.txt"),
        ("p/v1_1.txt", "0 a b", "line 1"),
        ("p/notes.md", "", "holds no predictions"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_fault_gives_one_message(tmp_path, dataset, name, content, message):
    put(tmp_path / name, content)
    text = refusal(read_predictions, tmp_path / name.split("/")[0], dataset)
    assert message in text
    assert "\n" not in text


def test_single_pixels_and_placeholder_rows_are_read(tmp_path, dataset):
    put(tmp_path / "p.csv", HEADER + "v1,0,0,0,1,1,1\nv2,0,0,0,0,0,0\n")
    assert len(rows(tmp_path / "p.csv", dataset)) == 2


def test_a_malformed_provenance_is_refused(tmp_path, dataset):
    boxes = pd.DataFrame(ROWS, columns=list(PREDICTION_COLUMNS))
    write_predictions(tmp_path / "p.csv", Predictions(boxes, {"videos": [["v1"]]}))
    assert "not a readable record" in refusal(read_predictions, tmp_path / "p.csv", dataset)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["v1", 0, *BOX, np.nan], "between 0 and 1"),
        (["v1", 0, 40, 40, 9, 9, 0.5], "width and height"),
        (["v1.mp4", 0, *BOX, 0.5], "unknown video"),
    ],
)
def test_predictions_in_memory_are_checked_like_files(dataset, row, message):
    predictions = Predictions(pd.DataFrame([row], columns=list(PREDICTION_COLUMNS)))
    assert message in refusal(lambda: evaluate(dataset, predictions=predictions))


@pytest.mark.slow
def test_ultralytics_files_equal_the_table_made_from_them(real_data):
    clips, point = (
        load_dataset(real_data / "polypgen-clips"),
        OperatingPoint(threshold=0.5, k=2, n=3),
    )
    table, files = (
        read_predictions(real_data / "rival-predictions" / n, clips)
        for n in ("val.csv", "ultralytics")
    )
    assert table.boxes["video_id"].equals(files.boxes["video_id"])
    np.testing.assert_allclose(table.boxes.iloc[:, 1:], files.boxes.iloc[:, 1:], atol=0.002)
    first, second = (
        evaluate_predictions(clips.split("val"), p, point).summary for p in (table, files)
    )
    for name in ("ap50", "detected", "localised_sensitivity", "false_alarms", "false_frame_rate"):
        assert first[name] == pytest.approx(second[name], abs=1e-6)


@pytest.mark.slow
def test_numbered_classes_are_named_by_the_dataset_or_the_user(tmp_path, dataset):
    write_coco(dataset, tmp_path / "truth.json")
    truth = json.loads((tmp_path / "truth.json").read_text())
    truth["categories"].append({"id": 2, "name": "instrument"})
    exported = load_dataset(put(tmp_path / "truth.json", truth))
    results = [{"image_id": 1, "category_id": c, "bbox": xywh(BOX), "score": c / 8} for c in (1, 2)]
    assert rows(put(tmp_path / "results.json", results), exported) == ROWS[:1]
    put(tmp_path / "yolo/v1_1.txt", f"{YOLO_ROW} 0.125\n1{YOLO_ROW[1:]} 0.9\n")
    assert "labels 0, 1" in refusal(rows, tmp_path / "yolo", dataset)
    assert rows(tmp_path / "yolo", load_dataset(dataset.source, labels=["0"])) == ROWS[:1]


def test_several_classes_of_polyp_keep_their_names():
    boxes = pd.DataFrame({"score": [0.9, 0.8, 0.7], "label": ["adenoma", "snare", "serrated"]})
    polyps = Predictions(boxes).of_polyps(["adenoma", "serrated"]).of_polyps()
    assert polyps.boxes["polyp_class"].tolist() == ["adenoma", "serrated"]


def test_polygons_give_the_box_around_them(tmp_path, dataset):
    points = joined(np.divide([10, 20, 30, 20, 30, 44], [80, 64] * 3), " ")
    for ending in ("0.125", "0.125 7"):
        put(tmp_path / "v1_1.txt", f"0 {points} {ending}\n0 {ending}\n")
        assert rows(tmp_path, dataset) == ROWS[:1]
    for unscored in (points, f"{points} 0.2 0.5"):
        put(tmp_path / "v1_1.txt", f"0 {unscored}\n")
        assert "save_conf=True" in refusal(rows, tmp_path, dataset)


@pytest.mark.parametrize(
    "keypoints", ["0.6 0.5", "0.6 0.5 0.55 0.45", "0.6 0.5 0.9 0 0 0.1", "0.6 0.5 0.9"]
)
def test_keypoints_are_no_polygon(tmp_path, dataset, keypoints):
    put(tmp_path / "v1_1.txt", f"0 0.6 0.5 0.2 0.2 {keypoints} 0.8\n")
    assert "keypoints" in refusal(rows, tmp_path, dataset)


def test_trackers_without_scores_count_in_full(tmp_path, dataset):
    line = f"1,1,{joined(xywh(BOX, 1))}"
    for ending in ("", ",-1,-1,-1,-1"):
        found = read_predictions(put(tmp_path / "v1.txt", line + ending), dataset)
        assert found.boxes["score"].tolist() == [1]
        assert "no scores" in found.provenance["notes"][-1]
    put(tmp_path / "v1.txt", f"{line},-1\n{line},3\n")
    assert "between 0 and 1" in refusal(rows, tmp_path, dataset)


@pytest.mark.slow
def test_strided_files_are_refused_until_the_stride_is_known(tmp_path):
    boxes = "".join(f"v,{frame},a,{joined(BOX)}\n" for frame in range(54, 84))
    study = layouts.tables(tmp_path, "video_id,fps,frames,width,height\nv,30,90,80,64\n", boxes)
    for number in range(19, 29):
        put(tmp_path / f"p/v_{number}.txt", f"{YOLO_ROW} 0.9\n")
    options = {"predictions": tmp_path / "p", "threshold": 0.5, "k": 2, "n": 3}
    assert "--vid-stride 3" in refusal(evaluate, study, **options)
    for stride, counts in ((3, [1, 0]), (1, [0, 1])):
        found = evaluate(study, vid_stride=stride, **options).summary
        assert [found["detected"], found["false_alarms"]] == counts
    held = read_predictions(tmp_path / "p", load_dataset(study), vid_stride=3)
    assert held.boxes["frame"].tolist() == list(range(56, 84))
    assert "Check --vid-stride" in refusal(evaluate, study, vid_stride=4, **options)
    early = "".join(f"v,{frame},a,{joined(BOX)}\n" for frame in range(18, 28))
    put(study / "boxes.csv", layouts.BOX_HEADER + early)
    assert len(rows(tmp_path / "p", load_dataset(study))) == 10


def test_ids_that_were_padded_names(tmp_path):
    images = [{"id": 12, "file_name": "0007.png"}, {"id": 7, "file_name": "0012.png"}]
    stills = load_dataset(put(tmp_path / "set.json", {"images": images, "annotations": []}))
    entry = {"image_id": 7, "bbox": xywh(BOX), "score": 0.5}
    results = put(tmp_path / "p.json", [entry])
    assert "coco-names" in refusal(rows, results, stills)
    assert rows(results, stills, "coco-ids")[0][0] == "0012"
    assert rows(results, stills, "coco-names")[0][0] == "0007"
    assert rows(results, replace(stills, image_ids={}))[0][0] == "0007"
    assert rows(put(results, [entry | {"file_name": "0007.png"}]), stills)[0][0] == "0007"

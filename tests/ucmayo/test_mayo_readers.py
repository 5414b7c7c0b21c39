from pathlib import Path

import pandas as pd
import pytest
from support.colitis import ucmayo_json, write_scores
from support.workbooks import write_workbook

from ucmayo import InputError, evaluate
from ucmayo.data.readers import Reading, read_readers, read_reads
from ucmayo.data.scale import Scale
from ucmayo.data.scored_videos import read_scored_videos


def scores_of(table, column="mayo"):
    return [None if pd.isna(score) else score for score in table[column]]


def test_scores_are_read_as_people_write_them():
    written = {"Mayo 2": 2, "MES-3": 3, "mayo score: 1": 1, "0.0": 0, "2 (moderate)": 2, " 1 ": 1}
    written |= {
        "1E+00": 1,
        "0E-01": 0,
        "0 = Normal or inactive disease": 0,
        "Severe disease (3)": 3,
    }
    written |= {"2, Moderate: marked erythema, mild friability": 2, "Mild disease": 1, ".": None}
    written |= dict.fromkeys(["NE", "n.e.", "Not evaluable", "non-evaluable", "NA", ""])
    table = read_readers(write_scores("r.csv", list(written), name="SECRET"))
    assert scores_of(table) == list(written.values())
    assert "name" not in table


def test_none_is_a_score_only_beside_other_words():
    assert scores_of(read_readers(write_scores("r.csv", ["None", "Mild", ""]))) == [0, 1, None]
    assert scores_of(read_readers(write_scores("r.csv", ["None", "1"]))) == [None, 1]


@pytest.mark.parametrize(
    "text",
    ["1-2", "2?", "-1", "1.5", "Mayo 4", "mild to moderate", "2 or 3", "1, Normal", "1 or two"],
)
def test_what_is_not_one_score_is_refused(text):
    with pytest.raises(InputError, match=r"for v1\. Give one score from 0 to 3"):
        read_readers(write_scores("r.csv", ["1", text]))


def test_a_third_reader_settles_disagreements():
    reads = [(1, 1, 3), (1, 3, 0), ("NE", 2, 2), (2, "NE", "NE"), (3, "", ""), ("", 2, "")]
    first, second, third = map(list, zip(*reads, strict=True))
    table = read_readers(write_scores("r.csv", first, mayo_2=second, mayo_3=third))
    assert scores_of(table) == [1, 0, 2, None, 3, 2]
    settled = read_reads("r.csv")[1].settled
    assert settled["adjudicated"].tolist() == [False, True, True, True, False, False]
    assert scores_of(read_reads("r.csv", reading=Reading.ADJUDICATOR)[1].settled)[:2] == [3, 0]
    assert scores_of(read_reads("r.csv", reading=Reading.MEDIAN)[1].settled) == [
        1,
        1,
        2,
        None,
        3,
        2,
    ]
    two = read_readers(write_scores("r.csv", first, mayo_2=second))
    assert scores_of(two) == [1, 1, None, 2, 3, 2]
    with pytest.raises(InputError, match="differ for v1, and `mayo_3` is empty"):
        read_readers(write_scores("r.csv", [1, 1], mayo_2=[2, 2], mayo_3=[2, ""]))
    with pytest.raises(InputError, match="differ for v0, and `mayo_3` is empty"):
        read_readers(write_scores("r.csv", [1, 1], mayo_2=[2, 1], mayo_3=""))


@pytest.mark.parametrize(
    ("first", "heading", "cells"),
    [
        (1, "Adjudicated", [2, ""]),
        ("NE", "adjudicated", [2, ""]),
        (1, "Dr C", [2, ""]),
        (1, "x", [2, 1]),
    ],
)
def test_a_third_reader_is_never_overlooked(first, heading, cells):
    table = write_scores("r.csv", [first, 1], mayo_2=[2, 1], rescue=[0, 0], **{heading: cells})
    with pytest.raises(InputError, match=f"`{heading}` seems to hold scores"):
        read_readers(table)
    found = evaluate(table, scores=write_scores("s.csv", [2, 1]), columns={"mayo_3": heading})
    assert found.agreement.exact.value == 1
    assert [entry.names for entry in found.left_out] == [("rescue",)]


def test_a_settled_score_beside_numbered_reads_is_no_reader():
    reads = read_reads(write_scores("r.csv", [2, 1], mayo_1=[1, 1], mayo_2=[2, 1]))[1]
    assert scores_of(reads.settled) == [2, 1]
    assert reads.by_reader.to_dict("list") == {"mayo_1": [1, 1], "mayo_2": [2, 1]}


@pytest.mark.parametrize(
    "readers", [["1", "2", "3"], ["R1", "R2", "R3"], ["a", "b", "Adjudicator"]]
)
def test_one_row_to_a_read_gives_what_columns_give(readers):
    wide = pd.DataFrame(
        {"mayo": [0, 1, 3, "NE"], "mayo_2": [0, 2, 1, 2], "mayo_3": [None, 2, 0, 2]}
    )
    wide.index = pd.Index(list("wxyz"), name="video_id")
    long = wide.set_axis(readers, axis=1).melt(None, None, "reader", "mayo", ignore_index=False)
    found = read_reads(long.dropna().sample(frac=1, random_state=0))[1]
    pd.testing.assert_frame_equal(found.settled.sort_index(), read_reads(wide)[1].settled)
    assert list(found.by_reader) == readers[:2]


def test_a_reader_3_who_reads_in_pairs_is_no_adjudicator():
    rows = [("v", 1, 0), ("v", 3, 2), ("w", 2, 1), ("w", 3, 1)]
    reads = read_reads(pd.DataFrame(rows, columns=["video_id", "reader", "mayo"]))[1]
    assert (scores_of(reads.settled), list(reads.by_reader)) == ([0, 1], ["1", "2", "3"])
    assert "decided all 1" in reads.notes[0]


def test_three_unranked_reads_need_a_rule_only_where_all_differ():
    rows = [("v", "a", 1), ("v", "b", 1), ("v", "c", 2), ("w", "c", 0), ("w", "d", 0)]
    table = pd.DataFrame(rows, columns=["video_id", "reader", "mayo"])
    assert read_reads(table)[1].settled.loc["v", ["mayo", "adjudicated"]].tolist() == [1, True]
    table.loc[0, "mayo"] = 3
    with pytest.raises(InputError, match="none is marked as the one that decides"):
        read_reads(table)
    assert scores_of(read_reads(table, reading=Reading.MEDIAN)[1].settled) == [2, 0]


def test_items_of_another_scale_have_their_own_ranges():
    Path("r.csv").write_text("video_id,vascular,bleeding\na,2,Bleeding 3\nb,NE,0\n")
    table = read_readers("r.csv", {"vascular": 2, "bleeding": 3})
    assert (scores_of(table, "vascular"), scores_of(table, "bleeding")) == ([2, None], [3, 0])
    with pytest.raises(InputError, match="from 0 to 2"):
        read_readers("r.csv", {"bleeding": 2})


def test_eval_holds_scores_against_the_settled_reads_of_a_workbook():
    reads = [["Video ID", "Mayo", "Mayo 2", "Mayo 3"], ["v0", 0, 0], ["v1", "Mayo 1", 2, 2]]
    reads += [["v2", 3, "NE", 3], ["v3", "NE", "NE"]]
    book = write_workbook("r.xlsx", {"Visits": [["video_id", "visit"]], "Reads": reads})
    found = ucmayo_json("eval", "--readers", book, "--scores", write_scores("s.csv", [0, 2, 3, 1]))
    assert (found["count"], found["exact"]) == (3, 1)
    assert (found["between_readers"]["count"], found["between_readers"]["exact"]) == (2, 0.5)
    assert [entry["names"] for entry in found["left_out"]] == [["Visits"], ["v3"]]


def test_no_video_drops_out_of_the_agreement_for_a_mistyped_id():
    scores = write_scores("s.csv", [0, 3], video_id=["007", "120"])
    with pytest.raises(InputError, match="Write `007`"):
        evaluate(write_scores("r.csv", [2, 3], video_id=[7, 120]), scores=scores)


def test_a_table_of_training_videos_may_have_a_title_and_other_sheets():
    Path("a.mp4").touch()
    Path("r.csv").write_text("sep=;\nReads\nVideo ID;Patient ID;MAYO;SPLIT\na;p;2;test\n")
    reads = [["Reads"], ["video_id", "patient_id", "mayo", "Split"], ["a", "p", 2, "test"]]
    for table in ("r.csv", write_workbook("r.xlsx", {"Read me": [["Notes"]], "Reads": reads})):
        videos = read_scored_videos(Path(table), None, Scale())
        assert videos[["mayo", "split"]].to_numpy().tolist() == [[2, "test"]]

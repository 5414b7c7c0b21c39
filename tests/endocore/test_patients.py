import pandas as pd
import pytest

from endocore.errors import InputError
from endocore.patients import (
    check_patient_column,
    check_split_column,
    is_placeholder,
    look_alike_ids,
    patient_key,
    patients_across_splits,
    split_name,
)
from endocore.patients.seen import patient_keys


@pytest.mark.parametrize(
    "ids", [("P1", "p1", "P1 ", "\uff301"), ("0042", "42", "42.0"), ("0", "00")]
)
def test_ids_that_differ_only_in_how_they_were_typed_are_one_patient(ids):
    assert len(set(map(patient_key, ids))) == len(patient_keys(ids)) == 1
    [message] = look_alike_ids("labels.csv", ids)
    assert all(f"`{one}`" in message for one in ids)


def test_a_lengthened_hyphen_does_not_make_a_second_patient():
    assert len(list(look_alike_ids("labels.csv", ["S-1", "S\u20131"]))) == 1


def test_different_numbers_stay_different():
    ids = ["42", "420", "4.2", "1.1", "1.10", "1-11", "11-1", "9" * 20, "9" * 19 + "8", "", "42"]
    assert list(look_alike_ids("labels.csv", ids)) == []


@pytest.mark.parametrize("word", ["NA", "n/a", "N.A.", "<NA>", "-", "?", ".", "Unknown", "None"])
def test_a_placeholder_is_known_but_stops_no_stored_dataset(word):
    assert is_placeholder(word)
    assert not any(map(is_placeholder, ["NA1", "Nana", "0"]))
    assert list(look_alike_ids("labels.csv", [word, "p1", word])) == []


def test_split_names():
    written = ["Training", "val_set", "Validation ", "valid", "TEST sets", "Valencia", "test2", ""]
    expected = ["train", "val", "val", "val", "test", "valencia", "test2", ""]
    assert list(map(split_name, written)) == expected


@pytest.mark.parametrize("cells", [["Train", "test"], ["test", ""], ["train", "val", "external"]])
def test_split_names_under_another_heading_are_refused(cells):
    with pytest.raises(InputError, match="Rename `role` to `split`"):
        check_split_column(pd.DataFrame({"role": cells}), "labels.csv")
    check_split_column(pd.DataFrame({"role": cells, "split": "train"}), "labels.csv")
    check_split_column(pd.DataFrame({"video_id": cells, "state": "valid"}), "labels.csv")


def test_patients_under_another_heading_are_refused():
    with pytest.raises(InputError, match="Rename `Subject ID` to `patient_id`"):
        check_patient_column(pd.DataFrame({"Subject ID": ["a"]}), "labels.csv")


@pytest.mark.parametrize("heading", ["MRN", "USUBJID", "Patienten-Nr.", "record_id"])
def test_a_record_number_that_repeats_is_not_passed_over(heading, caplog):
    table = pd.DataFrame({heading: ["1", "1", "NA", "NA"], "split": ["train", "test"] * 2})
    with pytest.raises(InputError, match="--column patient_id="):
        check_patient_column(table, "labels.csv")
    check_patient_column(table[1:], "labels.csv")
    assert not caplog.text
    check_patient_column(table.assign(split="test"), "labels.csv")
    assert "would count as different patients" in caplog.text


def test_a_patient_is_followed_across_sources():
    rows = [("a", "0042", "train"), ("b", "42", "val"), ("a", "7", "train"), ("b", "7", "")]
    rows += [("a", "", "train"), ("b", "", "val")]
    records = pd.DataFrame(rows, columns=["source", "patient_id", "split"])
    [message] = patients_across_splits(records)
    assert "split: `0042` (train of a) and `42` (val of b). Keep" in message
    assert list(patients_across_splits(records[2:])) == []
    assert list(patients_across_splits(records[:0])) == []

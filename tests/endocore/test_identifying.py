import pandas as pd
import pytest

from endocore.patients.identifying import withheld_columns


def is_withheld(name, values, patients=None):
    table = pd.DataFrame({name: values})
    return withheld_columns(table, patients or range(len(values))) == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PatientName", ["x", "x"]),
        ("Prénom", ["x", "x"]),
        ("Geburtsjahr", [1950, 1950]),
        ("姓名", ["x", "x"]),
        ("hospital_number", ["17", "23"]),
        ("hospital_id", ["K123", "K124"]),
        ("endoscopist", ["tester", "tester"]),
        ("a", ["Test Person", "Test Person"]),
        ("a", ["testone", "testtwo", "testtwo", "testthree"]),
        ("a", ["试验甲", "试验甲"]),
        ("a", ["01.02.1900", "01.02.1900"]),
        ("a", ["1 Feb 1900", ""]),
        ("a", pd.to_datetime(["1900-01-01", "1900-01-01"])),
        ("a", [19000101, 19000101]),
        ("a", [1234.0, 1235.0, None]),
        ("a", ["0042", "0043"]),
        ("source", [f"Test {letter}" for letter in "ABCDEF"]),
        ("group", ["AB-1234567", "AB-1234568"]),
        ("a", ["one@example.org", "one@example.org"]),
    ],
)
def test_a_column_is_known_by_its_name_or_its_values(name, values):
    assert is_withheld(name, values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("site", ["St Test", "North Clinic"]),
        ("histology", ["Tubular Adenoma", "SSL"]),
        ("hospital_name", ["St Test", "North Clinic"]),
        ("patient_sex", ["female", "male"]),
        ("endoscope_brand", ["Olympus", "Fujifilm"]),
        ("endoscopist", ["A", "B"]),
        ("endoscopist_experience", ["junior", "junior", "senior", "senior"]),
        ("Alter", ["61", "74"]),
        ("Gewicht", ["61,5", "74.12345", "unknown"]),
        ("withdrawal_ms", [412000, 380000]),
        ("Vorbereitung", ["gut", "gut", "schlecht", "schlecht"]),
        ("year", [2021, 2021, 2022, 2022]),
        ("smoker", ["Yes", "No"]),
        ("empty", [None, ""]),
    ],
)
def test_measurements_and_categories_are_shown(name, values):
    assert not is_withheld(name, values)


@pytest.mark.parametrize("patients", [["p", "p", "q", "q"], [None] * 4])
def test_a_name_that_repeats_over_one_patients_videos_is_no_category(patients):
    assert is_withheld("a", ["Testone", "Testone", "Testtwo", "Testtwo"], patients)

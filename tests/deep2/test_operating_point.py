import pytest

from deep2.operating_point import OperatingPoint, point_to_apply
from endocore.config import parse_settings
from endocore.errors import InputError


def test_another_filter_keeps_the_thresholds_cautions():
    point = OperatingPoint(threshold=0.5, chosen_on="val", polyp_free_minutes=1)
    changed = point.with_filter(2, 3)
    assert (changed.k, changed.n, changed.chosen_on) == (2, 3, "val, with a given filter")
    assert changed.cautions() == point.cautions() != []


@pytest.mark.parametrize("threshold", [-1, 50])
def test_a_stored_threshold_must_be_a_score(threshold):
    with pytest.raises(InputError, match="threshold"):
        parse_settings(OperatingPoint, {"threshold": threshold}, "model.json")


CHOSEN = OperatingPoint(threshold=0.5, k=3, n=5, filter_fps=25, fps=25, chosen_on="val")


@pytest.mark.parametrize(
    ("stored", "given", "at_50"),
    [
        (CHOSEN, (None, None, None), (0.5, 5, 9, "val")),
        (CHOSEN, (0.5, None, None), (0.5, 5, 9, "val")),
        (CHOSEN, (0, None, None), (0, 5, 9, "given")),
        (CHOSEN, (None, 3, 5), (0.5, 3, 5, "val")),
        (CHOSEN, (None, 2, None), (0.5, 2, 5, "val, with a given filter")),
        (CHOSEN, (0.7, None, 9), (0.7, 3, 9, "given")),
        (None, (0.7, None, None), (0.7, 1, 1, "given")),
        (None, (0.7, 2, None), (0.7, 2, 2, "given")),
        (None, (0.7, None, 3), (0.7, 1, 3, "given")),
    ],
)
def test_given_values_replace_stored_ones_and_mean_frames(stored, given, at_50):
    point = point_to_apply(stored, *given)
    assert (point.threshold, *point.filter_at(50), point.chosen_on) == at_50


def test_only_a_point_that_says_so_means_durations():
    released = OperatingPoint(threshold=0.5, k=3, n=5, fps=25)
    assert (
        released.filter_at(50) == (3, 5)
        and "25 frames a second, and this video has 50" in released.cautions(50)[0]
    )
    assert [CHOSEN.filter_at(fps) for fps in (None, 12.5, 24, 60)] == [
        (3, 5),
        (2, 3),
        (3, 5),
        (6, 11),
    ]
    assert CHOSEN.cautions(50) == [] and point_to_apply(None, None, 2, 3) is None

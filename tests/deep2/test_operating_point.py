import pytest

from deep2.operating_point import OperatingPoint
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

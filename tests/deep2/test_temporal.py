from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.studies import boxes_at, predictions_of

from deep2.temporal import KofN, alert_levels, alerting_boxes, check_filter, stretched
from endocore.errors import InputError

filters = st.tuples(st.integers(1, 9), st.integers(1, 9)).map(sorted)
levels = st.lists(st.integers(0, 4), max_size=25)


def streamed(frame_levels, threshold, k, n):
    window = KofN(k, n)
    return [frame for frame, level in enumerate(frame_levels) if window.push(level >= threshold)]


def test_a_frame_must_itself_be_raised_and_the_start_is_not():
    assert streamed([1, 1, 0, 1, 0, 0, 1, 0, 1], 1, 2, 3) == [1, 3, 8]


@given(st.lists(levels, max_size=3), filters)
def test_table_form_equals_streaming_each_video(videos, window):
    rows = [
        row
        for video, frame_levels in enumerate(videos)
        for frame, level in enumerate(frame_levels)
        for row in boxes_at(f"v{video}", [frame, frame], level / 4)
    ]
    kept = alerting_boxes(predictions_of(rows[::-1]).boxes, 0.5, *window)
    expected = [(f"v{v}", f) for v, one in enumerate(videos) for f in streamed(one, 2, *window)]
    assert sorted(zip(kept["video_id"], kept["frame"], strict=True)) == sorted(expected * 2)


@given(levels, filters)
def test_alert_levels_equal_streaming_at_every_threshold(frame_levels, window):
    k, n = window
    frames = np.flatnonzero(frame_levels)
    with mock.patch("deep2.temporal.FRAMES_AT_ONCE", 5):
        highest = alert_levels(frames, np.array(frame_levels, int)[frames], n, [k])[0]
    for threshold in range(1, 5):
        assert frames[highest >= threshold].tolist() == streamed(frame_levels, threshold, k, n)


@pytest.mark.parametrize("window", [(0, 3), (4, 3), (1, 301)])
def test_impossible_filters_are_refused(window):
    with pytest.raises(InputError, match="1 ≤ k ≤ n"):
        check_filter(*window)


@given(levels, filters, st.integers(2, 4))
def test_a_stretched_filter_alerts_alike_on_repeated_frames(frame_levels, window, times):
    faster = streamed(np.repeat(frame_levels, times), 2, *(stretched(f, 1, times) for f in window))
    assert faster == [
        f * times + i for f in streamed(frame_levels, 2, *window) for i in range(times)
    ]

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endocore.errors import InputError
from ucmayo.rule import ScoreRule, Share, Stretches, explain_cell, parse_thresholds

percents = st.tuples(*[st.integers(1, 100)] * 3)
shares = st.sampled_from(Share)


def rule_of(percent, share):
    return ScoreRule(thresholds=[value / 100 for value in percent], share=share)


def test_the_papers_example_is_mayo_3():
    assert ScoreRule().score([40, 23, 25, 12]) == 3


@given(shares, st.sampled_from(["paper", "given", "calibration"]))
def test_a_stored_rule_is_explained_as_the_rule_itself(share, origin):
    rule = ScoreRule(thresholds=(0.07, 1 / 3, 1), share=share, origin=origin)
    assert explain_cell(rule.describe()) == rule.explain()


def test_a_rule_of_the_users_own_keeps_its_words():
    assert explain_cell("Worst 5% of the frames.") == "Worst 5% of the frames."


def test_only_the_cumulative_share_is_monotone():
    videos = [[90, 0, 10, 0], [90, 0, 5, 5]]
    assert ScoreRule(share="own").score(videos).tolist() == [2, 0]
    assert ScoreRule().score(videos).tolist() == [2, 2]
    assert ScoreRule(thresholds=(0.07, 0.06, 0.06)).score(videos).tolist() == [2, 2]


@pytest.mark.parametrize("total", [100, 300, 700, 36_000])
def test_a_share_exactly_at_any_threshold_counts(total):
    for percent in range(1, 101):
        at, rule = percent * total // 100, rule_of([percent] * 3, Share.OWN)
        assert rule.score([[total - at, at, 0, 0], [total - at + 1, at - 1, 0, 0]]).tolist() == [
            1,
            0,
        ]


@given(st.tuples(*[st.integers(0, 50)] * 4).filter(any), percents, shares)
def test_the_score_equals_exact_fractions(counts, percent, share):
    def reaches(grade):
        frames = counts[grade] if share == "own" else sum(counts[grade:])
        return Fraction(frames, sum(counts)) >= Fraction(percent[grade - 1], 100)

    assert rule_of(percent, share).score(counts) == max(filter(reaches, (1, 2, 3)), default=0)


@given(st.tuples(*[st.integers(0, 4)] * 4).filter(any), percents, shares)
def test_frames_to_change_equal_brute_force(counts, percent, share):
    rule, total = rule_of(percent, share), sum(counts)
    heads = np.array(list(itertools.product(range(total + 1), repeat=3)))
    others = np.column_stack([heads, total - heads.sum(axis=1)])
    others = others[others[:, 3] >= 0]
    regraded, change = (
        abs(others - counts).sum(axis=1) // 2,
        rule.score(others) - rule.score(counts),
    )
    expected = tuple(min(regraded[way], default=None) for way in (change < 0, change > 0))
    assert rule.frames_to_change(Stretches(np.repeat(range(4), counts), total)) == expected


grade_lists = st.lists(st.integers(0, 3), min_size=3, max_size=5)


@given(grade_lists, st.integers(1, 3), percents)
def test_the_worst_stretch_and_its_margin_equal_brute_force(grades, length, percent):
    rule = rule_of(percent, Share.SUSTAINED)
    others = np.array(list(itertools.product(range(4), repeat=len(grades))))
    runs = np.lib.stride_tricks.sliding_window_view(others, length, axis=1)
    scores = rule.score((runs[..., None] == np.arange(4)).sum(axis=2)).max(axis=1)
    regraded, stretches = (others != grades).sum(axis=1), Stretches(np.array(grades), length)
    (score,) = scores[regraded == 0]
    assert rule.score(stretches.counts).max() == score
    expected = tuple(min(regraded[way], default=None) for way in (scores < score, scores > score))
    assert rule.frames_to_change(stretches) == expected


def test_more_healthy_footage_never_lowers_a_score():
    rng, rule = np.random.default_rng(0), ScoreRule()

    def score(grades):
        return rule.score(Stretches.of(rule.share, grades, 1).counts).max()

    for _ in range(200):
        grades = rng.choice(4, rng.integers(120, 400), p=rng.dirichlet([20, 1, 1, 1]))
        assert score(np.pad(grades, rng.integers(0, 900, 2))) >= score(grades)


def test_thresholds_as_people_type_them():
    assert (
        parse_thresholds("7%, 6%,5.7%")
        == parse_thresholds(".07,0.06, 0.057")
        == (0.07, 0.06, 0.057)
    )


@pytest.mark.parametrize(
    "text", ["7,6,6", "0.07,0.06", "0,07,0,06,0,06", "a,b,c", "nan,.1,.1", "0,.1,.1"]
)
def test_unusable_thresholds_are_refused(text):
    with pytest.raises(InputError, match="three shares"):
        parse_thresholds(text)

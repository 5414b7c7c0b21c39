"""The figures of the evaluation and comparison reports."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from deep2.metrics.curve import frontier
from deep2.metrics.summary import Results
from endocore.errors import InputError
from endocore.report import COLOURS, GREY, drawing, figure_uri, save_figure
from endocore.stats import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Curves often coincide, and dashes let the lower ones show.
_DASHES = ("-", "--", ":", "-.")
_MEASURES = {"detected": "sensitivity", "localised": "localised_sensitivity"}
_FOUND_BOXES = ("tpr_loc", "tpr_loc_low", "tpr_loc_high")
_DOT: dict[str, Any] = {
    "marker": "o",
    "markeredgecolor": "white",
    "markersize": 8,
    "clip_on": False,
}


def _share_axis(axes: Axes, title: str) -> None:
    axes.set(title=title, ylim=(0, 1.04))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="y")
    axes.set_axisbelow(True)


def _style_of(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": _DASHES[place % len(_DASHES)]}


def _footnote(figure: Figure, evaluations: Mapping[str, Results], *sentences: str) -> None:
    """Writes under the figure what it must say when it stands alone in a paper."""
    if any(one.chosen_on_scored_data for one in evaluations.values()):
        sentences += ("Thresholds that were chosen on these same videos give optimistic results.",)
    if any(one.trained_on_scored_data for one in evaluations.values()):
        sentences += (
            "A model was trained on some of these videos, so its results are optimistic.",
        )
    if sentences:
        text = fill(" ".join(sentences), int(figure.get_figwidth() * 16))
        figure.supxlabel(text, x=0.01, ha="left", fontsize=8)


def _measured_line(results: Results, count: str) -> tuple[list[float], list[float]]:
    """The best share of polyps by false alarms per video, up to the most that were measured."""
    curve, budget = results.curve, results.budget
    front = frontier(curve, budget, count)
    alarms, shares = [0, *front["false_alarms_per_video"]], [0, *front[_MEASURES[count]]]
    within = curve["false_alarms_per_video"][curve["false_frame_rate"] <= budget.false_frame_rate]
    return [*alarms, max(within, default=0)], [*shares, shares[-1]]


def _curves(evaluations: Mapping[str, Results]) -> Figure:
    """Sensitivity against false alarms, a line per detector, with each operating point."""
    first = next(iter(evaluations.values()))
    budget, minutes = first.budget, first.scored.minutes / first.scored.videos
    lines = {c: [_measured_line(one, c) for one in evaluations.values()] for c in _MEASURES}
    at_points = [one.metrics.alarms.false_alarms_per_video.value for one in evaluations.values()]
    longest = min(max(alarms[-1] for alarms, _ in lines["detected"]), 2 * budget.alarms_per_video)
    reach = 1.1 * max(longest, *(alarms or 0 for alarms in at_points), 0.5)
    with drawing(10, 4, columns=2) as (figure, panels):
        for axes, (count, share) in zip(panels, _MEASURES.items(), strict=True):
            drawn = []
            for place, one in enumerate(evaluations.values()):
                (alarms, shares), style = lines[count][place], _style_of(place)
                drawn += axes.step(alarms, shares, where="post", **style)
                axes.plot(alarms[-1], shares[-1], marker="|", markersize=14, **style)
                if at_points[place] is not None:
                    found = getattr(one.metrics.found, share).value
                    axes.plot(at_points[place], found, **style, **_DOT)
            axes.axvline(budget.alarms_per_video, color=GREY, linestyle="--", linewidth=1)
            axes.set(xlim=(-0.02 * reach, reach), xlabel="False alarms per video (per minute)")
            axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}\n({x / minutes:.3g})")
            _share_axis(axes, share.replace("_", " ").capitalize())
        if len(evaluations) > 1:
            panels[1].legend(drawn, list(evaluations), loc="lower right")
        _footnote(
            figure,
            evaluations,
            "Lines show only the thresholds and filters with at most "
            f"{budget.false_frame_rate * 100:g}% false frames, and a bar marks the last of those. "
            "A dot marks the threshold and filter that were used.",
            *["The grey line is the limit on false alarms."] * (budget.alarms_per_video < reach),
        )
    return figure


def _bars(
    evaluations: Mapping[str, Results],
    title: str,
    groups: Mapping[str, int],
    series: Mapping[str, Sequence[Estimate]],
) -> Figure:
    """A bar with its interval for each of two `series`, in `groups` of so many polyps."""
    with drawing(8, 3) as (figure, axes):
        for place, (label, estimates) in enumerate(series.items()):
            value, low, high = np.array([astuple(one) for one in estimates], float).T
            where = np.arange(len(groups)) + 0.38 * (place - 0.5)
            axes.bar(where, value, 0.36, label=label)
            axes.vlines(where, low, high, color="#1c2733", linewidth=1)
        axes.set_xticks(range(len(groups)), [f"{name}\nn = {n:,}" for name, n in groups.items()])
        axes.set_xlim(-0.6, len(groups) - 0.4)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
        _share_axis(axes, title)
        _footnote(figure, evaluations)
    return figure


def _time_in_view(evaluations: Mapping[str, Results]) -> Figure:
    (results,) = evaluations.values()
    *rows, _all = results.metrics.time_in_view
    series = {
        "Detected": [row.found.sensitivity for row in rows],
        "Localised": [row.found.localised_sensitivity for row in rows],
    }
    groups = {row.time_in_view: row.found.polyps for row in rows}
    return _bars(evaluations, "Sensitivity by time in view", groups, series)


def _endoscopist(evaluations: Mapping[str, Results]) -> Figure:
    (results,) = evaluations.values()
    *rows, _all = results.metrics.endoscopist
    series = {
        "Detector": [row.detector for row in rows],
        "Endoscopist": [row.endoscopist for row in rows],
    }
    groups = {row.time_in_view: row.polyps for row in rows}
    return _bars(evaluations, "Sensitivity on the same polyps", groups, series)


def _precision_recall(evaluations: Mapping[str, Results]) -> Figure:
    with drawing(6, 3.7) as (figure, axes):
        lines = []
        for place, one in enumerate(evaluations.values()):
            style, curve = _style_of(place), one.precision_recall.dropna(subset="threshold")
            recall, band = curve["recall"], (curve["precision_low"], curve["precision_high"])
            axes.fill_between(recall, *band, step="pre", color=style["color"], alpha=0.15, lw=0)
            lines += axes.step(recall, curve["precision"], **style)
            if (boxes := one.metrics.boxes).precision.value is not None:
                axes.plot(boxes.recall.value, boxes.precision.value, **style, **_DOT)
        axes.set(xlim=(0, 1.01), xlabel="Recall")
        axes.xaxis.set_major_formatter("{x:.0%}")
        _share_axis(axes, "Precision at IoU 0.5")
        if len(evaluations) > 1:
            axes.legend(lines, list(evaluations), loc="lower left")
        _footnote(figure, evaluations, "Lines end at the highest recall that was reached.")
    return figure


def _froc(evaluations: Mapping[str, Results]) -> Figure:
    """FROC and AFROC at the protocol's thresholds, with the interval of the share found."""
    titles = {
        "fp_per_image": ("FROC: true boxes found", "False boxes per frame"),
        "fpf": ("AFROC: true boxes found", "Polyp-free frames with a box"),
    }
    with drawing(10, 4, columns=2) as (figure, panels):
        for axes, (cost, (title, label)) in zip(panels, titles.items(), strict=True):
            lines = []
            for place, one in enumerate(evaluations.values()):
                points, style = one.froc, _style_of(place)
                costs, *shares = (points[c].astype(float) for c in (cost, *_FOUND_BOXES))
                axes.fill_between(costs, *shares[1:], color=style["color"], alpha=0.15, lw=0)
                lines += axes.plot(costs, shares[0], marker=".", **style)
            axes.set(xlabel=label, xlim=(0, None))
            _share_axis(axes, title)
        panels[1].xaxis.set_major_formatter(lambda x, _: f"{x * 100:g}%")
        if len(evaluations) > 1:
            panels[1].legend(lines, list(evaluations), loc="lower right")
        _footnote(figure, {}, "Dots are thresholds from 0.001 to 1, and bands 95% intervals.")
    return figure


_DRAWINGS = {
    "curve": _curves,
    "precision_recall": _precision_recall,
    "time_in_view": _time_in_view,
    "endoscopist": _endoscopist,
    "froc": _froc,
}
NAMES = tuple(_DRAWINGS)


def _supported(evaluations: Mapping[str, Results], among: Collection[str]) -> list[str]:
    first = next(iter(evaluations.values()))
    has_data = {
        "curve": first.metrics.found.polyps and first.scored.polyp_free_frames,
        "precision_recall": len(first.precision_recall),
        "time_in_view": first.metrics.found.polyps and first.point,
        "endoscopist": first.metrics.endoscopist,
        "froc": first.metrics.true_colon and len(first.precision_recall),
    }
    return [name for name in among if has_data[name]]


def draw(name: str, evaluations: Mapping[str, Results], among: Collection[str] = NAMES) -> Figure:
    if name not in (supported := _supported(evaluations, among)):
        raise InputError(
            f"These results have no figure `{name}`. They have: {', '.join(supported) or 'none'}."
        )
    figure = _DRAWINGS[name](evaluations)
    if any(one.synthetic for one in evaluations.values()):
        figure.suptitle("Synthetic data", x=0.995, ha="right", fontsize=8, color="#5b3a9b")
    return figure


def publish(
    evaluations: Mapping[str, Results], folder: Path, stems: Mapping[str, str]
) -> dict[str, str]:
    """Save those of the named figures that there is data for, and return them for a page."""
    uris = {}
    for name in _supported(evaluations, stems):
        save_figure(draw(name, evaluations), folder / stems[name])
        uris[name] = figure_uri(folder / f"{stems[name]}.svg")
    return uris

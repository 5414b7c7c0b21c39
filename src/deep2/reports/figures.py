"""The figures of the evaluation and comparison reports."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deep2.metrics.curve import frontier
from deep2.metrics.summary import Results
from endocore.errors import InputError
from endocore.report import COLOURS, GREY, drawing, figure_uri, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Curves often coincide, and dashes let the lower ones show.
_DASHES = ("-", "--", ":", "-.")
_MEASURES = {"detected": "sensitivity", "localised": "localised_sensitivity"}


def _share_axis(axes: Axes, title: str) -> None:
    axes.set(title=title, ylim=(0, 1.04))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.grid(axis="y")
    axes.set_axisbelow(True)


def _curves(evaluations: Mapping[str, Results]) -> Figure:
    """Sensitivity against false alarms, a line per detector, with each operating point."""
    first = next(iter(evaluations.values()))
    budget, summary = first.budget, first.summary
    at_points = [one.summary["false_alarms_per_video"] or 0 for one in evaluations.values()]
    reach = max(2 * budget.alarms_per_video, 1.1 * max(at_points), 0.1)
    minutes = summary["minutes"] / summary["videos"]
    with drawing(10, 3.7, columns=2) as (figure, panels):
        for axes, (count, share) in zip(panels, _MEASURES.items(), strict=True):
            lines = []
            for place, one in enumerate(evaluations.values()):
                colour, front = COLOURS[place % len(COLOURS)], frontier(one.curve, budget, count)
                alarms = [0, *front["false_alarms_per_video"]]
                shares = [0, *front[share]]
                ends = [*alarms, max(reach, alarms[-1])], [*shares, shares[-1]]
                lines += axes.step(*ends, where="post", color=colour, linestyle=_DASHES[place % 4])
                if one.point:
                    point = one.summary["false_alarms_per_video"], one.summary[share]
                    axes.plot(*point, "o", color=colour, markeredgecolor="white", markersize=8)
            axes.axvline(budget.alarms_per_video, color=GREY, linestyle="--", linewidth=1)
            axes.set(xlim=(-0.02 * reach, reach), xlabel="False alarms per video (per minute)")
            axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}\n({x / minutes:.3g})")
            _share_axis(axes, share.replace("_", " ").capitalize())
        if len(evaluations) > 1:
            panels[1].legend(lines, list(evaluations), loc="lower right")
    return figure


def _bars(axes: Axes, rows: list[dict[str, Any]], series: Mapping[str, str], title: str) -> None:
    """A bar with its interval for each series in each duration bin."""
    rows = [row for row in rows if row["time_in_view"] != "all"]
    for place, (name, label) in enumerate(series.items()):
        value, low, high = np.array(
            [[row[name + end] for row in rows] for end in ("", "_low", "_high")], float
        )
        where = np.arange(len(rows)) + 0.38 * (place - 0.5)
        axes.bar(where, value, 0.36, label=label)
        axes.vlines(where, low, high, color="#1c2733", linewidth=1)
    names = [f"{row['time_in_view']}\nn = {row['polyps']:,}" for row in rows]
    axes.set_xticks(range(len(rows)), names)
    axes.set_xlim(-0.6, len(rows) - 0.4)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    _share_axis(axes, title)


def _time_in_view(evaluations: Mapping[str, Results]) -> Figure:
    (one,) = evaluations.values()
    with drawing(8, 3) as (figure, axes):
        series = {"sensitivity": "Detected", "localised_sensitivity": "Localised"}
        _bars(axes, one.summary["time_in_view"], series, "Sensitivity by time in view")
    return figure


def _endoscopist(evaluations: Mapping[str, Results]) -> Figure:
    (one,) = evaluations.values()
    with drawing(8, 3) as (figure, axes):
        series = {"detector": "Detector", "endoscopist": "Endoscopist"}
        _bars(axes, one.summary["endoscopist"], series, "Sensitivity on the same polyps")
    return figure


def _precision_recall(evaluations: Mapping[str, Results]) -> Figure:
    with drawing(6, 3.7) as (figure, axes):
        lines = []
        for place, one in enumerate(evaluations.values()):
            colour, curve = COLOURS[place % len(COLOURS)], one.precision_recall
            recall, band = curve["recall"], (curve["precision_low"], curve["precision_high"])
            axes.fill_between(recall, *band, step="pre", color=colour, alpha=0.15, linewidth=0)
            lines += axes.step(recall, curve["precision"], color=colour, ls=_DASHES[place % 4])
            if one.summary["precision"] is not None:
                point = one.summary["recall"], one.summary["precision"]
                axes.plot(*point, "o", color=colour, markeredgecolor="white", markersize=8)
        axes.set(xlim=(0, 1.01), xlabel="Recall")
        axes.xaxis.set_major_formatter("{x:.0%}")
        _share_axis(axes, "Precision at IoU 0.5")
        if len(evaluations) > 1:
            axes.legend(lines, list(evaluations), loc="lower left")
    return figure


_DRAWINGS = {
    "curve": _curves,
    "precision_recall": _precision_recall,
    "time_in_view": _time_in_view,
    "endoscopist": _endoscopist,
}
NAMES = tuple(_DRAWINGS)


def _supported(evaluations: Mapping[str, Results], among: Collection[str]) -> list[str]:
    first = next(iter(evaluations.values()))
    has_data = {
        "curve": first.summary["polyps"] and first.summary["polyp_free_frames"],
        "precision_recall": len(first.precision_recall),
        "time_in_view": first.summary["polyps"] and first.point,
        "endoscopist": first.summary["endoscopist"],
    }
    return [name for name in among if has_data[name]]


def draw(name: str, evaluations: Mapping[str, Results], among: Collection[str] = NAMES) -> Figure:
    if name not in (supported := _supported(evaluations, among)):
        raise InputError(
            f"These results have no figure `{name}`. They have: {', '.join(supported) or 'none'}."
        )
    figure = _DRAWINGS[name](evaluations)
    if any(one.summary["synthetic"] for one in evaluations.values()):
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

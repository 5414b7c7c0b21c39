"""A trial's figures, at the width of a journal's page."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from endocore.report import COLOURS, GREY, drawing
from ucmayo.reports.trial_tables import ANALYSES, MEASURES
from ucmayo.trial.analysis import Analysis
from ucmayo.trial.endpoints import ENDPOINTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 7.2
_INK = "#1c2733"
_MARKERS = "osD^vP"
_MOST_LABELLED_BARS = 6


def _colours(trial: Analysis) -> dict[str, str]:
    return {trial.control: GREY} | dict(zip(trial.visits["arm"].cat.categories[1:], cycle(COLOURS)))


def _whiskers(rows: pd.DataFrame, value: str, low: str = "low", high: str = "high") -> np.ndarray:
    return np.array([rows[value] - rows[low], rows[high] - rows[value]], float).clip(0)


def _finish(figure: "Figure", handles: dict[str, Any], trial: Analysis) -> None:
    # Given by hand, since a legend drops a name that starts with an underscore.
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=min(4, len(handles)))
    if trial.synthetic:
        figure.suptitle("Synthetic", x=0.01, ha="left", fontsize=9, color=GREY)


def rates_figure(trial: Analysis) -> "Figure":
    colours, visits, handles = _colours(trial), trial.rates["visit"].cat.categories, {}
    places, width = np.arange(len(visits)), 0.8 / len(colours)
    is_crowded = len(visits) * len(colours) > _MOST_LABELLED_BARS
    shape = (6.5, len(ENDPOINTS), 1) if is_crowded else (3.1, 1, len(ENDPOINTS))
    with drawing(_WIDTH, *shape, sharey=True) as (figure, panels):
        for axes, (endpoint, meaning) in zip(panels, ENDPOINTS.items(), strict=True):
            rates = trial.rates[trial.rates["endpoint"] == endpoint]
            for number, (arm, colour) in enumerate(colours.items()):
                own = rates[rates["arm"] == arm]
                handles[arm] = axes.bar(
                    places + (number + 0.5) * width - 0.4,
                    100 * own["rate"],
                    0.92 * width,
                    color=colour,
                    yerr=100 * _whiskers(own, "rate"),
                    error_kw={"ecolor": _INK, "elinewidth": 0.8, "capsize": 2, "capthick": 0.8},
                )
                counts = [f"{row.responders}/{row.patients}" for row in own.itertuples()]
                axes.bar_label(handles[arm], counts, padding=2, fontsize=6.5)
            axes.set(title=f"{endpoint.capitalize()}\n{meaning}", ylim=(0, 108))
            axes.set_xticks(places, visits)
        for axes in panels if is_crowded else panels[:1]:
            axes.set_ylabel("Patients (%)")
        _finish(figure, handles, trial)
    return figure


def differences_figure(trial: Analysis) -> "Figure":
    by_analysis = trial.sensitivity.groupby("analysis", sort=False)
    analyses = {"All patients": trial.differences} | {ANALYSES[n]: r for n, r in by_analysis}
    first = trial.differences[trial.differences["endpoint"] == next(iter(ENDPOINTS))]
    labels, handles = [f"{row.arm}, {row.visit}" for row in first.itertuples()], {}
    places = np.arange(len(labels))
    height = 1.5 + 0.22 * len(labels) * len(analyses)
    with drawing(_WIDTH, height, 1, len(ENDPOINTS), sharex=True, sharey=True) as (figure, panels):
        for axes, endpoint in zip(panels, ENDPOINTS, strict=True):
            axes.axvline(0, color=GREY, linewidth=0.8)
            for number, (name, differences) in enumerate(analyses.items()):
                own = differences[differences["endpoint"] == endpoint]
                handles[name] = axes.errorbar(
                    100 * own["difference"],
                    places + 0.7 * (number + 0.5) / len(analyses) - 0.35,
                    xerr=100 * _whiskers(own, "difference"),
                    fmt=_MARKERS[number],
                    color=(_INK, *COLOURS)[number],
                    markerfacecolor="white" if number else _INK,
                    markersize=4.5,
                    elinewidth=1,
                )
            axes.set(title=endpoint.capitalize(), ylim=(len(labels) - 0.5, -0.5))
        panels[0].set_yticks(places, labels)
        panels[1].set_xlabel(f"Difference from {trial.control} (percentage points)")
        _finish(figure, handles, trial)
    return figure


def changes_figure(trial: Analysis) -> "Figure":
    colours, visits, handles = _colours(trial), trial.visits["visit"].cat.categories, {}
    with drawing(4.2, 3.1) as (figure, axes):
        axes.axhline(0, color="#dfe4ea", linewidth=0.8)
        for number, ((arm, colour), marker) in enumerate(zip(colours.items(), cycle(_MARKERS))):
            own = trial.changes[trial.changes["arm"] == arm]
            whiskers = _whiskers(own, "adjusted_change", "adjusted_low", "adjusted_high")
            handles[arm] = axes.errorbar(
                np.arange(len(visits)) + 0.04 * (number - (len(colours) - 1) / 2),
                [0, *own["adjusted_change"]],
                np.pad(whiskers, ((0, 0), (1, 0)), constant_values=np.nan),
                marker=marker,
                color=colour,
                markersize=4.5,
                linewidth=1.2,
                capsize=2,
            )
        axes.set_xticks(range(len(visits)), visits)
        axes.set_ylabel(f"Adjusted change in {MEASURES[trial.measure]}")
        axes.margins(x=0.12)
        _finish(figure, handles, trial)
    return figure

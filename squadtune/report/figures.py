"""The report's charts as PNG files, for a paper or a slide."""

import io
import logging
import math
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from squadtune.report.chart_model import COLOURS, Axis, Chart, Panel, Series
from squadtune.search.sweep_files import FIGURES, SIGNATURE, SweepFiles
from squadtune.storage.files import atomic_write

logger = logging.getLogger(__name__)

_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}
_MARKERS = {"dots": "o", "crosses": "x", "diamonds": "D"}
_PIXELS_AN_INCH = 100
_MOST_NAMES_INSIDE = 4  # A longer legend would cover the lines.


def _set_up(drawn: Any, axis: Axis) -> None:
    drawn.set_label_text(axis.title)
    name = drawn.axis_name
    if axis.log:
        drawn.axes.set(**{f"{name}scale": "log"})
        drawn.set_minor_formatter("")
    if axis.ticks is not None:
        drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
    if axis.limits or axis.from_zero:
        drawn.axes.set(**{f"{name}lim": axis.limits or 0})


def _draw_series(axes: Any, series: Series) -> None:
    x = np.array(series.x, float)
    y = np.array(series.y, float)
    shared = {"color": series.colour, "label": series.name or None}
    if series.shades:
        axes.figure.colorbar(axes.scatter(x, y, c=series.shades, s=60, edgecolors="#444", linewidths=0.4))
    elif series.kind in _MARKERS:
        axes.errorbar(x, y, xerr=series.margins, fmt=_MARKERS[series.kind], markersize=4.5, capsize=3, **shared)
    elif series.kind == "bars":
        axes.plot(x, y, linewidth=12, solid_capstyle="butt", **shared)
    elif series.kind == "steps":
        axes.step(x, y, where="post", linewidth=series.width, **shared)
    else:
        axes.plot(x, y, linewidth=series.width, marker=".", markersize=3, **shared)


def _draw_chart(axes: Any, chart: Chart) -> None:
    shown = [series for series in chart.series if series.x]
    for series in shown:
        _draw_series(axes, series)
    for place in chart.rules:
        axes.axvline(place, color=COLOURS["grey"], linestyle=":", linewidth=1)
    _set_up(axes.xaxis, chart.x)
    _set_up(axes.yaxis, chart.y)
    axes.set_title(chart.title)
    names = [series.name for series in shown if series.name]
    if len(names) > _MOST_NAMES_INSIDE:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    elif names:
        axes.legend()


def _png(panel: Panel) -> bytes:
    columns = min(panel.columns, len(panel.charts))
    rows = math.ceil(len(panel.charts) / columns)
    figure = Figure(figsize=(9, rows * panel.charts[0].height / _PIXELS_AN_INCH), layout="tight")
    for place, chart in enumerate(panel.charts, 1):
        _draw_chart(figure.add_subplot(rows, columns, place), chart)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=140, metadata={"Software": SIGNATURE}, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def save_figures(files: SweepFiles, panels: Mapping[str, Panel]) -> None:
    ours = files.own_figures()
    for name in FIGURES:
        path = files.figures / f"{name}.png"
        if name not in panels:
            if path in ours:
                path.unlink()
        elif path.exists() and path not in ours:
            logger.warning(f"{path} is not a figure that squadtune drew, so it is left as it is.")
        else:
            # The warnings are of letters that the font lacks.
            with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"), atomic_write(path) as draft:
                draft.write_bytes(_png(panels[name]))

"""Line charts as SVG, sized for a phone, in colours that suit a light page and a dark one."""

import io
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

import matplotlib
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FEW = 20  # points, for each to get a marker
_DATES = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]  # by the unit of the ticks
_STYLE = matplotlib.rc_params_from_file(
    Path(__file__).with_suffix(".mplstyle"), use_default_template=False
)
_drawing = threading.Lock()  # Matplotlib is not thread-safe


def _chart(label: str, draw: Callable[[Axes], None]) -> bytes:
    with _drawing, matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5, 2.8))
        axes = figure.add_axes((0.13, 0.18, 0.83, 0.78), xlabel=label)
        axes.xaxis.set_label_coords(0.5, -0.15)  # placing it by measurement takes a second layout
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        draw(axes)
        figure.savefig(out := io.BytesIO(), format="svg", transparent=True, metadata={"Date": None})
    return out.getvalue()


def _percent(axes: Axes, highest: float) -> None:
    axes.set_ylim(0, min(1.03, max(1.15 * highest, 0.01)))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


@lru_cache(32)
def best_over_time(records: tuple[tuple[datetime, float], ...], until: datetime) -> bytes:
    def draw(axes: Axes) -> None:
        times, accuracies = zip(*records, strict=True)
        end = max(until, times[-1] + timedelta(minutes=10))
        steps = dates.date2num([*times, end])
        axes.plot(steps, [*accuracies, accuracies[-1]], drawstyle="steps-post")
        if len(records) < FEW:
            axes.plot(steps[:-1], accuracies, "o", color="C0", clip_on=False)
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        formats = {"formats": _DATES, "zero_formats": [*_DATES[:3], "%d %b", *_DATES[4:]]}
        axes.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(locator, **formats, show_offset=False)
        )
        _percent(axes, accuracies[-1])

    return _chart("Upload time, UTC", draw)


@lru_cache(256)
def loss(curve: tuple[tuple[int, float, float], ...]) -> bytes:
    def draw(axes: Axes) -> None:
        steps, _, losses = zip(*curve, strict=True)
        bounded = [min(max(value, -1e30), 1e30) for value in losses]  # a file reports its own
        axes.plot(steps, bounded, marker="o" if len(steps) < FEW else "")
        axes.set_ylim(min(0, *bounded), max(1.1 * max(bounded), 1e-9))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:.3g}")

    return _chart("Step", draw)


@lru_cache(256)
def ladders(lines: tuple[tuple[str, tuple[tuple[int, float], ...]], ...]) -> bytes:
    def draw(axes: Axes) -> None:
        depths = sorted({depth for _, rungs in lines for depth, _ in rungs})
        for (name, rungs), style in zip(lines, ("o-", "s--"), strict=False):
            places = [depths.index(depth) for depth, _ in rungs]
            axes.plot(places, [a for _, a in rungs], style, label=name, markersize=5, clip_on=False)
        axes.set_xticks(range(len(depths)), list(map(str, depths)))
        axes.legend()
        _percent(axes, max((a for _, rungs in lines for _, a in rungs), default=0))

    return _chart("Depth T", draw)

"""The server's charts, as SVG."""

from datetime import datetime, timedelta
from functools import lru_cache

from matplotlib import dates
from matplotlib.axes import Axes

from kit.pages.drawing import FEW, chart, losses, percent

_DATES = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]  # by the unit of the ticks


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
        percent(axes, accuracies[-1])

    return chart("Upload time, UTC", draw)


@lru_cache(256)
def loss(curve: tuple[tuple[int, float, float], ...]) -> bytes:
    return chart("Step", lambda axes: losses(axes, [("C0", [(s, y) for s, _, y in curve])]))


@lru_cache(256)
def ladders(lines: tuple[tuple[str, tuple[tuple[int, float], ...]], ...]) -> bytes:
    def draw(axes: Axes) -> None:
        depths = sorted({depth for _, rungs in lines for depth, _ in rungs})
        for (name, rungs), style in zip(lines, ("o-", "s--"), strict=False):
            places = [depths.index(depth) for depth, _ in rungs]
            axes.plot(places, [a for _, a in rungs], style, label=name, markersize=5, clip_on=False)
        axes.set_xticks(range(len(depths)), list(map(str, depths)))
        axes.legend()
        percent(axes, max((a for _, rungs in lines for _, a in rungs), default=0))

    return chart("Depth T", draw)

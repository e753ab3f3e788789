"""Prints means over seeds, comparisons and sweeps."""

from rich.console import Console

from kit.cli.breakdowns import show_single_steps
from kit.cli.common import plain, table
from kit.cli.results import interval, show_check, show_notes
from kit.judge.result import Result
from kit.lab.entries import Comparison, Difference, Summary, spans
from kit.lab.records import Run
from kit.lab.sweeps import Standing, Sweep

MAX_STANDINGS = 30


def show_summary(console: Console, summary: Summary, runs: list[Run]) -> None:
    seeds = table("Seed", "Run", "Score", *map(plain, summary.splits))
    for run in runs:
        splits = [f"{s.accuracy:.2%}" for s in run.result.splits.values() if s]
        seeds.add_row(str(run.seed), str(run.id), outcome(run), *splits)
    if summary.accuracy is not None:
        means = [f"{mean:.2%}" for mean in (summary.accuracy, *summary.splits.values())]
        seeds.add_row("Mean", "", *means, style="bold green")
    console.print("", seeds, "")
    if summary.unscored and summary.seeds:
        show_notes(console, [f"The mean leaves out runs {spans(summary.unscored)}: no score."])
    results = (run.result for run in runs if isinstance(run.result, Result))
    show_notes(console, list(dict.fromkeys(note for result in results for note in result.notes)))
    _show_review(console, summary)
    if summary.seed_interval:
        console.print(f"95% interval over seeds: {interval(summary.seed_interval)}")
    if summary.interval:
        over = "seeds and rows" if summary.seed_interval else "rows"
        console.print(f"95% interval over {over}: {interval(summary.interval)}")
    show_single_steps(console, runs)
    ids = spans(summary.runs)
    console.print(f"Recorded as runs {ids}. Their charts: kit report {ids}", style="dim")


def _show_review(console: Console, summary: Summary) -> None:
    if runs := summary.in_review:
        see = f"`kit runs show {runs[0]}` says why"
        show_notes(console, [f"The checks would send runs {spans(runs)} to an organiser; {see}."])


def outcome(run: Run) -> str:
    return f"{run.accuracy:.2%}" if run.status == "scored" else run.error or run.status


def _points(difference: Difference) -> tuple[str, str]:
    low, high = (100 * end for end in difference.interval)
    return f"{100 * difference.difference:+.2f}", f"{low:+.2f} to {high:+.2f}"


def show_comparison(console: Console, comparison: Comparison) -> None:
    console.print(plain("First:  {}\nSecond: {}\n".format(*comparison.names)))
    splits = table("Split", "First", "Second", "Difference", "95% interval")
    for name, each in [*comparison.splits.items(), ("Score (mean)", comparison)]:
        style = "bold" if each is comparison else ""
        cells = f"{each.first:.2%}", f"{each.second:.2%}", *_points(each)
        splits.add_row(plain(name), *cells, style=style)
    seeds = f"{'seeds' if comparison.seeds[1:] else 'seed'} {spans(comparison.seeds)}"
    console.print(splits)
    console.print(
        plain(f"Paired on the rows of {comparison.dataset} and on {seeds}.\n"), style="dim"
    )
    console.print(comparison.conclusion, style="bold green" if comparison.exceeds_noise else "bold")
    show_notes(console, comparison.notes)


def show_sweep(console: Console, name: str, sweep: Sweep) -> None:
    if sweep.check and not sweep.standings:
        show_check(console, name, sweep.check)
        return console.print("The file must pass the checks as it is written, so nothing was run.")
    first = sweep.standings[0]
    goal = [] if sweep.objective == "score" else [sweep.objective]
    several = first.datasets[1:]
    last = [plain(summary.dataset) for summary in first.datasets] if several else ["95% interval"]
    standings = table("Runs", *map(plain, [*first.constants, *goal]), "Score", *last)
    for column in standings.columns:
        column.overflow = "fold"
    for standing in sweep.standings[:MAX_STANDINGS]:
        ids = spans(run for summary in standing.datasets for run in summary.runs)
        value = ["" if standing.value is None else f"{standing.value:.4g}"]
        cells = *map(plain, standing.constants.values()), *value * len(goal), *_scores(standing)
        standings.add_row(ids, *cells, style="bold green" if standing is sweep.winner else "")
    console.print("", standings)
    if more := sweep.standings[MAX_STANDINGS:]:
        console.print(f"and {len(more):,} more, which --json lists")
    for standing in sweep.standings:
        if standing.check and (standing.check.findings or standing.check.error):
            console.print(plain(f"\nThe checks of {standing.datasets[0].name}:"))
            show_check(console, name, standing.check)
    console.print()
    for lead in sweep.leads:
        verdict = {
            True: "more than the noise",
            False: "within the noise",
            None: "more than the row noise; --seeds 3 would also measure the seed noise",
        }[lead.exceeds_noise]
        points, bounds = _points(lead)
        console.print(
            plain(f"Against the runner-up on {lead.dataset}: {points} ({bounds}), {verdict}.")
        )
        show_notes(console, lead.notes)
    for summary in sweep.winner.datasets if sweep.winner else ():
        _show_review(console, summary)
    if sweep.output:
        console.print(plain(f"Wrote the winner to {sweep.output}"), style="bold green")
    else:
        had = "".join(f", had a value for {name}" for name in goal)
        said = f"No setting was scored in every trial{had} and passed the checks."
        console.print(plain(said), style="bold red")
    console.print(f"Every trial: kit runs --sweep {sweep.id}", style="dim")


def _scores(standing: Standing) -> list[str]:
    summaries = standing.datasets
    if standing.stopped_early:
        return ["stopped early"]
    if standing.accuracy is None:
        return [f"{sum(len(summary.unscored) for summary in summaries)} failed"]
    rest = [f"{summary.accuracy:.2%}" for summary in summaries]
    if not summaries[1:] and summaries[0].interval:
        rest = [interval(summaries[0].interval)]
    return [f"{standing.accuracy:.2%}", *rest]

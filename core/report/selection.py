"""Report sections on the choice of covariates."""

from collections.abc import Mapping, Sequence

from ..arrays import Array
from ..errors import listing
from ..model.selection import METHODS, Selection, Step
from .charts import MOST_BARS
from .colours import COLOURS
from .document import Report
from .figures import draw_bars, new_figure


def describe_selection(report: Report, selection: Selection) -> None:
    """What each step of a model's selection kept. Nothing if there was no selection."""
    if selection.steps:
        report.section("Covariate selection")
        report.text("This is the choice made from all samples. Validation chose afresh in every fold.")
        for step in selection.steps:
            describe_step(report, step)


def describe_step(report: Report, step: Step) -> None:
    """One method's scores as bars, best first."""
    method, names = METHODS[step.method], step.ranked[:MOST_BARS]
    report.text(f"{method.title} kept {len(step.kept):,} of {len(step.scores):,} covariates: {listing(step.kept)}.")
    figure, axes = new_figure(height=0.9 + 0.22 * len(names))
    ceiling = 1000 if step.method == "vif" else float("inf")  # twins and constants have an infinite VIF
    scores = {name: min(step.scores[name], ceiling) for name in names}
    draw_bars(axes, scores, method.measure, [COLOURS[0] if name in step.kept else "#bbbbbb" for name in names])
    if step.method == "vif" and max(scores.values()) > 50:
        axes.set_xscale("log")
    shown = f" The best {len(names)} are shown." if len(names) < len(step.scores) else ""
    report.figure(figure, f"{method.title}. Blue covariates were kept, and grey ones dropped.{shown}")


def ranking_report(target: str, steps: Sequence[Step], ranking: Mapping[str, Array]) -> Report:
    """The report of `rankcovariates`. `ranking` holds the columns of its table, best covariate first."""
    report = Report(f"Covariates of {target}", "Each method ranks all the covariates by itself")
    agreed = [name for name in ranking["covariate"] if all(name in step.kept for step in steps)]
    report.verdict(
        f"The best covariates over all methods are {listing(ranking['covariate'][:5])}.",
        f"Every method keeps {listing(agreed)}." if agreed else "No covariate is kept by every method.",
        "This ranking has seen all the samples, so a model given only its best covariates would score too well. "
        "For an honest score give the model all of them and set SELECTION, which chooses inside each fold.",
    )
    report.section("Ranking")
    columns = ["rank", "covariate", "mean_rank", "kept_by", *(step.method for step in steps)]
    rows = list(zip(*(ranking[column] for column in columns), strict=True))[: 4 * MOST_BARS]
    header = ["Rank", "Covariate", "Mean rank", "Kept by", *(METHODS[step.method].title for step in steps)]
    report.table(header, rows, "VIF does not look at the target, so it counts in the mean rank only when alone.")
    for step in steps:
        report.section(METHODS[step.method].title)
        describe_step(report, step)
    return report

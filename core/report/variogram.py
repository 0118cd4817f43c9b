"""The report of the `variogram` algorithm."""

from collections.abc import Mapping, Sequence

from ..spatial.variogram import Lags, Variogram
from ..survey.assembly import Survey
from . import charts
from .document import Report
from .figures import new_figure
from .method import describe_samples, describe_settings

ADVICE = (
    "To krige with this variogram, give the shape, NUGGET, PARTIAL_SILL and RANGE below to a kriging algorithm, "
    "with the same transform. Change any of them there to override the fit."
)


def variogram_report(
    survey: Survey, quantity: str, variogram: Variogram, lags: Sequence[Lags], settings: Mapping[str, str]
) -> Report:
    """`lags` are those in all directions, then those of each direction."""
    report = Report(f"Variogram of {quantity}", f"From the samples in '{survey.table.name}'")
    report.verdict(charts.variogram_sentence(variogram, quantity), ADVICE)
    figure, (overall, by_direction) = new_figure(1, 2, sharey=True)
    charts.draw_variogram(overall, lags[:1], variogram)
    charts.draw_variogram(by_direction, lags[1:], variogram)
    overall.set_title("All directions", fontsize=10)
    by_direction.set_title("By direction", fontsize=10)
    report.figure(figure, charts.VARIOGRAM_CAPTION)
    report.table(*charts.variogram_table(variogram))
    rows = zip(lags[0].distance, lags[0].semivariance, lags[0].pairs, strict=True)
    report.table(["Distance (m)", "Semivariance", "Pairs"], rows, "The empirical variogram in all directions.")
    describe_samples(report, survey)
    describe_settings(report, settings, survey)
    return report

"""The report of `assessmap`."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Array
from ..data import located
from ..validation.assessment import Assessment
from ..validation.metrics import METRICS
from . import charts
from .classes import class_verdict, describe_class_scores
from .document import Report, format_number
from .figures import map_values, new_figure
from .method import describe_samples, describe_settings

CAVEAT = (
    "These scores hold for the whole map only if the points are a random sample of it, and played no part in making it."
)


def assessment_report(assessment: Assessment, settings: Mapping[str, str]) -> Report:
    """The scores of a map of numbers or of classes."""
    survey = assessment.survey
    report = Report(f"Accuracy of {assessment.band.layer}", f"Against '{survey.targets[0]}' in '{survey.table.name}'")
    if scores := assessment.class_scores:
        report.verdict(*class_verdict(scores, "points"), CAVEAT)
        describe_class_scores(report, scores)
    else:
        report.verdict(*_verdict(assessment), CAVEAT)
        _describe_scores(report, assessment)
    describe_samples(report, survey)
    describe_settings(report, settings, survey)
    return report


def _verdict(assessment: Assessment) -> list[str]:
    scores, table = assessment.scores, assessment.columns
    sentences = [
        f"At {len(assessment.observed):,} points the map's typical error (RMSE) is {format_number(scores['rmse'], 3)}."
    ]
    if scores["r2"] > 0:
        sentences.append(f"It explains {100 * scores['r2']:.0f} % of their variation.")
    elif scores["r2"] <= 0:
        sentences.append("That is no better than the mean of the points. Check that both have the same units.")
    bias = list(METRICS).index("me")
    if table["lower"][bias] > 0 or table["upper"][bias] < 0:
        direction = "high" if scores["me"] > 0 else "low"
        sentences.append(
            f"It is too {direction} by {format_number(abs(scores['me']), 3)} on average, which is beyond chance."
        )
    if assessment.limits:
        sentences.append(f"Its intervals hold {100 * scores['picp']:.0f} % of the observations.")
    return sentences


def _describe_scores(report: Report, assessment: Assessment) -> None:
    report.section("Accuracy")
    rows = zip(*assessment.columns.values(), strict=True)
    report.table(
        ["Score", "Value", "From", "To", "Meaning"],
        [(METRICS[key][0], *values, METRICS[key][1]) for key, *values in rows if np.isfinite(values[0])],
        "From and To are a 95 % interval, found by resampling the locations. Each point is compared with its own cell.",
    )
    figure, (left, right) = new_figure(1, 2)
    charts.draw_agreement(left, assessment.observed, assessment.predicted)
    shown = slice(None, None, max(len(assessment.observed) // charts.MOST_POINTS, 1))
    residuals: Array = assessment.observed - assessment.predicted
    map_values(right, located(assessment.survey.samples.sites.xy)[shown], residuals[shown], "diverging")
    report.figure(figure, "Observed against mapped values, and where they differ (observed minus mapped).")

"""Report sections on classes: their scores, and how their covariates differ."""

import re
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from ..errors import listing
from ..validation.class_scores import ClassScores
from ..validation.class_statistics import ClassStatistics
from .colours import class_colours
from .document import Report, format_number
from .figures import new_figure

FEWEST_BANDS = 30  # numbered covariates that are drawn as a spectrum
MOST_ROWS = 40
MOST_NUMBERED_CELLS = 25  # classes a side


def class_verdict(scores: ClassScores, samples: str) -> list[str]:
    """The scores in plain words. `samples` says which were scored, such as 'held-out samples'."""
    sentences = [
        f"{scores.accuracy:.0%} of {scores.observed.sum():,} {samples} got the right class; always answering with "
        f"their commonest class would give {scores.commonest_share:.0%}. "
        f"The F score is {scores.f_score:.2f} and the G-mean {scores.g_mean:.2f}."
    ]
    if scores.accuracy <= scores.commonest_share:
        sentences.append("That is no better than the guess, so do not rely on these classes.")
    if missed := [label for label, recall in zip(scores.labels, scores.recall, strict=True) if recall == 0]:
        sentences.append(f"No sample of {listing(missed)} was recognised, which makes the G-mean 0.")
    return sentences


def describe_class_scores(report: Report, scores: ClassScores) -> None:
    """Overall and per-class scores with their definitions, and the confusion matrix."""
    report.section("Accuracy")
    report.table(
        ["Score", "Value", "Meaning"],
        [
            ("Accuracy", scores.accuracy, "Share of samples given the right class"),
            ("F score", scores.f_score, "Mean over the classes of 2 x precision x recall / (precision + recall)"),
            ("G-mean", scores.g_mean, "Geometric mean of the classes' recalls"),
            ("Kappa", scores.kappa, "Accuracy beyond chance: 0 is chance, 1 is perfect"),
        ],
    )
    report.table(
        ["Class", "Samples", "Precision", "Recall", "F score", "G-mean"],
        zip(
            scores.labels,
            scores.observed,
            scores.precision,
            scores.recall,
            scores.f_scores,
            scores.g_means,
            strict=True,
        ),
        "Precision is the share of a class's predictions that are right, and recall the share of its samples that "
        "are found. A class's G-mean is the geometric mean of its recall and its specificity.",
    )
    count, names = len(scores.labels), [label[:24] for label in scores.labels]
    side = min(3 + 0.3 * count, 11)
    figure, axes = new_figure(width=side + 1, height=side)
    shares = scores.confusion / np.maximum(scores.observed, 1)[:, None]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(count), names, rotation=45 * (max(map(len, names)) > 3), ha="center")
    axes.set_yticks(range(count), names)
    axes.set(xlabel="Predicted", ylabel="Observed")
    for row, column in np.argwhere(scores.confusion) if count <= MOST_NUMBERED_CELLS else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(scores.confusion[row, column]), ha="center", va="center", color=colour, size=9)
    report.figure(figure, "Confusion matrix: numbers of samples, shaded by their share of the observed class.")


def describe_class_statistics(report: Report, statistics: ClassStatistics) -> None:
    """Mean spectra if the covariates are numbered bands, and a table of those that differ most between classes."""
    report.section("Covariates by class")
    report.text(
        f"{np.sum(statistics.anova < 0.05):,} of {len(statistics.names):,} covariates differ between the classes by "
        f"one-way ANOVA, and {np.sum(statistics.kruskal < 0.05):,} by the Kruskal-Wallis test, at a false discovery "
        f"rate of 5 %. The tests compare {statistics.units:,} values: one mean for each group of samples in a class."
    )
    columns, positions = _spectrum(statistics.names)
    if len(columns) >= FEWEST_BANDS:
        _describe_spectra(report, statistics, columns, positions)
    order = np.argsort(-np.nan_to_num(statistics.f, nan=-1), kind="stable")[:MOST_ROWS]

    def row(j: int) -> list[object]:
        pairs = zip(statistics.means[:, j], statistics.deviations[:, j], strict=True)
        cells = [f"{format_number(mean, 3)} ({format_number(deviation, 2)})" for mean, deviation in pairs]
        return [statistics.names[j], statistics.f[j], statistics.anova[j], statistics.kruskal[j], *cells]

    shown = f" The {len(order)} that differ most are shown." if len(order) < len(statistics.names) else ""
    report.table(
        ["Covariate", "F", "ANOVA p", "Kruskal-Wallis p", *statistics.labels],
        map(row, order),
        f"Mean (standard deviation) in each class. The p-values are adjusted for the number of covariates.{shown}",
    )


def _spectrum(names: Sequence[str]) -> tuple[list[int], Floats]:
    """The largest family of names that differ only in a number, such as 'R350nm', in the order of that number."""
    families: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for column, name in enumerate(names):
        if match := re.fullmatch(r"(\D*)(\d+(?:[.,_]\d+)?)(\D*)", name):
            families.setdefault((match[1], match[3]), []).append((float(re.sub("[,_]", ".", match[2])), column))
    bands = sorted(sorted(families.values(), key=len)[-1]) if families else []
    return [column for _, column in bands], np.array([position for position, _ in bands])


def _describe_spectra(report: Report, statistics: ClassStatistics, columns: list[int], positions: Floats) -> None:
    figure, (top, bottom) = new_figure(2, height=5.4, sharex=True, gridspec_kw={"height_ratios": (3, 1)})
    means, deviations = statistics.means[:, columns], statistics.deviations[:, columns]
    lines = []
    for mean, deviation, colour in zip(means, deviations, class_colours(len(means)), strict=True):
        lines += top.plot(positions, mean, color=colour)
        top.fill_between(positions, mean - deviation, mean + deviation, color=colour, alpha=0.12, linewidth=0)
    top.legend(lines, statistics.labels, frameon=False, fontsize=9, ncol=1 + len(lines) // 7)
    top.set_ylabel("Mean value")
    bottom.plot(positions, -np.log10(np.maximum(statistics.anova[columns], 1e-30)), color="#555555")
    bottom.axhline(-np.log10(0.05), color="#555555", linestyle=":")
    bottom.set(xlabel="Wavelength or band", ylabel="-log10 p")
    report.figure(figure, "Mean spectra with one standard deviation. Above the dotted line the classes differ (ANOVA).")

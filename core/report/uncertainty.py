"""Report sections on whether the intervals and the probabilities of exceedance hold, and where the model applies."""

from typing import Any

import numpy as np

from ..arrays import Flags, Floats
from ..libraries import scipy
from ..model.applicability import Applicability
from .colours import COLOURS
from .document import Report, format_number
from .figures import new_figure

# The upper limits of probability, after the IPCC's scale of likelihood.
RISK_LEVELS = {"Very unlikely": 0.1, "Unlikely": 1 / 3, "As likely as not": 2 / 3, "Likely": 0.9, "Very likely": 1.0}
RISK_LIMITS = np.array(list(RISK_LEVELS.values()))
FEWEST_EVENTS, FEWEST_TO_JUDGE = 5, 50
TAILS = (0.025, 0.975)


def risk_level(probability: Floats) -> Any:
    """The index in `RISK_LEVELS` of each probability."""
    return np.searchsorted(RISK_LIMITS[:-1], probability, side="right")


def within_chance(count: int, probability: Any) -> Floats:
    """The binomial's 95 % interval of successes, without scipy.stats, which takes a third of a second to import."""
    inside = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.array([np.ceil(scipy.special.bdtrik(tail, count, inside) - 1e-9) for tail in TAILS])


def describe_coverage(report: Report, ranks: Floats, confidence: float) -> None:
    """`ranks` are the held-out samples' probabilities of a value at most the one observed; `confidence` is in %."""
    needed = np.sort(np.abs(2 * ranks - 1))
    count, levels = len(ranks), np.linspace(0, 1, 101)
    covered = int(np.searchsorted(needed, confidence / 100, side="right"))
    least, most = within_chance(count, confidence / 100)
    report.section("Do the intervals hold?")
    finding = f"The {confidence:g} % interval held {100 * covered / count:.0f} % of the {count:,} held-out samples."
    chance = f"Chance alone allows {100 * least / count:.0f} to {100 * most / count:.0f} %"
    if covered < min(least, count * (confidence - 2) / 100):
        report.warning(f"{finding} {chance}, so the intervals are too narrow: errors are larger than they say.")
    elif covered > max(most, count * (confidence + 2) / 100):
        report.text(f"{finding} {chance}, so the intervals are wider than they need be.")
    elif count < FEWEST_TO_JUDGE:
        report.text(f"{finding} {chance}: so few samples can reveal only a gross fault.")
    else:
        report.text(f"{finding} {chance}; the intervals can be taken at their word.")

    figure, axes = new_figure(width=5, height=4)
    band = within_chance(count, levels) / count
    axes.fill_between(100 * levels, *100 * band, color="0.88", label="within chance")
    axes.plot([0, 100], [0, 100], color="0.4", linewidth=0.8)
    axes.plot(100 * levels, 100 * np.searchsorted(needed, levels, side="right") / count, label="held-out samples")
    axes.plot(confidence, 100 * covered / count, "o", color=COLOURS[1], label="the mapped level")
    axes.set(xlabel="Interval level (%)", ylabel="Samples inside (%)", xlim=(0, 100), ylim=(0, 100))
    axes.legend(frameon=False, loc="upper left")
    report.figure(figure, "Coverage at every level. Below the diagonal intervals are too narrow, above it too wide.")


def describe_exceedance(
    report: Report,
    threshold: float,
    probability: Floats | None,
    exceeded: Flags | None,
    areas: Floats | None,
    layer: str = "",
) -> None:
    """The held-out `probability` and outcome at each sample, and the map's square metres at each of `RISK_LEVELS`.

    Without validation or without a map, pass None for that part. `layer` names a fraction or a depth.
    """
    limit = format_number(threshold)
    report.section(f"The risk of exceeding {limit}" + (f": {layer}" if layer else ""))
    if areas is not None and areas.sum() > 0:
        edges = 100 * np.append(0, RISK_LIMITS)
        report.table(
            ["Exceeding is", "Probability (%)", "Area (ha)", "Share of the map (%)"],
            [
                (name, f"{low:.0f} to {high:.0f}", area / 1e4, round(100 * area / areas.sum(), 1))
                for name, low, high, area in zip(RISK_LEVELS, edges[:-1], edges[1:], areas.tolist(), strict=True)
            ],
            f"The area at each level of risk that a sample taken there would be above {limit}.",
        )
    if probability is not None and exceeded is not None:
        _describe_reliability(report, limit, probability, exceeded)


def _describe_reliability(report: Report, limit: str, probability: Floats, exceeded: Flags) -> None:
    events, count = int(exceeded.sum()), len(exceeded)
    report.text(
        f"{events:,} of the {count:,} held-out samples were above {limit}; "
        f"their probabilities had led one to expect {probability.sum():,.0f}."
    )
    if min(events, count - events) < FEWEST_EVENTS:
        report.warning("Too few samples lie on one side of the threshold to check the probabilities against.")
        return
    skill = 1 - np.mean((probability - exceeded) ** 2) / exceeded.var()
    report.text(
        f"The Brier skill score is {skill:.2f}: 1 is perfect foresight, and 0 is no better than one probability "
        "for the whole area."
    )
    level = risk_level(probability)
    bins = [level == index for index in np.unique(level)]
    sizes, hits = np.array([(rows.sum(), exceeded[rows].sum()) for rows in bins]).T
    stated, share = np.array([probability[rows].mean() for rows in bins]), hits / sizes
    low, high = (scipy.special.betaincinv(hits + 0.5, sizes - hits + 0.5, tail) for tail in TAILS)
    figure, axes = new_figure(width=5, height=4)
    axes.plot([0, 100], [0, 100], color="0.4", linewidth=0.8)
    axes.errorbar(100 * stated, 100 * share, 100 * np.maximum([share - low, high - share], 0), fmt="o-", capsize=3)
    for x, y, size in zip(100 * stated, 100 * share, sizes, strict=True):
        axes.annotate(f"{size:,}", (x, y), xytext=(6, -10), textcoords="offset points", fontsize=8)
    axes.set(xlabel="Stated probability (%)", ylabel=f"Samples above {limit} (%)", xlim=(-4, 106), ylim=(-6, 104))
    report.figure(
        figure,
        "Reliability: sound probabilities follow the diagonal. Each point is one level of risk, with its number of "
        "held-out samples and a 95 % interval.",
    )


def describe_outside(report: Report, applicability: Applicability, roughly: str, per_cent: float) -> None:
    """Begin the section on the area of applicability. `roughly` are the words before the share that is outside."""
    how = "farther from the samples" if applicability.by_location else "less like the samples, in its covariates,"
    report.section("Where the model applies")
    (report.warning if per_cent >= 20 else report.text)(
        f"{roughly} {per_cent:.0f} % of the map lies outside the area of applicability: it is {how} than the "
        "held-out samples were. The scores and intervals are untested there."
    )


def describe_applicability(report: Report, applicability: Applicability, indices: Floats) -> None:
    """`indices` are the dissimilarity indices of the map's cells, or of an even selection of them; NaN is skipped."""
    indices = indices[np.isfinite(indices)]
    if not len(indices):
        return
    threshold = applicability.threshold
    outside = 100 * float(np.mean(indices > threshold))
    describe_outside(report, applicability, "About", outside)
    figure, axes = new_figure(width=6, height=3)
    top = max(1.5 * threshold, float(np.quantile(indices, 0.99))) or 1.0
    for values, label in ((applicability.held_out, "held-out samples"), (indices, "map cells")):
        weights = np.full(len(values), 100 / len(values))
        axes.hist(
            np.minimum(values, top),
            bins=40,
            range=(0, top),
            weights=weights,
            histtype="stepfilled",
            alpha=0.6,
            label=label,
        )
    axes.axvline(threshold, color="0.2", linestyle="--", label=f"threshold ({threshold:.3g})")
    axes.set(xlabel="Dissimilarity index", ylabel="Share (%)")
    axes.legend(frameon=False)
    report.figure(figure, "The distance to the most similar sample, over the mean distance between samples.")

"""The report of `comparemodels`."""

import numpy as np

from ..validation.comparison import BEST, NOISE, Comparison, Entry
from .colours import COLOURS, class_colours
from .document import Report, format_number
from .figures import new_figure

MOST_DRAWN = 40
MOST_CURVES = 8


def comparison_verdict(comparison: Comparison) -> list[str]:
    """The outcome in plain words."""
    winner, *others = comparison.peers(comparison.winner.candidate.share)
    scores, folds = winner.evaluation.scores, winner.evaluation.held_out.folds
    sentences = [
        f"{winner.candidate.name} did best, with a held-out RMSE of {format_number(scores['rmse'])} and R² of "
        f"{format_number(scores['r2'], 2)}. Validated by {folds.description}."
    ]
    if close := [entry.candidate.name for entry in others if comparison.gap(entry).verdict == NOISE]:
        more = f"; and {len(close) - 5} more" if len(close) > 5 else ""
        sentences.append(
            f"Its lead is within noise over {len(close)} of the other {len(others)}: {'; '.join(close[:5])}{more}."
        )
    elif others and not np.isnan(comparison.gap(others[0]).lower):
        sentences.append("Its lead over every other model is larger than noise.")
    if others:
        sentences.append(
            f"The best of several scores is partly luck. Allowing for that, expect an RMSE of about "
            f"{format_number(comparison.expected_rmse)}."
        )
    if not scores["r2"] > 0:
        sentences.append("No model predicts better than the mean of the held-out samples.")
    return sentences


def describe_comparison(report: Report, comparison: Comparison, target: str) -> None:
    """The ranking, its charts, and the effect of fewer training samples."""
    entries = comparison.peers(comparison.winner.candidate.share)
    report.section("Ranking")
    table = comparison.columns()
    keys = {"rank": "Rank", "model": "Model", "rmse": "RMSE", "mae": "MAE", "r2": "R²", "picp": "PICP"}
    keys |= {"rmse_top": "RMSE, top tenth", "me_top": "ME, top tenth", "verdict": "Verdict"}
    report.table(
        list(keys.values()),
        zip(*(table[key][: len(entries)] for key in keys), strict=True),
        "Pooled held-out scores on the same folds. R² is 1 - SSE/SST, and PICP the share of observations inside their "
        "interval. The top tenth is that of the observations; a negative ME there means that peaks are too low.",
    )
    for candidate, reason in comparison.failures:
        report.warning(f"{candidate.name}, on {candidate.share:g} % of the training samples, was left out. {reason}")
    _describe_errors(report, comparison, entries[:MOST_DRAWN], target)
    if len(entries) < len(comparison.entries):
        _describe_shares(report, comparison, entries)


def _describe_errors(report: Report, comparison: Comparison, entries: list[Entry], target: str) -> None:
    gaps, places = [comparison.gap(entry) for entry in entries], np.arange(len(entries))
    colours = [COLOURS[0] if gap.verdict in (BEST, NOISE) else "#999999" for gap in gaps]
    figure, (overall, top) = new_figure(1, 2, width=9, height=1 + 0.27 * len(entries), sharey=True)
    errors = np.array([entry.evaluation.scores["rmse"] for entry in entries])
    overall.hlines(places, [errors[0] + gap.lower for gap in gaps], [errors[0] + gap.upper for gap in gaps], colours)
    overall.scatter(errors, places, c=colours, zorder=3)
    overall.axvline(errors[0], color="#555555", linestyle=":")
    overall.set_yticks(places, [entry.candidate.name for entry in entries])
    overall.set(xlabel=f"RMSE of {target}", ylim=(len(entries) - 0.5, -0.5))
    top.barh(places, [np.sqrt(np.mean(entry.top_errors**2)) for entry in entries], color=colours)
    top.set_xlabel("RMSE on the highest tenth")
    report.figure(
        figure,
        "Each line is the 95 % interval of a model's difference from the best, from a paired test of squared errors. "
        "Where it reaches the dotted line (blue), the difference is within noise.",
    )


def _describe_shares(report: Report, comparison: Comparison, best_first: list[Entry]) -> None:
    report.section("Fewer training samples")
    shares = sorted({entry.candidate.share for entry in comparison.entries}, reverse=True)
    errors = {(e.candidate.name, e.candidate.share): e.evaluation.scores["rmse"] for e in comparison.entries}
    rows = {e.candidate.name: [errors.get((e.candidate.name, share), np.nan) for share in shares] for e in best_first}
    figure, axes = new_figure(width=9)
    for (name, row), colour in zip(rows.items(), class_colours(MOST_CURVES), strict=False):
        axes.plot(shares, row, marker="o", color=colour, label=name)
    axes.set(xlabel="Share of each fold's training samples (%)", ylabel="Held-out RMSE", xticks=shares)
    axes.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    report.figure(figure, "The best models. A curve that still falls on the right means that more samples would help.")
    report.table(
        ["Model", *(f"{share:g} %" for share in shares)],
        ([name, *row] for name, row in rows.items()),
        "RMSE on the same held-out samples. The model and its spatial variables are built from the smaller share.",
    )

"""The report's account of what the automatic ensemble chose, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..learners.ensemble import Ensemble, Member
from .document import Report, format_number

# A member whose weight is within this factor of an equal share has been neither favoured nor set aside.
ALIKE = 1.5


def describe_ensemble(report: Report, details: Mapping[str, Any]) -> None:
    """`details` are those of the trained learner; other learners' add nothing."""
    if "ensemble" not in details:
        return
    members: Sequence[Member] = details["members"]
    report.section("What was chosen, and why")
    report.text(
        f"The map is a weighted mean of {len(members)} models that err in different ways. Each predicted every sample "
        f"without that sample, and those errors set the weights. {_reason(members)}"
    )
    report.table(
        ["Model", "What it assumes", "Weight (%)", "RMSE"],
        [(member.title, member.about, round(100 * member.weight), member.rmse) for member in members],
        "These errors, on the scale that was modelled, serve only to set the weights, and are a little optimistic. "
        "The scores to quote are the validation's, in which all of this was chosen afresh for each fold.",
    )
    report.bullets(_findings(details["ensemble"]))


def _reason(members: Sequence[Member]) -> str:
    best = max(members, key=lambda member: member.weight)
    weak = [f"'{member.title}'" for member in members if member.weight * len(members) < 1 / ALIKE]
    if not weak and best.weight * len(members) < ALIKE:
        return "None was clearly better than the rest, so they count about equally: safer than a bet on one."
    set_aside = f" Little weight went to {' and '.join(weak)}, which added little to the others." if weak else ""
    return f"'{best.title}' counts most, because leaning on it lowered the errors most.{set_aside}"


def _findings(ensemble: Ensemble) -> list[str]:
    """What the first process, whose parts are separate, says of the property."""
    process = ensemble.processes[0]
    covariance, samples = process.covariance, process.samples
    parts = {"location": 0.0, "the covariates": float(samples.linear.var(axis=0) @ covariance.linear)}
    findings = []
    for term in covariance.terms:
        features = term.features(samples)
        # Only the part of a term's variance that shows between the samples counts.
        apart = np.linalg.norm(features - features[np.random.default_rng(0).permutation(len(features))], axis=1)
        parts["the covariates" if term.plane is None else "location"] += term.variance * float(
            1 - term.correlation(apart).mean()
        )
    parts["noise and very local variation"] = covariance.noise + covariance.group_effect
    total = sum(parts.values())
    shares = [f"{100 * part / total:.0f} % to {name}" for name, part in parts.items() if part]
    findings.append(f"The additive kriging attributes the variation thus: about {', '.join(shares)}.")
    plane = covariance.terms[0].plane if covariance.terms else None
    if plane is not None and parts["location"] < 0.1 * total:
        findings.append("Little or no spatial structure was found beyond that of any covariates.")
    elif plane is not None:
        rates, directions = np.linalg.eigh(plane)
        longest, shortest = (format_number(float(f"{3 * ensemble.scaling.extent / rate:.2g}")) for rate in rates)
        bearing = np.degrees(np.arctan2(*directions[:, 0])) % 180
        findings.append(
            f"Samples resemble each other up to about {longest} m apart along a bearing of {bearing:.0f} degrees, "
            f"and {shortest} m across it."
            if rates[1] > ALIKE * rates[0]
            else f"Samples resemble each other up to about {longest} m apart, much the same in every direction."
        )
    if abs(process.warp.rate) * np.ptp(process.warp.mean(np.array([-0.5, 0.5]), 0)) > 0.3:
        findings.append("The values are skewed, so the kriging models work on evened-out scales; the forests do not.")
    if len(process.patches) > 1:
        findings.append(f"The survey is large, so kriging is blended from {len(process.patches)} overlapping patches.")
    return findings

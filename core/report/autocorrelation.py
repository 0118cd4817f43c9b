"""Moran's I in reports: of fields, and of a model's residuals."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..spatial.moran import CLUSTERS, Autocorrelation, GlobalMoran, LocalMoran
from ..survey.autocorrelation import FieldMoran, MoranSettings
from .document import Report
from .figures import marker_size, new_figure, plan_view

CLUSTER_COLOURS = dict(zip(CLUSTERS, ("#c8c8c8", "#b2182b", "#92c5de", "#2166ac", "#f4a582", "#404040"), strict=True))
HEADER = ("Moran's I", "Expected", "z", "p (analytic)", "p (permutation)", "Finding")


def _row(found: GlobalMoran) -> list[object]:
    return [found.index, found.expected, found.z, found.p_analytic, found.p_permutation, found.pattern]


def describe_residuals(report: Report, xy: Floats, residuals: Mapping[str, Floats]) -> None:
    """A table of Moran's I for each model's residuals."""
    report.section("Spatial structure of the residuals")
    try:
        rows = [[name, *_row(Autocorrelation.of(xy, values).overall())] for name, values in residuals.items()]
    except InputError as error:
        report.text(str(error))
        return
    report.table(
        ("Residuals of", *HEADER),
        rows,
        "Eight nearest neighbours. Clustered residuals hold a pattern that the model missed, which kriging them can "
        "recover. The p-values treat residuals as observations, so they are approximate; a local model's own fit "
        "makes its residuals look a little dispersed.",
    )


def moran_report(layer: str, found: Mapping[str, FieldMoran], settings: MoranSettings) -> Report:
    """The global test of each field, then its Moran scatter plot and cluster map."""
    report = Report("Spatial autocorrelation", layer)
    report.verdict(
        *(
            f"{name}: {one.overall.pattern} (I = {one.overall.index:.2f}, p = {one.overall.p_permutation:.2g})."
            for name, one in found.items()
        )
    )
    nearest = f"the {settings.neighbours} nearest locations"
    neighbourhood = nearest if settings.distance is None else f"all locations within {settings.distance:g} m"
    report.section("Global Moran's I")
    report.table(
        ("Field", "Locations", "Without neighbours", *HEADER),
        [
            [name, len(one.field.values), int((one.field.counts == 0).sum()), *_row(one.overall)]
            for name, one in found.items()
        ],
        f"Neighbours are {neighbourhood}, weighted equally. Samples at one location are averaged. I lies above its "
        "expected value where neighbours are alike, and below where they differ. Both p-values are two-sided.",
    )
    for name, one in found.items():
        if one.local is not None:
            report.section(name)
            _plot(report, name, one.field, one.local)
    return report


def _plot(report: Report, name: str, field: Autocorrelation, local: LocalMoran) -> None:
    figure, (scatter, plan) = new_figure(1, 2, height=4.2)
    cluster = np.empty(len(field.values), int)
    cluster[field.place] = local.cluster
    lag, size = field.lag, marker_size(len(cluster))
    for code in np.unique(cluster):
        rows, colour = cluster == code, CLUSTER_COLOURS[CLUSTERS[code]]
        scatter.scatter(field.values[rows], lag[rows], size, colour, linewidths=0)
        plan.scatter(*field.xy[rows].T, size, colour, linewidths=0, label=f"{CLUSTERS[code]} ({rows.sum():,})")
    scatter.axline((0, lag.mean()), slope=np.mean(field.values * lag), color="black", linewidth=1)
    scatter.set(xlabel=f"{name}, standardised", ylabel="Mean of the neighbours")
    plan_view(plan)
    plan.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    report.figure(
        figure,
        "The slope of the line is Moran's I. High-high and low-low are hot and cold spots; high-low and low-high "
        "differ from their surroundings. Clusters are significant at a false discovery rate of 5 %.",
    )

"""The algorithms that describe samples, or a map at samples."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.libraries import Library
from ...core.model.texture import PARTS
from ...core.raster import open_bands
from ...core.report.exploration import exploration_report
from ...core.spatial.moran import DEFAULT_NEIGHBOURS
from ...core.survey.autocorrelation import MoranSettings, examine
from ...core.survey.covariates import CovariateSettings
from ...core.survey.description import Measurements
from ...core.survey.exploration import explore
from ...core.tables.reader import read_lab_file
from ...core.tables.table import Table
from ...core.validation.assessment import assess
from ..harness import CRS, Bench, Setup, Timing, make_survey, timed
from ..peers import Peer, run_r

esda: Any = Library("esda")
libpysal: Any = Library("libpysal")
pyogrio: Any = Library("pyogrio")

PERMUTATIONS = 9999
EXPLORE = """setwd(folder); invisible(vect("samples.gpkg"))
seconds <- system.time({
  points <- vect("samples.gpkg"); d <- values(points)[c("target", "sand", "silt", "clay")]
  moments <- function(v) c(mean(v), sd(v), quantile(v), mean(scale(v)^3), mean(scale(v)^4))
  statistics <- sapply(d, moments); write.csv(statistics, "peer.csv"); repeats <- sum(duplicated(crds(points)))
  for (way in c("pearson", "spearman"))
    combn(d, 2, function(p) cor.test(p[[1]], p[[2]], method = way, exact = FALSE)$p.value)
  vif <- sapply(2:4, function(k) 1 / (1 - summary(lm(d[[k]] ~ ., d[-c(1, k)]))$r.squared))
  png("peer%d.png", 900, 450, type = "cairo")
  plot(crds(points), col = hcl.colors(64)[cut(d$target, 64)], pch = 20, asp = 1)
  image(cor(d)); text(expand.grid(0:3 / 3, 0:3 / 3), labels = round(cor(d), 2))
  par(mfrow = c(1, 4)); for (name in names(d)) hist(d[[name]], 30, main = name)
  par(mfrow = c(1, 3)); for (k in 2:4) { plot(d[[k]], d$target, pch = 20); abline(lm(d$target ~ d[[k]])) }
  dev.off() })
finish(seconds, unname(statistics[2, ]))"""
ASSESS = """setwd(folder); invisible(vect("samples.gpkg"))
scores <- function(o, p) { e <- p - o; c(sqrt(mean(e^2)), mean(e), mean(abs(e)), 1 - mean(e^2) / var(o), cor(o, p),
  2 * cov(o, p) / (var(o) + var(p) + mean(e)^2), IQR(o) / sqrt(mean(e^2))) }
seconds <- system.time({
  points <- vect("samples.gpkg"); o <- points$target; p <- extract(rast("c1.tif"), crds(points))[[1]]
  draws <- replicate(400, { k <- sample.int(length(o), min(length(o), 5000), TRUE); scores(o[k], p[k]) })
  write.csv(cbind(scores(o, p), t(apply(draws, 1, quantile, c(0.025, 0.975)))), "peer.csv") })
finish(seconds, scores(o, p)[1])"""


def _column(path: Path, field: str) -> Floats:
    return read_lab_file(path).table.numbers(field).values


def _same(ours: object, theirs: object) -> None:
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-6)


def _morans_i(bench: Bench) -> Setup:
    survey, scores = make_survey(bench, round(1000 * bench.scale), 200, 3), bench.folder / "scores.csv"
    table = Table("samples", survey.columns, survey.xy, CRS)
    settings = MoranSettings(DEFAULT_NEIGHBOURS, None, PERMUTATIONS, 1)

    def theirs(rows: int | None = None) -> list[float]:
        frame = pyogrio.read_dataframe(survey.points, max_features=rows)
        weights = libpysal.weights.KNN(frame.get_coordinates().to_numpy(), DEFAULT_NEIGHBOURS, silence_warnings=True)
        for part in PARTS:
            local = esda.Moran_Local(
                frame[part], weights, permutations=PERMUTATIONS, keep_simulations=False, n_jobs=job.available_cores()
            )
            frame[[f"{part}_{key}" for key in ("i", "p", "cluster")]] = np.column_stack(
                [local.Is, local.p_sim, local.q]
            )
        pyogrio.write_dataframe(frame, bench.folder / "peer.gpkg")
        return [esda.Moran(frame[part], weights, permutations=PERMUTATIONS).I for part in PARTS]

    def run() -> tuple[float, object]:
        theirs(50)  # compiles it, and starts its processes
        return timed(theirs)

    return Setup(
        f"{len(table):,} rows, 3 fields, global and local",
        {"INPUT": survey.points, "FIELDS": list(PARTS), "OUTPUT": bench.folder / "rows.gpkg", "OUTPUT_SCORES": scores},
        lambda: examine(table.xy, Measurements.of_fields(table, PARTS), settings, local=True),
        Peer("GeoPandas and esda", run, lambda answer: _same(_column(scores, "morans_i"), answer)),
    )


def _explore_samples(bench: Bench) -> Setup:
    survey = make_survey(bench, round(1000 * bench.scale), 200, 3)
    table = Table("samples", survey.columns, survey.xy, CRS)
    statistics, report = bench.folder / "statistics.csv", bench.folder / "report.html"
    return Setup(
        f"{len(table):,} rows, with report",
        {"INPUT": survey.points, "TARGET": "target", "OUTPUT": statistics, "OUTPUT_REPORT": report},
        lambda: exploration_report(explore(table, "target", CovariateSettings())).save(report),
        Peer(
            "R's statistics and plots",
            lambda: run_r(bench.folder, "terra", EXPLORE),
            lambda answer: _same(_column(statistics, "sd"), answer),
        ),
    )


def _assess_map(bench: Bench) -> Setup:
    side, scores = bench.side(1_000_000), bench.folder / "scores.csv"
    survey = make_survey(bench, round(2000 * bench.scale), side, 1)
    table, band = Table("points", survey.columns, survey.xy, CRS), open_bands(survey.rasters[0])[0]

    def check(answer: Floats) -> None:
        ours = read_lab_file(scores).table
        _same(ours.numbers("value").values[ours.labels("score") == "rmse"], answer)

    return Setup(
        f"{len(survey.xy):,} points, {side**2:,} cells",
        {"MAP": survey.rasters[0], "INPUT": survey.points, "TARGET": "target", "OUTPUT_SCORES": scores},
        lambda: assess(table, "target", band, (), "numbers", any_points=False).columns,
        Peer("terra, with a bootstrap in R", lambda: run_r(bench.folder, "terra", ASSESS), check),
    )


RACES = ()
TIMINGS = (Timing("moransi", _morans_i), Timing("exploresamples", _explore_samples), Timing("assessmap", _assess_map))

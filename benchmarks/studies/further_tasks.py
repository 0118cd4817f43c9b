"""More accuracy tasks from the shared surveys: `python -m soilmap.benchmarks.studies.further_tasks FOLDER`.

It writes two sets of tasks, has R score the peers on them (some minutes, once), and prints the table of each.
The `development` set guided the ensemble's design, as the main tasks did. The `check` set did not.
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.raster import Stack, open_bands
from ..peers import run_peer
from .accuracy import SHARED, print_table, read_columns

CLASSES = ("ffreq", "soil", "lithology", "geology")
BRANDENBURG = "B02 B03 B04 B05 B06 B07 B08 B8A B11 B12 NDVI GNDVI Altitude Slope ERa G_Total_Counts"
KOLA_LAB = "elev Fe_XRF Ca_XRF K_XRF Ti_XRF Mn_XRF pH LOI"
COOKFARM = "dem twi ndre_mean ndre_sd eca_fall eca_spring"
EDGEROI, EDGEROI_COARSE = "dem twi gamma_k landsat_b3 landsat_b4", "dem_srtm twi_srtm geology evi_pc1 evi_pc2 evi_pc3"
EBERGOETZEN_COARSE = "dem_srtm twi_srtm aster_tir geology"


@dataclass(frozen=True)
class Task:
    """Covariates are fields of the table, or else rasters beside it. At most `most` complete rows are drawn."""

    table: str
    target: str
    covariates: str
    most: int = 600
    logarithm: bool = False


SETS = {
    "development": {
        "brandenburg_ph": Task("brandenburg_field/points", "pH", BRANDENBURG),
        "brandenburg_soc80": Task("brandenburg_field/points", "SOC", BRANDENBURG, 80),
        "cookfarm_density": Task("cookfarm/profiles", "bulk_density", COOKFARM),
        "cookfarm_water": Task("cookfarm/points", "vwc30_2012_07", COOKFARM),
        "ebergoetzen_clay": Task("ebergoetzen/points", "clay", EBERGOETZEN_COARSE, 500),
        "edgeroi_oc": Task("edgeroi/points", "oc", EDGEROI),
        "edgeroi_sand": Task("edgeroi/points", "sand", EDGEROI_COARSE),
        "kola_cu": Task("kola/points", "Cu", KOLA_LAB, 300),
        "kola_k2o": Task("kola/points", "K2O", "elev lithology", 400),
        "kola_logni": Task("kola/points", "Ni", "elev lithology", 400, logarithm=True),
        "meuse_cadmium": Task("meuse/points", "cadmium", "dist ffreq soil"),
        "meuse_lead": Task("meuse/points", "lead", "dist ffreq soil"),
        "meuse_om": Task("meuse/points", "om", "dist ffreq soil"),
    },
    "check": {
        "ebergoetzen_silt": Task("ebergoetzen/points", "silt", "dem twi ndvi", 400),
        "edgeroi_silt": Task("edgeroi/points", "silt", EDGEROI),
        "kola_al2o3": Task("kola/points", "Al2O3", "elev lithology", 300),
        "kola_as": Task("kola/points", "As", "elev lithology", 300),
        "kola_cr": Task("kola/points", "Cr", KOLA_LAB, 200),
        "kola_pb": Task("kola/points", "Pb", "elev lithology", 400),
        "kola_ph": Task("kola/points", "pH", "elev lithology", 300),
        "kola_sr": Task("kola/points", "Sr", "elev lithology", 300),
        "meuse_copper": Task("meuse/points", "copper", "dist elev ffreq soil"),
        "meuse_zinc": Task("meuse/points", "zinc", "dist ffreq soil"),
    },
}


def write_task(task: Task, path: Path) -> None:
    source = SHARED / "data" / f"{task.table}.csv"
    table, names = read_columns(source), task.covariates.split()
    xy = np.column_stack([table[name] for name in (("x", "y") if "x" in table else ("easting", "northing"))])
    for name in set(names) - set(table):
        table[name] = Stack.of(open_bands(next(source.parent.glob(f"*/{name}.tif")))).sample(xy)[0]
    target = np.log(table[task.target]) if task.logarithm else table[task.target]
    rows = np.column_stack([xy, target, *(table[name] for name in names)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[np.sort(np.unique(rows[:, :2], axis=0, return_index=True)[1])]
    random = np.random.default_rng(len(path.stem))
    rows = rows[np.sort(random.permutation(len(rows))[: task.most])]
    header = ["x", "y", "target", *names]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["fold", *header])
        for fold, row in zip(random.permutation(len(rows)) % 5 + 1, rows.tolist(), strict=True):
            cells = (f"c{value:.0f}" if name in CLASSES else value for name, value in zip(header, row, strict=True))
            writer.writerow([fold, *cells])


def main() -> None:
    for title, tasks in SETS.items():
        folder = Path(sys.argv[1]) / title
        if not (folder / "peers.csv").exists():
            folder.mkdir(parents=True, exist_ok=True)
            paths = [folder / f"{name}.csv" for name in tasks]
            for task, path in zip(tasks.values(), paths, strict=True):
                write_task(task, path)
            lines = run_peer("Rscript", SHARED / "peers" / "accuracy_peers.R", *paths).splitlines(keepends=True)
            (folder / "peers.csv").write_text("".join(line for line in lines if "," in line))  # gstat prints advice
        print(f"\n### The {title} set\n")
        print_table(folder)


if __name__ == "__main__":
    main()

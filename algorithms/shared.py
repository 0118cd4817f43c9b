"""The parameters that modelling algorithms share, in groups. `reading` turns each group into an object of the core."""

from typing import Any

from ..core.model.products import DEFAULT_CONFIDENCE
from ..core.model.recipe import DEFAULT_SEED
from ..core.model.transforms import TRANSFORMS
from ..core.spatial.kriging import ALL_SAMPLES_UP_TO, DEFAULT_NEIGHBOURS
from ..core.spatial.variogram import SHAPES
from ..core.validation.folds import SCHEMES
from .layers import Covariates, Extent, Polygons, Raster, Source
from .parameters import Choice, Crs, Field, Fields, Flag, Integer, Names, Number, OptionalInteger, OptionalNumber, Text

EXTRA: dict[str, Any] = {"optional": True, "advanced": True}

INPUT = Source("INPUT", "Samples", "A layer of soil samples, or a table such as a CSV file.")
TARGET = Field("TARGET", "Property to map", "The field that holds the measured values.")
X_FIELD = Field("X_FIELD", "X field", "Easting or longitude, for a table without geometry.", **EXTRA)
Y_FIELD = Field("Y_FIELD", "Y field", "Northing or latitude, for a table without geometry.", **EXTRA)
SAMPLE_CRS = Crs("SAMPLE_CRS", "CRS of X and Y", "The CRS of those fields, or of a layer that has none.", **EXTRA)
LOCATION = (X_FIELD, Y_FIELD, SAMPLE_CRS)
GROUP_FIELD = Field(
    "GROUP_FIELD", "Group field", "Rows that stay together in every split, such as the horizons of a profile. "
    "Rows at one location always do.", **EXTRA,
)  # fmt: skip

COVARIATES = Covariates(
    "COVARIATES", "Covariate rasters", "Each band is a covariate, named by its description or else by its layer. "
    "Grids and CRSs may differ.", optional=True,
)  # fmt: skip
CATEGORICAL = Names(
    "CATEGORICAL", "Covariates that are classes", "Comma-separated names of covariates whose numbers are class codes. "
    "Text fields, rasters with a palette and integer rasters of at most 12 values are classes anyway.", optional=True,
)  # fmt: skip
COVARIATE_FIELDS = Fields(
    "COVARIATE_FIELDS", "Covariate fields", "Covariates held in the table, such as laboratory values. They serve "
    "validation and prediction at points; a map needs rasters.", **EXTRA,
)  # fmt: skip
CONTINUOUS = Names(
    "CONTINUOUS",
    "Covariates that are not classes",
    "Comma-separated names of covariates that hold measurements but look like classes.",
    **EXTRA,
)
LOG_COVARIATES = Names(
    "LOG_COVARIATES",
    "Covariates to take the logarithm of",
    "Comma-separated names. Zeros become half the least positive value.",
    **EXTRA,
)
COVARIATE_OPTIONS = (COVARIATE_FIELDS, CONTINUOUS, LOG_COVARIATES)

TRANSFORM = Choice(
    "TRANSFORM",
    "Transform",
    "The scale to model on. Results are always in the property's own units.",
    TRANSFORMS,
    default="none",
    advanced=True,
)
MINIMUM = OptionalNumber(
    "MINIMUM", "Least possible value", "Unset, it is 0 where no sample is negative.", advanced=True
)
MAXIMUM = OptionalNumber(
    "MAXIMUM", "Greatest possible value", "Such as 100 for per cent. The logit transform needs it.", advanced=True
)
BOUNDS = (MINIMUM, MAXIMUM)

VARIOGRAM = Choice(
    "VARIOGRAM", "Variogram shape", "Whatever is left unset below is fitted by restricted maximum likelihood.",
    {"auto": "exponential, spherical or matern, by likelihood"} | {key: shape.about for key, shape in SHAPES.items()},
    default="auto", advanced=True,
)  # fmt: skip
NUGGET = OptionalNumber("NUGGET", "Nugget", "Held fixed if given, on the transformed scale.", minimum=0, advanced=True)
PARTIAL_SILL = OptionalNumber(
    "PARTIAL_SILL", "Partial sill", "The sill less the nugget. Held fixed if given.", minimum=0, advanced=True
)
RANGE = OptionalNumber(
    "RANGE",
    "Range (m)",
    "The range parameter as in gstat, along the major axis. Held fixed if given.",
    minimum=0,
    advanced=True,
)
ANISOTROPY = Flag(
    "ANISOTROPY",
    "Fit anisotropy",
    "Let the range depend on direction, if the samples bear that out.",
    default=False,
    advanced=True,
)
ANISOTROPY_ANGLE = OptionalNumber(
    "ANISOTROPY_ANGLE",
    "Direction of the major axis",
    "Degrees clockwise from north. Held fixed if given, with the ratio.",
    advanced=True,
)
ANISOTROPY_RATIO = OptionalNumber(
    "ANISOTROPY_RATIO",
    "Minor over major range",
    "Above 0 and up to 1. Held fixed if given, with the direction.",
    minimum=0,
    maximum=1,
    advanced=True,
)
NEIGHBOURS = OptionalInteger(
    "NEIGHBOURS", "Nearest samples to krige from", f"0 is all. Unset: all up to {ALL_SAMPLES_UP_TO} samples, else the "
    f"nearest {DEFAULT_NEIGHBOURS}.", minimum=0, advanced=True,
)  # fmt: skip
VARIOGRAM_OPTIONS = (VARIOGRAM, NUGGET, PARTIAL_SILL, RANGE, ANISOTROPY, ANISOTROPY_ANGLE, ANISOTROPY_RATIO)
KRIGING_OPTIONS = (*VARIOGRAM_OPTIONS, NEIGHBOURS)

VALIDATION = Choice(
    "VALIDATION",
    "Validation",
    "How samples are held out. Everything is refitted in each fold.",
    SCHEMES,
    default="auto",
    advanced=True,
)
FOLDS = OptionalInteger("FOLDS", "Number of folds", "Unset: 10, or 5 above 500 samples.", minimum=2, advanced=True)
FOLD_FIELD = Field(
    "FOLD_FIELD", "Fold field", "Each value is held out in turn. Rows where it is empty only train.", **EXTRA
)
STRATIFY_BY = Text("STRATIFY_BY", "Stratify by", "The name of a covariate or field. Unset, the target.", **EXTRA)
BLOCK_SIZE = OptionalNumber(
    "BLOCK_SIZE", "Block size (m)", "For block validation. Unset, about three blocks a fold.", minimum=0, advanced=True
)
HOLDOUT_SHARE = Number(
    "HOLDOUT_SHARE", "Hold-out share (%)", "For hold-out validation.", default=20, minimum=1, maximum=90, advanced=True
)
VALIDATION_INPUT = Source(
    "VALIDATION_INPUT", "Independent samples", "A layer with the same fields, used only for scoring.", **EXTRA
)
SEED = Integer(
    "SEED",
    "Random seed",
    "The same seed gives the same result.",
    default=DEFAULT_SEED,
    minimum=0,
    maximum=2**31 - 1,
    advanced=True,
)
VALIDATION_OPTIONS = (VALIDATION, FOLDS, FOLD_FIELD, STRATIFY_BY, BLOCK_SIZE, HOLDOUT_SHARE, VALIDATION_INPUT, SEED)

MASK = Polygons(
    "MASK",
    "Area to map",
    "Polygons. Cells whose centres lie outside are nodata; samples outside are still used.",
    optional=True,
)
TEMPLATE = Raster(
    "TEMPLATE", "Template grid", "A raster whose grid and CRS the map takes. Unset, the finest covariate's.", **EXTRA
)
EXTENT = Extent(
    "EXTENT", "Extent", "Unset: where all covariates overlap, else around the mask or the samples.", **EXTRA
)
CELL_SIZE = OptionalNumber(
    "CELL_SIZE",
    "Cell size",
    "In the map's units. On a map in degrees, 1 or more is taken as metres.",
    minimum=0,
    advanced=True,
)
CLOUD_OPTIMISED = Flag(
    "CLOUD_OPTIMISED",
    "Cloud-optimised GeoTIFF",
    "Lay the rasters out for reading over a network.",
    default=False,
    advanced=True,
)
GRID_OPTIONS = (TEMPLATE, EXTENT, CELL_SIZE, CLOUD_OPTIMISED)

CONFIDENCE = Number(
    "CONFIDENCE",
    "Interval level (%)",
    "The share of true values that should lie between lower and upper.",
    default=DEFAULT_CONFIDENCE,
    minimum=1,
    maximum=99.9,
    advanced=True,
)
THRESHOLD = OptionalNumber(
    "THRESHOLD", "Threshold", "A limit such as a clean-up value, for the probability of exceeding it.", advanced=True
)

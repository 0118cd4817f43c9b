"""Spectral indices, image texture and principal components."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from soilmap.core.covariates.components import fit_components
from soilmap.core.covariates.cooccurrence import DIRECTIONS, MEASURES, texture_measures
from soilmap.core.covariates.indices import INDICES
from soilmap.core.raster import Stack, open_bands

LEAF = {"B02": 400, "B03": 700, "B04": 500, "B05": 1200, "B06": 2800, "B07": 3400, "B08": 3600, "B11": 1900}


@pytest.fixture
def raster_of(run, read_raster, tmp_path):
    return lambda name, **inputs: read_raster(run(name, OUTPUT=tmp_path / "out.tif", **inputs)["OUTPUT"])


@pytest.fixture
def scene(make_raster):
    return lambda **values: [make_raster(name, np.full((4, 4), value)) for name, value in values.items()]


def tagged(paths, scale=None, offset=None, **metadata):
    for path in paths:
        dataset = gdal.Open(path, gdal.GA_Update)
        dataset.SetMetadata(metadata)
        if scale:
            dataset.GetRasterBand(1).SetScale(scale)
            dataset.GetRasterBand(1).SetOffset(offset)
    return paths


def test_every_index_by_its_published_formula(raster_of, scene):
    b2, b3, b4, b5, b6, b7, b8, b11 = (value / 1e4 for value in LEAF.values())
    expected = {
        "ndvi": (b8 - b4) / (b8 + b4),
        "savi": (b8 - b4) * 1.5 / (b8 + b4 + 0.5),
        "evi": 2.5 * (b8 - b4) / (b8 + 6 * b4 - 7.5 * b2 + 1),
        "ndwi_mcfeeters": (b3 - b8) / (b3 + b8),
        "ndwi_gao": (b8 - b11) / (b8 + b11),
        "bsi": ((b11 + b4) - (b8 + b2)) / ((b11 + b4) + (b8 + b2)),
        "mtci": (b6 - b5) / (b5 - b4),
        "s2rep": 705 + 35 * ((b7 + b4) / 2 - b5) / (b6 - b5),
        "ireci": (b7 - b4) / (b5 / b6),
        "savired": (b8 - b5) * 1.5 / (b8 + b5 + 0.5),
        "mcari": ((b5 - b4) - 0.2 * (b5 - b3)) * (b5 / b4),
        "mcari_re": ((b6 - b5) - 0.2 * (b6 - b3)) * (b6 / b5),
        "osavi": 1.16 * (b8 - b4) / (b8 + b4 + 0.16),
        "osavi_re": 1.16 * (b6 - b5) / (b6 + b5 + 0.16),
        "msr": (b8 / b4 - 1) / np.sqrt(b8 / b4 + 1),
        "msr_re": (b6 / b5 - 1) / np.sqrt(b6 / b5 + 1),
        "psri": (b4 - b2) / b6,
        "psri_green": (b4 - b3) / b6,
        "rendvi": (b6 - b5) / (b6 + b5),
        "rendvi_b8": (b8 - b5) / (b8 + b5),
        "mndvi": (b6 - b5) / (b6 + b5 - 2 * b2),
        "mndvi_b7": (b7 - b4) / (b7 + b4),
    }
    found = raster_of("spectralindices", BANDS=scene(**LEAF), INDICES=list(INDICES))
    assert {key: values[0, 0] for key, values in found.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("tags", "given"),
    [
        ({}, {"OFFSET": -0.1}),
        ({"BOA_ADD_OFFSET": "-1000"}, {}),
        ({"scale": 1e-4, "offset": -0.1}, {}),
        ({"scale": 1, "offset": -1000}, {}),
        ({"scale": 1e-4, "offset": -0.1, "BOA_ADD_OFFSET": "-1000"}, {"SCALE": 1e-4, "OFFSET": -0.1}),
    ],
)
def test_sentinels_offset_is_applied_once(raster_of, scene, tags, given):
    found = raster_of("spectralindices", BANDS=tagged(scene(B04=1500, B08=4000), **tags), **given)
    assert list(found) == ["ndvi", "savi"]
    np.testing.assert_allclose(found["ndvi"], 0.714, atol=1e-3)


def test_the_offset_is_read_from_a_safe_folder(raster_of, scene, tmp_path):
    folder = tmp_path / "S2B.SAFE/GRANULE/L2A/IMG_DATA/R10m"
    folder.mkdir(parents=True)
    (tmp_path / "S2B.SAFE/MTD_MSIL2A.xml").write_text('<a><BOA_ADD_OFFSET band_id="3">-1000</BOA_ADD_OFFSET></a>')
    paths = [str(folder / f"T33TVM_20220923T100031_{name}_10m.jp2") for name in ("B04", "B08")]
    for path, source in zip(paths, scene(B04=1500, B08=4000), strict=True):
        gdal.Translate(path, source, options="-of GTiff -ot UInt16 -a_nodata none")
    np.testing.assert_allclose(raster_of("spectralindices", BANDS=paths)["ndvi"], 0.714, atol=1e-3)


@pytest.mark.parametrize(
    ("values", "given"),
    [
        ({"LC08_L2SP_190028_SR_B4": 9091, "LC08_L2SP_190028_SR_B5": 18182}, {}),
        ({"LT05_L2SP_190028_SR_B3": 9091, "LT05_L2SP_190028_SR_B4": 18182}, {}),
        ({"SR_B4": 9091, "SR_B5": 18182}, {"SENSOR": "landsat8"}),
        ({"B4": 500, "B8": 3000}, {}),
        ({"B04_20m": 500, "B8A_20m": 3000}, {}),
        ({"red": 0.05, "red_edge_1": 0.1, "nir": 0.3}, {}),
        ({"a": 3000, "b": 7, "c": 500}, {"BAND_NAMES": "B08,-,B04"}),
        ({"a": 5, "b": 30}, {"BAND_NAMES": "red,nir", "SCALE": 0.01}),
    ],
)
def test_products_are_recognised(raster_of, scene, values, given):
    np.testing.assert_allclose(raster_of("spectralindices", BANDS=scene(**values), **given)["savi"], 0.441, atol=1e-3)


@pytest.mark.parametrize(
    ("values", "given", "message"),
    [
        ({"B04": 1500, "B08": 4000}, {}, "Set OFFSET"),
        ({"B04": 1500, "B08": 4000}, {"OFFSET": -1000}, "cannot be"),
        ({"B04": 400, "B08": 3000}, {"OFFSET": -0.1}, "'B04' would have"),
        ({"B04": 0.05, "B08": 0.3}, {"SCALE": 1e-4}, "reflectance already"),
        ({"red": 500, "nir": 3000}, {}, "Set SCALE"),
        ({"LC08_L1TP_B4": 9000, "LC08_L1TP_B5": 18000}, {}, "Set SCALE"),
        ({"B4": 500, "B5": 3000}, {}, "Set SENSOR"),
        ({"a": 500, "b": 3000}, {}, "BAND_NAMES"),
        ({"a": 500, "b": 3000}, {"BAND_NAMES": "red"}, "1 names for 2 bands"),
        ({"may_B04": 500, "june_B04": 500}, {}, "'may_B04' and 'june_B04'"),
        ({"B04": 500, "B08": 3000}, {"INDICES": ["evi"]}, r"evi needs the missing band blue \(B2\)"),
        ({"LC09_SR_B4": 9000}, {"INDICES": ["mtci"]}, "Landsat 8/9 does not have"),
        ({"B04": np.nan, "B08": 3000}, {}, "only nodata in 'B04'"),
    ],
)
def test_what_cannot_be_told_is_asked(raster_of, scene, values, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        raster_of("spectralindices", BANDS=scene(**values), **given)


def test_a_stack_is_known_by_its_descriptions_and_never_by_position(raster_of, make_raster):
    values = np.array(list(LEAF.values()))[:, None, None] * np.ones((3, 3))
    assert len(raster_of("spectralindices", BANDS=[make_raster("named", values, bands=list(LEAF))])) == 6
    for names in (None, [f"Band {number}" for number in range(1, 9)]):
        with pytest.raises(QgsProcessingException, match="BAND_NAMES"):
            raster_of("spectralindices", BANDS=[make_raster("S2A_stack", values, bands=names)])


def test_cell_sizes_mix_and_fill_is_nodata(raster_of, make_raster):
    red = np.full((4, 4), 1500)
    red[0, 0] = 0
    bands = [make_raster("B05", np.full((2, 2), 2000), 20), make_raster("B06", np.full((2, 2), 4000), 20)]
    found = raster_of("spectralindices", BANDS=[*bands, make_raster("B04", red)], INDICES=["mtci"], OFFSET=-0.1)
    np.testing.assert_allclose(found["mtci"], np.where(red, 4, np.nan), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "codes"),
    [("T33_SCL_20m", [4, 9, 3, 5]), ("QA_PIXEL", [21824, 22280, 23888, 21952]), ("mask", [0, 1, 1, 0])],
)
def test_masks_hide_clouds_and_shadows(raster_of, scene, make_raster, name, codes):
    mask = make_raster(name, np.reshape(codes, (2, 2)), 20)
    found = raster_of("spectralindices", BANDS=scene(B04=500, B08=3000), MASK=mask)
    np.testing.assert_array_equal(np.isnan(found["ndvi"]), np.kron([[0, 1], [1, 0]], np.ones((2, 2))))


def test_a_mask_of_unknown_codes_is_asked_about(raster_of, scene):
    with pytest.raises(QgsProcessingException, match="MASK_TYPE"):
        raster_of("spectralindices", BANDS=scene(B04=500, B08=3000), MASK=scene(classes=4)[0])


def test_real_scenes(raster_of, read_raster, shared):
    for day, given in (("07-11", {}), ("07-31", {"OFFSET": 0}), ("09-09", {})):
        folder = shared / f"sentinel2_slovenia/2015-{day}"
        (reference,) = read_raster(folder / "ndvi_reference.tif").values()
        found = raster_of("spectralindices", BANDS=sorted(folder.glob("B*.tif")), **given)
        np.testing.assert_allclose(found["ndvi"], reference, atol=1e-5)
    with pytest.raises(QgsProcessingException, match="Set OFFSET"):
        raster_of("spectralindices", BANDS=sorted(shared.glob("sentinel2_amazon/B*.tif")))


@pytest.mark.parametrize(("window", "levels", "distance"), [(3, 4, 1), (5, 32, 1), (7, 256, 2)])
@pytest.mark.parametrize("directions", [["0"], ["45"], ["135"], list(DIRECTIONS)])
def test_texture_matches_scikit_image(window, levels, distance, directions):
    feature = pytest.importorskip("skimage.feature")
    random = np.random.default_rng(window)
    grey = random.integers(-1, levels, (window + 2, window + 3)).astype(np.int16)
    grey[:window, :window] = 2
    steps = [tuple(distance * step for step in DIRECTIONS[key]) for key in directions]
    found = texture_measures(grey, levels, window, steps)
    for row, column in np.ndindex(found.shape[1:]):
        patch = grey[row : row + window, column : column + window]
        if patch[window // 2, window // 2] < 0:
            assert np.isnan(found[:, row, column]).all()
            continue
        # scikit-image turns clockwise, measures diagonals in a straight line, and here gets nodata as a level to drop.
        matrices = [
            feature.graycomatrix(
                patch + 1, [distance * (2**0.5 if int(key) % 90 else 1)], [-np.radians(int(key))], levels + 1, True
            )[1:, 1:]
            for key in directions
        ]
        names = [name.replace("second_moment", "ASM") for name in MEASURES]
        expected = [np.mean([feature.graycoprops(matrix, name) for matrix in matrices]) for name in names]
        np.testing.assert_allclose(found[:, row, column], expected, rtol=1e-5, atol=1e-5)


def test_texture_quantises_once_for_the_scene_and_keeps_nodata(raster_of, make_raster):
    values = 255.0 + np.indices((20, 20)).sum(axis=0) % 2
    values[0, 0], values[0, 1], values[12:, 12:] = 0, 10_000, np.nan
    values[16, 16] = 300
    found = raster_of("imagetexture", BANDS=[make_raster("B04", values)])
    assert list(found) == [f"B04_{measure}" for measure in MEASURES]
    assert not found["B04_contrast"][4:12].any(where=np.isfinite(values[4:12]))
    assert all(np.isnan(layer[12:, 12:]).all() and np.isfinite(layer[:12]).all() for layer in found.values())


def test_tiled_texture_equals_whole(raster_of, make_raster, monkeypatch):
    bands = [make_raster("image", np.random.default_rng(0).integers(0, 3000, (2, 140, 50)))]
    whole = raster_of("imagetexture", BANDS=bands, WINDOW=7, DISTANCE=2)
    monkeypatch.setattr(Stack, "tile_shape", lambda *_: (37, 16))
    np.testing.assert_equal(raster_of("imagetexture", BANDS=bands, WINDOW=7, DISTANCE=2), whole)


@pytest.mark.parametrize(("given", "message"), [({"WINDOW": 4}, "odd"), ({"DISTANCE": 5}, "fit in the window")])
def test_impossible_texture_settings_are_refused(raster_of, scene, given, message):
    with pytest.raises(QgsProcessingException, match=message):
        raster_of("imagetexture", BANDS=scene(B04=1), **given)


@pytest.mark.parametrize("standardise", [True, False])
def test_streamed_components_match_scikit_learn(
    run, make_raster, read_raster, read_layer, tmp_path, monkeypatch, standardise
):
    from sklearn.decomposition import PCA

    random = np.random.default_rng(2)
    values = (random.normal(size=(88, 88)) @ random.normal(size=(88, 3000)) + 1e4).astype(np.float32)
    values[3, :700] = np.nan
    monkeypatch.setattr(Stack, "tile_shape", lambda *_: (10, 32))
    outputs = {"OUTPUT": "pc.tif", "OUTPUT_LOADINGS": "loadings.gpkg", "OUTPUT_REPORT": "report.html"}
    outputs = {name: tmp_path / file for name, file in outputs.items()}
    stack = make_raster("stack", values.reshape(88, 50, 60))
    result = run("principalcomponents", BANDS=[stack], STANDARDISE=standardise, **outputs)
    cells = values[:, 700:].T.astype(float)
    cells = cells / cells.std(axis=0, ddof=1) if standardise else cells
    peer = PCA(5, svd_solver="full").fit(cells)
    signs = np.sign([row[np.abs(row).argmax()] for row in peer.components_])
    scores = np.reshape(list(read_raster(result["OUTPUT"]).values()), (5, -1))
    assert np.isnan(scores[:, :700]).all()
    np.testing.assert_allclose(scores[:, 700:].T, peer.transform(cells) * signs, atol=1e-4)
    table = read_layer(result["OUTPUT_LOADINGS"])
    np.testing.assert_allclose(table["explained"], 100 * peer.explained_variance_ratio_)
    np.testing.assert_allclose(table["stack_b2"], peer.components_[:, 1] * signs, atol=1e-8)
    assert result["EXPLAINED"] == pytest.approx(table["cumulative"][-1])
    assert outputs["OUTPUT_REPORT"].read_text("utf-8").count("<img") == 2


def test_constant_and_repeated_bands_add_no_component(make_raster):
    a, b = np.random.default_rng(3).normal(size=(2, 30, 30))
    components = fit_components(Stack.of(open_bands(make_raster("stack", [a, 0 * a + 0.1, -2 * a, b]))))
    assert len(components.variance) == 2 and components.loadings[0, 0] > 0
    np.testing.assert_allclose(components.loadings[:, 1], 0, atol=1e-12)


@pytest.mark.parametrize("algorithm", ["imagetexture", "principalcomponents"])
def test_an_empty_band_is_named(raster_of, scene, algorithm):
    with pytest.raises(QgsProcessingException, match="only nodata in 'lost'"):
        raster_of(algorithm, BANDS=scene(kept=1, lost=np.nan))


def test_components_do_not_hide_that_a_band_has_seen_the_samples(run, meuse, tmp_path):
    survey, distance = {"INPUT": meuse / "points.gpkg", "TARGET": "zinc"}, meuse / "covariates/dist.tif"
    kriged, variables, components = (tmp_path / f"{name}.tif" for name in ("kriged", "variables", "components"))
    run("kriging", TEMPLATE=distance, VALIDATION="none", OUTPUT=kriged, **survey)
    run("principalcomponents", BANDS=[kriged, distance], OUTPUT=components)
    with pytest.raises(QgsProcessingException, match="these same samples"):
        run("regressionkriging", COVARIATES=[components], OUTPUT=tmp_path / "map.tif", **survey)
    run("spatialvariables", TEMPLATE=distance, OUTPUT=variables, **survey)
    with pytest.raises(QgsProcessingException, match="'variables' holds spatial variables"):
        run("principalcomponents", BANDS=[variables], OUTPUT=components)

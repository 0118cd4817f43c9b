"""The plugin as a whole: how it loads, how it is installed, and what every algorithm owes its users."""

import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest
from qgis.core import QgsProcessingContext, QgsProcessingModelAlgorithm, QgsProcessingModelChildAlgorithm
from soilmap.core.about import VERSION
from soilmap.provider import algorithm_classes
from soilmap.tools import archive, demo, launch, reference

ROOT = launch.ROOT
NAMES = sorted(kind.__module__.rpartition(".")[2] for kind in algorithm_classes())
HEAVY = {"scipy", "sklearn", "numba", "xgboost", "matplotlib", "optuna", "mgwr", "pykrige", "distributed"}
# A package may import those before it, and those beside it in the same tuple.
LAYERS = [
    ("raster",),
    ("spatial", "tables", "covariates"),
    ("learners",),
    ("model",),
    ("validation", "explain", "survey"),
    ("report", "example"),
]


def test_imports_point_one_way_and_the_core_knows_no_qgis():
    level = {name: index for index, names in enumerate(LAYERS) for name in names}
    for file in (ROOT / "core").rglob("*.py"):
        parts = file.relative_to(ROOT / "core").parts
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level <= len(parts), file
                if node.level == len(parts) and node.module:
                    assert level.get(node.module.partition(".")[0], -1) <= level.get(parts[0], -1), (file, node.module)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert {module.partition(".")[0] for module in modules} <= {*sys.stdlib_module_names, "numpy"}, file


def test_listing_the_algorithms_imports_no_heavy_package(tmp_path):
    (tmp_path / "soilmap").symlink_to(ROOT)
    code = "import sys, qgis.core; before = set(sys.modules); import soilmap.provider as provider; "
    code += "list(provider.algorithm_classes()); print(*set(sys.modules) - before)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert "soilmap.algorithms.mapping.kriging" in loaded and not HEAVY & set(loaded.split())


def test_one_version_everywhere():
    assert f"\nversion={VERSION}\n" in (ROOT / "metadata.txt").read_text()
    assert f'\nversion = "{VERSION}"\n' in (ROOT / "pyproject.toml").read_text()


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "run make reference"


def test_links_in_the_manual_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize("name", NAMES)
def test_every_algorithm_has_help_and_opens_in_the_dialog_the_batch_dialog_and_the_modeler(qgis_app, name):
    from qgis.gui import QgsGui, QgsProcessingGui

    algorithm = qgis_app[0].processingRegistry().createAlgorithmById(f"soilmap:{name}")
    assert len(algorithm.shortHelpString()) > 100 and len(algorithm.tags()) > 2 and not algorithm.icon().isNull()
    inputs = [each for each in algorithm.parameterDefinitions() if not each.isDestination()]
    assert all(each.help() for each in algorithm.parameterDefinitions())
    assert sum(not each.flags() & each.Flag.FlagAdvanced for each in inputs) <= 10
    context = QgsProcessingContext()
    for kind in (
        QgsProcessingGui.WidgetType.Standard,
        QgsProcessingGui.WidgetType.Batch,
        QgsProcessingGui.WidgetType.Modeler,
    ):
        for definition in inputs:
            wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(definition, kind)
            widget = wrapper.createWrappedWidget(context)
            if definition.defaultValue() is not None:
                assert wrapper.parameterValue() == definition.defaultValue(), (definition.name(), kind)
            widget.deleteLater()
    model, step = QgsProcessingModelAlgorithm(), QgsProcessingModelChildAlgorithm(algorithm.id())
    assert model.childAlgorithm(model.addChildAlgorithm(step)).algorithm().name() == name


def test_a_command_copied_from_the_dialog_runs(qgis_app, tmp_path, meuse):
    algorithm = qgis_app[0].processingRegistry().createAlgorithmById("soilmap:machinelearning")
    if not hasattr(algorithm, "asQgisProcessCommand"):
        pytest.skip("this QGIS has no 'Copy as qgis_process Command'")
    values = {each.name(): each.defaultValue() for each in algorithm.parameterDefinitions()}
    values |= {"INPUT": str(meuse / "points.gpkg"), "TARGET": "zinc", "OUTPUT": str(tmp_path / "a map.tif"), "FOLDS": 2}
    values |= {
        "COVARIATES": [str(path) for path in demo.parameters(tmp_path)["COVARIATES"]],
        "SPATIAL_VARIABLES": ["idw", "trend"],
    }
    command, available = algorithm.asQgisProcessCommand(values, QgsProcessingContext())
    variables = launch.environment(launch.make_profile(tmp_path / "profile"))
    subprocess.run(shlex.split(command), env=variables, check=True, capture_output=True)
    assert available and (tmp_path / "a map.tif").exists()


def main_job(profile, folder):
    command = launch.command_for("randomforestkriging", demo.parameters(folder) | {"FOLDS": 3})
    variables = launch.environment(profile)
    paths = [path for path in variables.get("PYTHONPATH", "").split(":") if not (folder / path / "soilmap").exists()]
    done = subprocess.run(
        command, env=variables | {"PYTHONPATH": ":".join(paths)}, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["results"]


def test_the_zip_meets_the_repositorys_rules_and_runs(tmp_path):
    path, profile = archive.build(tmp_path), launch.make_profile(tmp_path / "profile", link=False)
    with zipfile.ZipFile(path) as plugin:
        names = plugin.namelist()
        plugin.extractall(profile / "profiles" / "default" / "python" / "plugins")
    assert path.stat().st_size < 25e6 and {"soilmap/LICENSE", "soilmap/metadata.txt"} <= set(names)
    assert all(
        name.startswith("soilmap/") and not re.search(r"/\.|\.(pyc|sh|so)$|/test/|requirements", name) for name in names
    )
    assert main_job(profile, tmp_path)["R2"] > 0.4


@pytest.fixture
def clone(tmp_path):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("not a git checkout")
    folder = (
        launch.make_profile(tmp_path / "profile", False, "soil-toolbox")
        / "profiles/default/python/plugins/soil-toolbox"
    )
    subprocess.run(["git", "clone", "-q", ROOT, folder], check=True)
    return folder


def test_a_clone_of_any_name_in_the_plugins_folder_runs(clone, tmp_path):
    assert main_job(tmp_path / "profile", tmp_path)["R2"] > 0.4


def test_pip_installs_it_and_the_manuals_script_runs_without_qgis(clone, tmp_path):
    target = tmp_path / "site"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        target,
    ]
    subprocess.run([*pip, f"git+{clone.as_uri()}"], check=True)
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[:1]
    check = f"import sys, soilmap; assert soilmap.__file__.startswith({str(target)!r}) and 'qgis' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(target)!r})\n{script}\n{check}"],
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "zinc.tif").exists() and (tmp_path / "zinc.soilmodel").exists()


def test_the_tutorials_commands_run(tmp_path):
    commands = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL))
    commands = commands.replace("qgis_process ", f"{launch.command_for('', {})[0]} ").replace(
        "plugins enable soilmap", "plugins"
    )
    variables = launch.environment(launch.make_profile(tmp_path / "profile"))
    done = subprocess.run(["bash", "-e", "-c", commands], env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert all((tmp_path / name).stat().st_size for name in re.findall(r"OUTPUT\w*=(\S+\.\w+)", commands))

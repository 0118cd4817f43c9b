"""A short, seeded run of the fuzzer: a damaged table or model gives a result or a message, and nothing else."""

from soilmap.benchmarks.studies.fuzzing import fuzz, models, read_everything, tables


def test_damaged_tables(tmp_path):
    assert set(fuzz(tables(tmp_path), read_everything, 400, seed=0)) == {"read", "refused"}


def test_a_damaged_model_is_refused_or_predicts_as_before(tmp_path):
    assert set(fuzz(*models(tmp_path), 100, seed=0)) - {"read"} == {"refused"}

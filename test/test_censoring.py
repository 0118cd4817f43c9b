"""Stand-ins for non-detects, against the truth of simulated surveys."""

import numpy as np
import pytest
from scipy.stats import norm
from soilmap.benchmarks.studies.non_detects import SHAPES, survey
from soilmap.core.errors import InputError
from soilmap.core.model.censoring import impute


@pytest.mark.parametrize("shape", SHAPES)
def test_better_than_half_the_limit(shape):
    ours = half = 0
    for seed in range(100, 104):
        xy, x, score = survey(seed)
        truth = SHAPES[shape](score)
        limit = np.quantile(truth, 0.4)
        found = impute(np.maximum(truth, limit), truth < limit, x, xy)
        assert (found[truth >= limit] == truth[truth >= limit]).all()
        assert ((found > 0) & (found <= np.maximum(truth, limit))).all()
        ours += (((found - truth) / limit) ** 2).sum()
        half += ((0.5 - truth / limit)[truth < limit] ** 2).sum()
    assert ours < half


def test_without_covariates_it_is_the_mean_of_the_truncated_lognormal():
    truth = np.exp(norm.ppf((np.arange(4000) + 0.5) / 4000))
    found = impute(np.maximum(truth, 1), truth < 1, None, None)
    assert found[0] == pytest.approx(np.exp(0.5) * norm.cdf(-1) / 0.5, rel=0.01)


def test_awkward_surveys():
    random = np.random.default_rng(0)
    below = np.arange(30) < 12
    apart = np.column_stack([below, np.ones(30), random.normal(size=(30, 100))])
    for values in (random.lognormal(size=30), random.normal(size=30), np.append(random.random(29), 0)):
        found = impute(values, below, apart, np.zeros((30, 2)))
        assert np.isfinite(found).all()
        assert (found <= values).all()
    with pytest.raises(InputError, match="too few"):
        impute(np.ones(30), below, None, None)

"""Stand-ins for non-detects on simulated surveys, where the true values are known."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import gamma, norm

from ...core.arrays import Floats
from ...core.model.censoring import impute

SURVEYS = 20
SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "lognormal, log sd 0.5": lambda score: np.exp(0.5 * score),
    "lognormal, log sd 1": np.exp,
    "lognormal, log sd 1.5": lambda score: np.exp(1.5 * score),
    "gamma, shape 2": lambda score: gamma.ppf(norm.cdf(score), 2),
    "normal, cv 0.2": lambda score: 5 + score,
}


def survey(seed: int, count: int = 200) -> tuple[Floats, Floats, Floats]:
    """Locations, three covariates and normal scores: 35 % covariate, 40 % spatial, 25 % noise."""
    random = np.random.default_rng(seed)
    xy, x = random.uniform(0, 1000, (count, 2)), random.normal(size=(count, 3))
    field = np.linalg.cholesky(np.exp(-cdist(xy, xy) / 200)) @ random.normal(size=count)
    return xy, x, np.sqrt(0.35) * x[:, 0] + np.sqrt(0.4) * field + 0.5 * random.normal(size=count)


def main() -> None:
    print("| Values | Non-detects | RMSE, half the limit | RMSE, ours | Bias, half the limit | Bias, ours |")
    print("|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        for share in (0.2, 0.5):
            half, ours = [], []
            for seed in range(SURVEYS):
                xy, x, score = survey(seed)
                truth = shape(score)
                limit = np.quantile(truth, share)
                below = truth < limit
                half += list(0.5 - truth[below] / limit)
                ours += list((impute(np.maximum(truth, limit), below, x, xy) - truth)[below] / limit)
            errors = np.array([half, ours])
            figures = [f"{value:.3f}" for value in (*np.sqrt((errors**2).mean(axis=1)), *errors.mean(axis=1))]
            print(f"| {name} | {share:.0%} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()

"""Exact SHAP values of trees, where an unknown covariate follows both branches in the training rows' proportions.

For one leaf, let `share[j]` be the part of the training rows that passes covariate j's tests on the way there, and
`passes[j]` be 1 if the site passes them. With `factor[j](t) = share[j] (1 - t) + passes[j] t`, covariate i gets

    value * (passes[i] - share[i]) * integral from 0 to 1 of the product of factor[j](t) over j other than i.

The integrand is a polynomial, so Gauss-Legendre quadrature gives it, and the products are shared down the tree.
"""

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import fast_kernel
from ..learners.routing import LEAF
from ..learners.trees import Trees

# Exact for 16 distinct covariates on one path, and within float32's rounding well beyond.
MOST_POINTS = 8
SITES_AT_ONCE = 256
NODES_BETWEEN_CHECKPOINTS = 100_000


def expected_total(trees: Trees) -> float:
    """The sum of the trees when no covariate is known."""
    weights = trees.cover.astype(np.float64) * (trees.feature == LEAF)
    sums = [np.add.reduceat(part, trees.starts[:-1]) for part in (weights * trees.values[:, 0], weights)]
    return float(np.sum(sums[0] / sums[1]))


def tree_contributions(trees: Trees, x: Floats, owners: Integers) -> Floats:
    """(n, covariates) parts of the trees' sum beyond `expected_total`. Column j of x belongs to `owners[j]`."""
    owner_of_node = np.where(trees.feature == LEAF, LEAF, owners[trees.feature]).astype(np.int32)
    count, depth = int(owners.max()) + 1, trees.router.depth
    points, weights = np.polynomial.legendre.leggauss(int(np.clip((min(count, depth) + 1) // 2, 1, MOST_POINTS)))
    tree_arrays = trees.feature, owner_of_node, trees.threshold, trees.children, trees.cover
    values = trees.values[:, 0].astype(np.float32)
    batches = job.blocks(len(trees), NODES_BETWEEN_CHECKPOINTS * len(trees) // len(values))

    def explain_block(rows: slice) -> Floats:
        columns = np.zeros((len(owners), SITES_AT_ONCE), np.float32)
        columns[:, : rows.stop - rows.start] = x[rows].T
        result = np.zeros((count, SITES_AT_ONCE))
        for batch in batches:
            job.checkpoint()
            roots = trees.starts[batch]
            _add_trees(columns, roots, *tree_arrays, values, (points + 1) / 2, weights / 2, depth, result)
        return result[:, : rows.stop - rows.start].T

    return np.concatenate([np.empty((0, count)), *job.parallel_map(explain_block, job.blocks(len(x), SITES_AT_ONCE))])


@fast_kernel
def _add_trees(
    columns: Floats,
    roots: Integers,
    feature: Integers,
    owner: Integers,
    threshold: Floats,
    children: Integers,
    cover: Floats,
    values: Floats,
    points: Floats,
    weights: Floats,
    depth: int,
    result: Floats,
) -> None:
    """Go through each tree depth first. Entry d of each array describes the step to depth d of the current path."""
    product = np.ones((depth + 1, len(points), SITES_AT_ONCE), np.float32)
    below = np.zeros((depth + 1, len(points), SITES_AT_ONCE), np.float32)
    passes, share = np.ones((depth + 1, SITES_AT_ONCE), np.float32), np.ones(depth + 1)
    path, visited, earlier = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)
    gained = np.zeros(SITES_AT_ONCE, np.float32)
    for root in roots:
        d, path[0], visited[0] = 0, root, 0
        while True:
            node = path[d]
            if feature[node] != LEAF and visited[d] < 2:
                side = visited[d]
                visited[d] += 1
                e = d  # the last step that tested this covariate, or 0
                while e > 0 and owner[path[e - 1]] != owner[node]:
                    e -= 1
                d += 1
                child = root + children[node, side]
                path[d], visited[d], earlier[d] = child, 0, e
                kept = max(cover[child] / cover[node], 1e-30)
                share[d] = share[e] * kept
                column, limit, right = feature[node], threshold[node], side == 1
                for s in range(SITES_AT_ONCE):
                    gained[s] = passes[e, s] if (columns[column, s] > limit) == right else np.float32(0)
                for s in range(SITES_AT_ONCE):
                    passes[d, s] = gained[s]
                for q, t in enumerate(points):
                    # The new factor over the old: for a site that failed before, fails now, or passes.
                    before = share[e] * (1 - t) + t
                    base, change = np.float32(kept), np.float32(share[d] * (1 - t) / before - kept)
                    bonus, value = np.float32(t / before), values[child] if feature[child] == LEAF else np.float32(0)
                    for s in range(SITES_AT_ONCE):
                        grown = product[d - 1, q, s] * (base + change * passes[e, s] + bonus * passes[d, s])
                        product[d, q, s], below[d, q, s] = grown, grown * value
            elif d == 0:
                break
            else:
                # A later test of the same covariate replaces this one's term, so each step adds only the difference.
                e = earlier[d]
                for s in range(SITES_AT_ONCE):
                    gained[s] = 0
                for q, t in enumerate(points):
                    failed = -1 / (1 - t)
                    now = np.float32(weights[q] * ((1 - share[d]) / (share[d] * (1 - t) + t) - failed))
                    then = np.float32(weights[q] * ((1 - share[e]) / (share[e] * (1 - t) + t) - failed))
                    for s in range(SITES_AT_ONCE):
                        gained[s] += below[d, q, s] * (now * passes[d, s] - then * passes[e, s])
                        below[d - 1, q, s] += below[d, q, s]
                d -= 1
                covariate = owner[path[d]]
                for s in range(SITES_AT_ONCE):
                    result[covariate, s] += gained[s]

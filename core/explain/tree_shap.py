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
from ..learners.vectors import LANES, empty_rows, filled, load, store

# Exact for 16 distinct covariates on one path, and within float32's rounding well beyond.
MOST_POINTS = 8
SITES_AT_ONCE = 4096
# These are summed in float32, and the sums in float64.
NODES_AT_ONCE = 3000
UP = 2


def expected_total(trees: Trees) -> float:
    """The sum of the trees when no covariate is known."""
    weights = trees.cover.astype(np.float64) * (trees.feature == LEAF)
    sums = [np.add.reduceat(part, trees.starts[:-1]) for part in (weights * trees.values[:, 0], weights)]
    return float(np.sum(sums[0] / sums[1]))


def tree_contributions(trees: Trees, x: Floats, owners: Integers) -> Floats:
    """(n, covariates) parts of the trees' sum beyond `expected_total`. Column j of x belongs to `owners[j]`."""
    count, depth = int(owners.max()) + 1, trees.router.depth
    points, weights = np.polynomial.legendre.leggauss(int(np.clip((min(count, depth) + 1) // 2, 1, MOST_POINTS)))
    nodes, quadrature = (trees.feature, trees.threshold, trees.children, trees.cover), ((points + 1) / 2, weights / 2)
    values = np.ascontiguousarray(trees.values[:, 0])
    batches = job.blocks(len(trees), max(NODES_AT_ONCE * len(trees) // len(values), 1))

    def explain_block(rows: slice) -> Floats:
        size = rows.stop - rows.start
        vectors = -(-size // LANES)
        columns, parts = (empty_rows(width * vectors, np.float32) for width in (len(owners), count))
        columns[:] = 0
        columns.reshape(len(owners), -1)[:, :size] = x[rows].T
        stack = empty_rows((depth + 1) * (2 * len(points) + 1), np.float32)
        result = np.zeros(parts.shape)
        for batch in batches:
            job.checkpoint()
            starts, parts[:], stack[:] = trees.starts[batch.start : batch.stop + 1], 0, 1
            plan = _plan(starts, *nodes, values, owners, *quadrature, depth)
            _follow(2 * (starts - starts[0] - np.arange(len(starts))), *plan, columns, vectors, stack, parts)
            result += parts
        return result.reshape(count, -1)[:, :size].T

    return np.concatenate([np.empty((0, count)), *job.parallel_map(explain_block, job.blocks(len(x), SITES_AT_ONCE))])


@fast_kernel
def _plan(
    starts: Integers,
    feature: Integers,
    threshold: Floats,
    children: Integers,
    cover: Floats,
    values: Floats,
    owners: Integers,
    points: Floats,
    weights: Floats,
    depth: int,
) -> tuple[Integers, Floats, Floats]:
    """The steps down to and up from every node but the roots, depth first, with all that no site changes.

    A step has its side (or `UP`), its depth, that of the last step that tested its covariate (or 0), and its column
    (or covariate); then its threshold and its leaf's value; then three numbers for each point of the quadrature.
    """
    count = 2 * (starts[-1] - starts[0])
    steps, tests = np.empty((count, 4), np.int32), np.empty((count, 2), np.float32)
    terms, share = np.empty((count, len(points), 3), np.float32), np.empty(depth + 1)
    path, visited, earlier = np.empty(depth + 1, np.int64), np.empty(depth + 1, np.int64), np.empty(depth + 1, np.int64)
    step, share[0] = 0, 1
    for tree in range(len(starts) - 1):
        d, path[0], visited[0] = 0, starts[tree], 0
        while True:
            node = path[d]
            if feature[node] != LEAF and visited[d] < 2:
                side, e = visited[d], d
                visited[d] += 1
                while e > 0 and owners[feature[path[e - 1]]] != owners[feature[node]]:
                    e -= 1
                d += 1
                child = starts[tree] + children[node, side]
                path[d], visited[d], earlier[d] = child, 0, e
                kept = max(cover[child] / cover[node], 1e-30)
                share[d] = share[e] * kept
                steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3] = side, d, e, feature[node]
                tests[step, 0], tests[step, 1] = threshold[node], values[child] if feature[child] == LEAF else 0
                for q in range(len(points)):
                    # The new factor over the old: for a site that failed before, more if it fails now, more if not.
                    t = points[q]
                    inverse = 1 / (share[e] * (1 - t) + t)
                    terms[step, q, 0], terms[step, q, 1] = kept, share[d] * (1 - t) * inverse - kept
                    terms[step, q, 2] = t * inverse
            elif d == 0:
                break
            else:
                e = earlier[d]
                steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3] = UP, d, e, owners[feature[path[d - 1]]]
                for q in range(len(points)):
                    # What passing adds to the covariate's term, with this test and with the one that it replaces.
                    t = points[q]
                    terms[step, q, 0] = weights[q] / ((1 - t) * (share[d] * (1 - t) + t))
                    terms[step, q, 1] = weights[q] / ((1 - t) * (share[e] * (1 - t) + t))
                d -= 1
            step += 1
    return steps, tests, terms


@fast_kernel
def _follow(
    first_step: Integers,
    steps: Integers,
    tests: Floats,
    terms: Floats,
    columns: Floats,
    vectors: int,
    stack: Floats,
    parts: Floats,
) -> None:
    """Take each vector of sites through each tree's steps.

    For each depth, `stack` has which sites pass the covariate's tests so far, and then for each point the product of
    the factors and its sum over the leaves below, times their values.
    """
    level = 2 * terms.shape[1] + 1
    for tree in range(len(first_step) - 1):
        for vector in range(vectors):
            for step in range(np.uint64(first_step[tree]), np.uint64(first_step[tree + 1])):
                here, row = steps[step, 1] * level, steps[step, 3] * vectors + vector
                passed = load(stack, steps[step, 2] * level)
                if steps[step, 0] == UP:
                    now, then = filled(0.0), filled(0.0)
                    for q in range(terms.shape[1]):
                        at = here + 2 * q + 2
                        below = load(stack, at)
                        now, then = now + below * filled(terms[step, q, 0]), then + below * filled(terms[step, q, 1])
                        store(stack, at - level, load(stack, at - level) + below)
                    store(parts, row, load(parts, row) + (now * load(stack, here) - then * passed))
                else:
                    passes, value = passed * (load(columns, row) > filled(tests[step, 0])), filled(tests[step, 1])
                    if steps[step, 0] == 0:
                        passes = passed - passes
                    store(stack, here, passes)
                    for q in range(terms.shape[1]):
                        at = here + 2 * q + 1
                        factor = filled(terms[step, q, 0]) + filled(terms[step, q, 1]) * passed
                        product = load(stack, at - level) * (factor + filled(terms[step, q, 2]) * passes)
                        store(stack, at, product)
                        store(stack, at + 1, product * value)

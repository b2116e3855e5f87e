"""Separating a component's speed from the conditions of the instances that it took part in.

log bandwidth = instance + component + noise, fitted with Huber's loss, which stragglers cannot
drag along.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

MAD_TO_SIGMA = 1.4826
# Below this, noise is taken as 1%: perfectly repeatable input must not give intervals of no width.
LEAST_NOISE = 0.01
_HUBER = 1.5
_ROUNDS = 6
_LARGEST_INVERSE = 2100


@dataclass(frozen=True)
class Effects:
    """`relative` is each measure without its group's level. The others are by component.

    Only members of one `clique` ever ran beside each other, directly or through others.
    `inflation` multiplies a variance that would hold if the groups' levels were known.
    """

    relative: Floats
    clique: Indices
    inflation: Floats


def fit_effects(component: Indices, group: Indices, value: Floats) -> Effects:
    """Both indices count from 0 without gaps; a group holds two or more components, once each."""
    counts, sizes = np.bincount(component), np.bincount(group)
    members, repeats = _distinct_groups(component, group)
    shares = repeats / members.sum(axis=1)
    laplacian = LinearOperator(
        (len(counts),) * 2,
        lambda x: (counts + 1e-6) * x - members.T @ (members @ x * shares),
        dtype=float,
    )
    level = _medians(group, value)
    effect = _medians(component, value - level[group])
    level = _medians(group, value - effect[component])
    for _ in range(_ROUNDS):
        residual = value - level[group] - effect[component]
        bound = _HUBER * noise_scale(residual[residual != 0])
        pull = residual.clip(-bound, bound)
        centred = pull - (np.bincount(group, pull) / sizes)[group]
        # Between products this short, further threads would only spin.
        with threadpool_limits(1, "blas"):
            step, _ = cg(
                laplacian,
                np.bincount(component, centred),
                rtol=1e-3,
                atol=1e-9,
                maxiter=60,
                M=sparse.diags_array(1 / counts),
            )
        effect += step
        level += np.bincount(group, pull - step[component]) / sizes

    clique = _cliques(members)
    # A group's level absorbs part of each member's noise, which residuals then understate.
    kept = np.bincount(component, 1 - 1 / sizes[group]) / counts
    return Effects(
        value - level[group], clique, _chain_inflation(members, repeats, counts, clique) / kept
    )


def noise_scale(residuals: Floats) -> float:
    spread = MAD_TO_SIGMA * float(np.median(np.abs(residuals))) if len(residuals) else 0
    return max(spread, LEAST_NOISE)


def _medians(index: Indices, value: Floats) -> Floats:
    frame = pl.DataFrame({"index": index, "value": value})
    return frame.group_by("index").median().sort("index")["value"].to_numpy().copy()


def _distinct_groups(component: Indices, group: Indices) -> tuple[sparse.csc_array, Indices]:
    """A row of ones for each set of components that met, and how often it did."""
    # An allocation keeps its nodes, so most sets recur. Sums of random words tell them apart.
    words = np.random.default_rng(0).integers(2**64, size=component.max() + 1, dtype=np.uint64)
    sums = np.zeros(group.max() + 1, np.uint64)
    np.add.at(sums, group, words[component])
    _, first, row, repeats = np.unique(
        sums, return_index=True, return_inverse=True, return_counts=True
    )
    kept = first[row][group] == group
    cells = (row[group[kept]], component[kept])
    return sparse.csc_array((np.ones(kept.sum()), cells)), repeats


def _cliques(members: sparse.csc_array) -> Indices:
    # Linking each member to one of its group is enough to join them all.
    group, component = members.nonzero()
    anyone = np.empty(members.shape[0], np.int64)
    anyone[group] = component
    shape = (members.shape[1],) * 2
    links = sparse.coo_array((np.ones(len(group)), (anyone[group], component)), shape)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def _chain_inflation(
    members: sparse.csc_array, repeats: Indices, counts: Indices, clique: Indices
) -> Floats:
    """Components that meet only their neighbours are compared along chains, where errors add up."""
    inflation = np.ones(len(counts))
    sizes = members.sum(axis=1)
    company = members.T @ (sizes * repeats)
    order = np.argsort(clique, kind="stable")
    for inside in np.split(order, np.flatnonzero(np.diff(clique[order])) + 1):
        size = len(inside)
        if size <= 2 or size > _LARGEST_INVERSE:
            continue
        if company[inside].sum() / counts[inside].sum() >= size / 2:
            continue
        rows = members[:, inside].T.tocsr()
        meetings = (rows.multiply(repeats / sizes).tocsr() @ rows.T).toarray()
        # Only the inverse's diagonal is needed, which Cholesky's factor gives with less work.
        with threadpool_limits(1, "blas"):
            factor = linalg.cholesky(np.diag(counts[inside]) - meetings + 1 / size)
            variances = (linalg.lapack.dtrtri(factor)[0] ** 2).sum(axis=1)
        inflation[inside] = (variances - 1 / size) * counts[inside]
    return inflation.clip(min=1)

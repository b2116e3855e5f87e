"""One fit of all that bears on a pair's bandwidth.

    log bandwidth = instance + load + target + server + node + noise

Each target has a speed of its own. Nodes and servers are expected to be alike, unless setting one
apart explains enough to pay for it. So forty nodes that each met one slow target once do not
become forty slow nodes. Residuals are clipped, after Huber, so that stragglers cannot drag the fit
along.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from iotwin.running.results.design import Design
from iotwin.running.results.grouped import Flags, Floats, Indices, means, medians

MAD_TO_SIGMA = 1.4826
# Below this, noise is taken as 1%: perfectly repeatable input must not give intervals of no width.
LEAST_NOISE = 0.01
# Precisions of the priors: of a component like the others, of one set apart, and of a load's slope.
_ALIKE, _APART, _SLOPE = 0.025**-2, 0.5**-2, 0.7**-2
# The log odds against setting a component apart as slow, and as fast.
_PRICE_OF_SLOW, _PRICE_OF_FAST = 3.0, 5.0
# What is expected of the noise within an instance, a run and a setting, until measures say more.
_USUAL_NOISE = (0.05, 0.2, 0.2)
# Each round's least bound on residuals. Clipping hard at once would take many rounds to converge.
_BOUNDS = (np.inf, 1.0, 0.5, 0.25, 0.0, 0.0)
_HUBER = 2.0
# The matrices are dense. Of many nodes, only those that stand out get a column.
_FEW_COLUMNS, _MOST_COLUMNS, _STANDS_OUT = 600, 2500, 2.5
_ROUNDS_THAT_CHOOSE = (0, 3)


@dataclass(frozen=True)
class Effects:
    """Components are numbered through all kinds, and `spans` has each kind's numbers.

    `fitted` lists those that have a column. They come first in `mean` and `covariance`, before the
    terms of the load. `load` and `residual` are by measure; the residual still holds the instance.
    """

    design: Design
    spans: dict[str, slice]
    effect: Floats
    load: Floats
    residual: Floats
    fitted: Indices
    is_apart: Flags
    mean: Floats
    covariance: Floats

    def errors(self, kind: str) -> Floats:
        """Of each one's log speed, given all else that had to be estimated; 0 without a column."""
        count = len(self.fitted)
        covaried = self._contrasts @ self.covariance
        variance = (covaried * self._contrasts).sum(axis=1)
        freed = _freeing(self.covariance.diagonal()[:count], self.is_apart)
        errors = np.zeros(len(self.effect))
        errors[self.fitted] = np.sqrt((variance + covaried.diagonal() ** 2 * freed).clip(min=0))
        return errors[self.spans[kind]]

    def rivals(self, kind: str, index: int) -> tuple[Indices, Floats, Floats, Floats] | None:
        """What if a component at the other end of its writes were at fault? For each such rival,
        its number, what that adds to this one's log speed and to the variance of it, and how much
        of that variance would go if the rival's speed were known."""
        found = np.flatnonzero(self.fitted == self.spans[kind].start + index)
        if not len(found):
            return None
        own, contrast = self.covariance[found[0]], self._contrasts[found[0]]
        freed = _freeing(own[found], self.is_apart[found])
        others = np.flatnonzero(self._is_node != self._is_node[found[0]])
        covaried = (contrast @ self.covariance + contrast @ own * freed * own)[others]
        mean = (self.mean + self.mean[found] * freed * own)[others]
        variance = (self.covariance.diagonal() + freed * own**2)[others]
        pull = covaried * _freeing(variance, self.is_apart[others])
        return (
            self.fitted[others],
            pull * mean,
            pull * covaried,
            (covaried / variance + pull) * covaried,
        )

    @cached_property
    def _is_node(self) -> Flags:
        nodes = self.spans["node"]
        return np.asarray((self.fitted >= nodes.start) & (self.fitted < nodes.stop))

    @cached_property
    def _contrasts(self) -> Floats:
        """A row for each column: its speed less that of its ordinary peers. A target is never seen
        without its server, nor a server without its targets, so each row holds both."""
        count = len(self.effect)
        whole = sparse.eye_array(count, format="csr")
        if "server" in self.spans:
            server = self.design.server_of_targets()
            targets = np.flatnonzero(server >= 0)
            cells = (targets, server[targets] + self.spans["server"].start)
            shares = 1 / np.bincount(server[targets])[server[targets]]
            whole += sparse.csr_array((np.ones(len(targets)), cells), whole.shape)
            whole += sparse.csr_array((shares, cells[::-1]), whole.shape)
        whole = whole[:, self.fitted]
        is_ordinary = abs(whole) @ self.is_apart == 0
        rows = whole[self.fitted].toarray()
        for span in self.spans.values():
            peers = np.arange(span.start, span.stop)
            peers = peers[is_ordinary[span]] if is_ordinary[span].any() else peers
            is_of_kind = (self.fitted >= span.start) & (self.fitted < span.stop)
            rows[is_of_kind] -= whole[peers].sum(axis=0) / max(len(peers), 1)
        return np.pad(rows, ((0, 0), (0, len(self.mean) - len(self.fitted))))


# Between products this short, further threads would only spin.
@threadpool_limits.wrap(1, "blas")  # type: ignore[untyped-decorator]
def fit_effects(design: Design) -> Effects:
    spans, taking_part = _incidence(design)
    groups = _nested(design.scopes)
    effect, slopes = np.zeros(taking_part.shape[1]), np.zeros(design.load.shape[1])
    is_apart, fitted = np.zeros(len(effect), bool), np.empty(0, np.int64)
    is_apart[spans["target"]] = True
    residual = design.log_bandwidth
    for number, bound in enumerate(_BOUNDS):
        pull, weights = _pulls(residual, groups, bound)
        score = taking_part.T @ pull
        if number in _ROUNDS_THAT_CHOOSE:
            information = taking_part.sum(axis=0) * np.mean(pull**2) + 1e-9
            chosen = _worth_a_column(score, information, fitted, spans["node"])
            if len(chosen) > len(fitted):
                fitted = chosen
                products = _products_within(taking_part[:, fitted], design.load, groups)
        product = np.tensordot(weights, products, 1)
        sums = np.r_[score[fitted], pull @ design.load] + product @ np.r_[effect[fitted], slopes]
        is_apart[fitted], mean, covariance = _set_apart(
            product, sums, is_apart[fitted], fitted < spans["target"].stop
        )
        effect[fitted], slopes = mean[: len(fitted)], mean[len(fitted) :]
        load = design.load @ slopes
        residual = design.log_bandwidth - load - taking_part @ effect
    return Effects(
        design, spans, effect, load, residual, fitted, is_apart[fitted], mean, covariance
    )


def noise_scale(residuals: Floats) -> float:
    spread = MAD_TO_SIGMA * float(np.median(np.abs(residuals))) if len(residuals) else 0
    return max(spread, LEAST_NOISE)


def _incidence(design: Design) -> tuple[dict[str, slice], sparse.csr_array]:
    """Each kind's columns, and a 1 for each component of each measure."""
    spans, start = {}, 0
    for kind, names in design.names.items():
        spans[kind] = slice(start, start := start + len(names))
    members = np.column_stack(list(design.members.values()))
    is_known = members >= 0
    columns = (members + [span.start for span in spans.values()])[is_known].astype(np.int32)
    ends = np.r_[0, is_known.sum(axis=1).cumsum()].astype(np.int32)
    return spans, sparse.csr_array((np.ones(len(columns)), columns, ends), (len(members), start))


def _nested(scopes: tuple[Indices, ...]) -> list[Indices]:
    """The instance of each measure, the run of each instance, and the setting of each run."""
    groups = [scopes[0]]
    for inner, outer in pairwise(scopes):
        groups.append(np.empty(inner.max() + 1, np.int64))
        groups[-1][inner] = outer
    return groups


def _pulls(residual: Floats, groups: list[Indices], least_bound: float) -> tuple[Floats, Floats]:
    """How hard each measure pulls on the fit, and the weight of a comparison in each scope.

    Measures are compared within their instance, instances within their run, and runs within
    their setting. Each scope has its own noise, so a busy moment weighs little.
    """
    if not groups:
        return np.zeros(len(residual)), np.empty(0)
    group, sizes = groups[0], np.bincount(groups[0])
    level = medians(group, residual)
    away = residual - level[group]
    # The middle member of a group is its median, and says nothing of the noise.
    bound = max(least_bound, _HUBER * noise_scale(away[np.abs(away) > 1e-6]))
    clipped = away.clip(-bound, bound)
    shift = means(group, clipped)
    freedom = len(group) - len(sizes)
    unclipped = max(1 - np.count_nonzero(clipped != away) / max(freedom, 1), 0.5)
    centred = (clipped - shift[group]) / unclipped
    variance = (centred @ centred + 2 * _USUAL_NOISE[-len(groups)] ** 2) / (freedom + 2)
    weight = 1 / max(variance, LEAST_NOISE**2)
    outer, weights = _pulls(level + shift, groups[1:], least_bound)
    return weight * centred + (outer / sizes)[group], np.r_[weight, weights]


def _products_within(members: sparse.csr_array, load: Floats, groups: list[Indices]) -> Floats:
    """For each scope, the products of the columns after each group's mean is taken out."""
    products = []
    for group in groups:
        sizes = np.bincount(group)
        averaging = sparse.csr_array((1 / sizes[group], (group, np.arange(len(group)))))
        whole, root = _squared(members, load), sparse.diags_array(sizes**0.5)
        members, load = averaging @ members, averaging @ load
        products.append(whole - _squared(root @ members, root @ load))
    return np.array(products)


def _squared(members: sparse.csr_array, load: Floats) -> Floats:
    """The two are kept apart, since the load's terms would take thrice the memory if sparse."""
    across = members.T @ load
    if members.nnz < 0.1 * members.shape[0] * members.shape[1]:
        among = (members.T @ members).toarray()
    else:
        dense = members.toarray()
        among = dense.T @ dense
    return np.block([[among, across], [across.T, load.T @ load]])


def _worth_a_column(score: Floats, information: Floats, fitted: Indices, nodes: slice) -> Indices:
    standing = np.abs(score) / np.sqrt(information + information**2 / _ALIKE)
    is_wanted = np.ones(len(score), bool)
    is_wanted[nodes] = (standing[nodes] > _STANDS_OUT) | (len(score) <= _FEW_COLUMNS)
    is_wanted[fitted], standing[fitted] = True, np.inf
    wanted = np.flatnonzero(is_wanted)
    return np.sort(wanted[np.argsort(-standing[wanted], kind="stable")[:_MOST_COLUMNS]])


def _freeing(variance: Floats, is_apart: Flags) -> Floats:
    """Setting a component apart adds this, times its column's outer product, to the covariance."""
    change = np.where(is_apart, 0, _ALIKE - _APART)
    return np.asarray(change / (1 - change * variance))


def _set_apart(
    product: Floats, sums: Floats, is_apart: Flags, stays: Flags
) -> tuple[Flags, Floats, Floats]:
    """Moves the component that gains most in or out, until none gains. With the result come the
    mean and the covariance of the columns' effects."""
    count, is_apart = len(is_apart), is_apart.copy()
    prior = np.r_[np.where(is_apart, _APART, _ALIKE), np.full(len(sums) - count, _SLOPE)]
    covariance = np.asfortranarray(linalg.inv(product + np.diag(prior)))
    mean = covariance @ sums
    for _ in range(4 * count):
        sign = np.where(is_apart, -1, 1)
        change = sign * (_ALIKE - _APART)
        left = 1 - change * covariance.diagonal()[:count]
        price = np.where(mean[:count] < 0, _PRICE_OF_SLOW, _PRICE_OF_FAST)
        gain = (change * mean[:count] ** 2 / left - np.log(left)) / 2
        gain -= sign * (np.log(_ALIKE / _APART) / 2 + price)
        gain[stays] = 0
        if gain[best := gain.argmax()] < 1e-6:
            break
        column, step = covariance[:, best].copy(), change[best] / left[best]
        mean += step * mean[best] * column
        covariance = linalg.blas.dger(step, column, column, a=covariance, overwrite_a=True)
        is_apart[best] ^= True
    return is_apart, mean, covariance

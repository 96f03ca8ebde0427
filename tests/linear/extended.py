"""A model's loss and its minimum in 90-digit decimals, where no conditioning that float64 can hold matters.

Only products with the design need those digits. A row's loss is well conditioned in its score, so it stays in float64.
"""

from decimal import Decimal, localcontext

import numpy as np
from scipy import special

from tests.linear.references import row_losses

DIGITS = 90
decimals = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def slopes_and_curvatures(kind, y, z):
    """Each row's gradient and Hessian by its scores."""
    if z.shape[1] > 1:
        p, eye = special.softmax(z, axis=1), np.eye(z.shape[1])
        return p - eye[y.astype(int)], p[:, :, None] * (eye - p[:, None, :])
    y = y[:, None]
    if kind == "linear":
        r, h = z - y, np.ones(z.shape)
    elif kind in ("logistic", "binomial"):
        r, h = special.expit(z) - y, special.expit(z) * special.expit(-z)
    else:
        power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}[kind]
        up, down = np.exp((2 - power) * z), y * np.exp((1 - power) * z)
        r, h = up - down, (2 - power) * up + (power - 1) * down
    return r, h[:, :, None]


class ExtendedModel:
    """The rows are `X[index]`, so that a long table costs as little as its distinct rows.

    The targets are `level + y`. A flat `x` holds, score by score, the weights and then the intercept.
    """

    def __init__(self, kind, X, index, y, weights, width, l1, l2, lower, upper, intercept=True, level=0.0):
        self.kind, self.index, self.y, self.width, self.level = kind, index, y, width, Decimal(level)
        self.design, self.shares = decimals(np.column_stack([X, np.ones(len(X))])), weights / weights.sum()
        ends = (0, 0, -np.inf, np.inf) if intercept else (0, 0, 0, 0)
        self.l1, self.l2, self.lower, self.upper = (
            decimals(np.tile(np.append(np.broadcast_to(each, X.shape[1]), end), width))
            for each, end in zip((l1, l2, lower, upper), ends, strict=True)
        )

    def loss(self, x):
        with localcontext(prec=DIGITS), np.errstate(all="ignore"):
            z = self._scores(x)
            mean = self.shares @ row_losses(self.kind, self.y, z if self.width > 1 else z[:, 0])
            return mean + float(self.l1 @ np.abs(x) + self.l2 @ x**2 / 2)

    def minimum(self):
        """The least loss that proximal Newton steps reach. It is attained, so the true minimum is no higher."""
        with localcontext(prec=DIGITS):
            x = decimals(np.zeros(self.l1.size))
            x[-1] += self.level
            x = np.clip(x, self.lower, self.upper)
            value = self.loss(x)
            for _ in range(80):
                step = self._step(x, *self._derivatives(x))
                trials = (x + step / 4**halvings for halvings in range(12))
                lower = next((trial for trial in trials if self.loss(trial) < value), None)
                if lower is None:
                    break
                x, value = lower, self.loss(lower)
        return value

    def _scores(self, x):
        scores = self.design @ x.reshape(self.width, -1).T
        return (scores - (scores[:, :1] if self.width > 1 else self.level)).astype(float)[self.index]

    def _derivatives(self, x):
        r, h = slopes_and_curvatures(self.kind, self.y, self._scores(x))
        A, scores = self.design, range(self.width)

        def summed(values):
            return decimals(np.bincount(self.index, self.shares * values, len(A)))

        gradient = np.concatenate([summed(r[:, k]) @ A for k in scores]) + self.l2 * x
        hessian = np.block([[(A.T * summed(h[:, k, m])) @ A for m in scores] for k in scores])
        # Softmax's rows sum to zero only to float64's precision, which must not pass for curvature or slope.
        for k in scores if self.width > 1 else ():
            own = slice(k * A.shape[1], (k + 1) * A.shape[1])
            hessian[own, own] -= hessian[own].reshape(A.shape[1], self.width, -1).sum(axis=1)
        if self.width > 1:
            table = (gradient - self.l2 * x).reshape(self.width, -1)
            gradient = (table - table.sum(axis=0) / self.width).ravel() + self.l2 * x
        return gradient, hessian + np.diag(self.l2 + hessian.diagonal() * Decimal("1e-55") + Decimal("1e-200"))

    def _step(self, x, gradient, hessian):
        """To the minimum of the quadratic model with the kinks and bounds, by an active set."""
        target, signs = x.copy(), np.array([(value > 0) - (value < 0) for value in x], object)
        free = (x > self.lower) & (x < self.upper) & ((x != 0) | (self.l1 == 0))
        for _ in range(20 * x.size):
            move = decimals(np.zeros(x.size))
            move[free] = -solve(hessian[free][:, free], (gradient + hessian @ (target - x) + self.l1 * signs)[free])
            stops = [((edge - target[j]) / move[j], j, edge) for j, edge in self._edges(move, signs)]
            length, j, edge = min(stops, default=(1, 0, 0))
            target = target + min(length, 1) * move
            if length < 1:
                target[j], free[j] = edge, False
                continue
            slope = gradient + hessian @ (target - x)
            up = np.where(target < self.upper, -slope - np.where(target < 0, -self.l1, self.l1), 0)
            down = np.where(target > self.lower, slope - np.where(target > 0, -self.l1, self.l1), 0)
            eagerness = np.maximum(np.maximum(up, down), 0) ** 2 / hessian.diagonal() * ~free
            if eagerness[j := np.argmax(eagerness)] < Decimal("1e-60"):
                break
            free[j], signs[j] = True, 1 if (target[j] or up[j]) > 0 else -1
        return target - x

    def _edges(self, move, signs):
        for j in np.flatnonzero(move != 0):
            edge = self.upper[j] if move[j] > 0 else self.lower[j]
            if self.l1[j] and signs[j] * move[j] < 0:
                edge = min(edge, 0) if move[j] > 0 else max(edge, 0)
            yield j, Decimal(edge)


def solve(matrix, right):
    """Gauss-Jordan elimination, for a positive definite matrix."""
    table = np.column_stack([matrix, right])
    for j in range(len(table)):
        row = table[j] / table[j, j]
        table -= np.outer(table[:, j], row)
        table[j] = row
    return table[:, -1]

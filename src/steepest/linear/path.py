"""Fits along a falling penalty, each started from the last, and the choice among them by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steepest.arrays import Array, Vector
from steepest.core.settings import make_settings
from steepest.errors import InputError
from steepest.linear.auto import AutoFit
from steepest.linear.objective import LinearObjective
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem
from steepest.rows.block import Block
from steepest.rows.sums import loss_sum

STEPS_PER_DECADE = 3
FOLD_TOLERANCE = 1e-6
FOLD_STEPS = 100
RISES_BEFORE_STOPPING = 3

Split = tuple[Callable[[Block], Block], Callable[[Block], Block]]
"""What turns a block into its training rows, and into its held-out rows: each zeroes the others' weights."""


@dataclass(frozen=True)
class PenaltyPath:
    """The fit at each of `alphas`, strongest first. `coef` and `intercept` stack the estimator's own."""

    alphas: Vector
    coef: Array
    intercept: Array
    verdicts: tuple[str, ...]


@dataclass(frozen=True)
class CrossValidation:
    """The mean held-out loss at each penalty that was tried, strongest first."""

    alphas: Vector
    losses: Vector

    @property
    def best(self) -> float:
        return float(self.alphas[np.argmin(self.losses)])


def candidate_alphas(problem: Problem, penalty: Penalty) -> Vector:
    """From a penalty that leaves next to nothing of any weight, down to one that the data hardly feels."""
    weights = np.ones(problem.rows.n_columns) if penalty.weights is None else penalty.weights
    penalised = (weights > 0) & (problem.moments.variance > 0)
    if not penalised.any():
        return np.ones(1)
    bend = max(float(problem.family.information(problem.totals.mean).max()), 1e-12)
    spread, weights = problem.spread[penalised], weights[penalised]
    ends = []
    if penalty.l1_ratio < 1:
        curvatures = bend * spread**2 / weights / (1 - penalty.l1_ratio)
        ends.append(
            (30 * curvatures.max(), 1e-3 * np.quantile(curvatures, 0.02) * min(1, 100 / problem.totals.counted) ** 0.5)
        )
    if penalty.l1_ratio > 0:
        null = LinearObjective(problem, Penalty(0.0), 1.0, problem.origin).evaluate(problem.null_model())
        if not null.finite:
            problem.refuse_values()
        slopes = np.abs(problem.predictor(null.gradient, problem.origin).weights).max(axis=0)[penalised]
        strongest = float((slopes / weights).max()) / penalty.l1_ratio or 1.0
        noise = np.sqrt(2 * null.value * bend / problem.totals.counted) * np.quantile(spread / weights, 0.02)
        ends.append((strongest * (1 + 1e-9), min(0.01 * noise / penalty.l1_ratio or np.inf, 1e-3 * strongest)))
    strongest, weakest = np.min(ends, axis=0)
    return np.geomspace(strongest, weakest, min(int(STEPS_PER_DECADE * np.log10(strongest / weakest)) + 2, 100))


def cross_validate(problem: Problem, penalty: Penalty, splits: Sequence[Split]) -> CrossValidation:
    """Walk every fold down the same penalties, until the held-out loss has clearly turned upwards."""
    alphas = candidate_alphas(problem, penalty)
    folds = [_held_out_losses(problem, penalty, alphas, split) for split in splits]
    losses: list[float] = []
    for sums in zip(*folds, strict=True):
        loss, weight = np.sum(sums, axis=0)
        losses.append(loss / weight if np.isfinite(loss) else np.inf)
        recent = np.array(losses[-RISES_BEFORE_STOPPING - 1 :])
        # Columns of smaller scale come in later, so a rise from overfitting the large ones proves nothing yet.
        all_in = alphas[len(losses) - 1] < alphas[-1] * 1e4
        if all_in and recent.size > RISES_BEFORE_STOPPING and (recent[1:] > recent[:-1]).all():
            break
    return CrossValidation(alphas[: len(losses)], np.array(losses))


def _held_out_losses(problem: Problem, penalty: Penalty, alphas: Vector, split: Split) -> Iterator[tuple[float, float]]:
    training = problem.on(problem.rows.changed(split[0]), problem.pilot)
    held_out = problem.on(problem.rows.changed(split[1]))
    if not (training.totals.weight > 0 and held_out.totals.weight > 0):
        raise InputError(f"cv leaves a fold with no rows to train or test on; there are {problem.totals.counted}")
    settings = make_settings(max_iter=FOLD_STEPS)
    fit = AutoFit(training, replace(penalty, alpha=alphas[0]), 1.0, FOLD_TOLERANCE)
    point = fit.evaluate_at(training.null_model(), training.origin)
    if not point.finite:
        problem.refuse_values()
    for alpha in alphas:
        point = fit.run_roughly(fit.repenalise(replace(penalty, alpha=alpha), point), settings)
        task = partial(loss_sum, family=problem.family, predictor=fit.objective.predictor(point.x))
        yield held_out.rows.total(task)[0], held_out.totals.weight


def random_splits(problem: Problem, count: int) -> list[Split]:
    """`count` folds of shuffled rows, with each class spread evenly among them."""
    deal = partial(_dealt, count=count, seed=problem.seed, by_class=problem.family.classes)
    return [(partial(deal, fold=fold, held=False), partial(deal, fold=fold, held=True)) for fold in range(count)]


def given_splits(n_rows: int, pairs: Sequence[tuple[Array, Array]]) -> list[Split]:
    """From the row numbers that a scikit-learn splitter gives."""
    counts = np.zeros((len(pairs), 2, n_rows), np.float32)
    for fold, pair in zip(counts, pairs, strict=True):
        for side, rows in zip(fold, pair, strict=True):
            np.add.at(side, rows, 1)
    return [(partial(_counted, counts=fold[0]), partial(_counted, counts=fold[1])) for fold in counts]


def _dealt(block: Block, count: int, seed: int, by_class: bool, fold: int, held: bool) -> Block:
    order = np.random.default_rng([seed, block.first_row]).permutation(block.n_rows)
    if by_class:
        order = order[block.y[order].astype(np.uint16).argsort(kind="stable")]
    factors = np.full(block.n_rows, float(not held))
    factors[order[(fold - block.first_row) % count :: count]] = held
    return block.reweighted(factors)


def _counted(block: Block, counts: Array) -> Block:
    return block.reweighted(counts[block.first_row : block.first_row + block.n_rows])

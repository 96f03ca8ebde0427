"""Training as the flags of `steepest fit` ask.

This goes straight to the objective that the estimators wrap, since loading scikit-learn would take longer
than most fits.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.arrays import Array, Matrix, Vector
from steepest.cli.descent_flags import Flags
from steepest.cli.outcome import until_interrupted
from steepest.cli.terminal import working
from steepest.cli.values import named_bounds, named_numbers, number
from steepest.cli.wording import reword_summary
from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.core.settings import Settings
from steepest.encoding.columns import Categorical
from steepest.encoding.names import label_key, listing, name_key, quoted
from steepest.errors import InputError, check_number
from steepest.files.dataset import Dataset
from steepest.files.design import Design
from steepest.files.indexed import AnyEncoding
from steepest.linear.estimators.inputs import as_alpha
from steepest.linear.estimators.sources import rows_of
from steepest.linear.estimators.targets import class_factors, weigh_classes
from steepest.linear.inference.standard_errors import Request, summarise
from steepest.linear.path import cross_validate, random_splits
from steepest.linear.penalty import Penalty
from steepest.linear.problem import Problem
from steepest.linear.training import train
from steepest.rows.sources.base import Rows
from steepest.rows.sources.streamed import SpilledRows
from steepest.rows.threads import count_threads, single_threaded_blas


@dataclass(frozen=True)
class Trained:
    """`coef` has a row for each score. `weight` is the rows' total, which relates alpha to C."""

    coef: Matrix
    intercept: Vector
    penalty: Penalty
    weight: float
    result: Result
    summary: Summary


def train_model(design: Design, data: Dataset, encoding: AnyEncoding, settings: Settings, flags: Flags) -> Trained:
    with np.errstate(all="ignore"), single_threaded_blas():
        problem = _problem(design, data, encoding, settings.seed, flags)
        start, penalty = _start(problem, encoding, flags), _penalty(encoding, flags)
        alpha = _alpha(data, problem.totals.weight, flags)
        if alpha is None:
            alpha = _cross_validated(problem, penalty, flags["cv"])
        penalty = replace(penalty, alpha=alpha)
        gain = problem.totals.weight if flags["reduction"] == "sum" else 1.0
        # Where there will be standard errors, the coefficients are worth all their digits.
        result = until_interrupted(lambda: train(problem, penalty, settings, gain, start, not alpha))
        summary = reword_summary(summarise(result.objective, result, data.target.labels, Request("auto")))
        coef, intercept, _ = problem.predictor(result.x.copy(), problem.origin)
    return Trained(coef, intercept, penalty, problem.totals.weight, result, summary)


def _problem(design: Design, data: Dataset, encoding: AnyEncoding, seed: int, flags: Flags) -> Problem:
    target, threads = data.target, count_threads(flags["n_jobs"])
    family = target.family
    if flags["offset"] is not None and family.width > 1:
        raise InputError("--offset cannot be used with more than two classes")
    rows: Rows = (
        rows_of(*design[0], threads, family.width)
        if len(design) == 1
        else SpilledRows(design, threads, data.blocks.budget.working)
    )
    factors = class_factors(rows, target.labels, _class_weight(target.classes, flags["class_weight"]))
    rows = rows if factors is None else weigh_classes(rows, factors)
    return Problem.survey(rows, family, not flags["no_intercept"], encoding.features, seed)


def _class_weight(classes: Categorical | None, text: str | None) -> str | dict[str, float] | None:
    """As the estimator takes it, by the classes' own spellings."""
    if text is not None and classes is None:
        raise InputError("--class-weight is for a logistic model")
    if text is None or classes is None or text == "balanced":
        return text
    known, factors = {label_key(level, classes.merge_case): level for level in classes.levels}, {}
    for label, factor in named_numbers("--class-weight", [text]).items():
        if (key := label_key(label, classes.merge_case)) not in known:
            raise InputError(f"--class-weight: {quoted(label)} is not among {listing(classes.levels)}")
        factors[known[key]] = check_number("--class-weight", factor, above_zero=True)
    return factors


def _alpha(data: Dataset, weight: float, flags: Flags) -> float | None:
    """None asks for cross-validation. The defaults are the estimators': C=1 for classes, else no penalty."""
    text, inverse_text = flags["alpha"], flags["inverse_alpha"]
    if inverse_text is not None and (text is not None or not data.target.classes):
        raise InputError("--C is for a logistic model, in place of --alpha")
    if text is not None or not data.target.classes:
        return as_alpha("--alpha", number("--alpha", text or "0", ["cv"]))
    return as_alpha("--C", number("--C", inverse_text or "1", ["cv"]), weight)


def _cross_validated(problem: Problem, penalty: Penalty, folds: int) -> float:
    try:
        with working(f"Choosing the penalty over {folds} folds"):
            return cross_validate(problem, penalty, random_splits(problem, folds)).best
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            "Interrupted while cross-validation chose the penalty, so there is no model and nothing was "
            "written. Fewer folds (--cv 3) or a number for --alpha take less time."
        ) from None


def _penalty(encoding: AnyEncoding, flags: Flags) -> Penalty:
    """All of the penalty but its strength."""
    penalty = Penalty(0.0, check_number("--l1-ratio", flags["l1_ratio"]))
    if given := named_numbers("--penalty-weights", flags["penalty_weights"]):
        factors = {name: check_number("--penalty-weights", factor) for name, factor in given.items()}
        penalty = replace(penalty, weights=_by_feature("--penalty-weights", factors, encoding, 1.0))
    if flags["bounds"]:
        lower, upper = _by_feature("--bounds", named_bounds(flags["bounds"]), encoding, (-math.inf, math.inf)).T
        penalty = replace(penalty, bounds=(lower, upper))
    return penalty


def _start(problem: Problem, encoding: AnyEncoding, flags: Flags) -> Vector | None:
    """Whatever `--start` does not name starts at zero."""
    if not (start := named_numbers("--start", flags["start"])):
        return None
    if problem.family.width > 1:
        raise InputError("--start cannot be used with more than two classes")
    if not all(map(math.isfinite, start.values())):
        raise InputError("--start must hold finite numbers")
    intercept = start.pop("intercept", 0.0) if problem.fit_intercept else 0.0
    return problem.flatten(_by_feature("--start", start, encoding, 0.0), intercept)


def _by_feature(flag: str, given: Mapping[str, Any], encoding: AnyEncoding, default: Any) -> Array:
    """A value for each feature. The name of a column of categories stands for all its features."""
    exact = {feature: [place] for place, feature in enumerate(encoding.features)}
    for column in encoding.columns:
        exact.setdefault(column.name, [exact[feature][0] for feature in column.features])
    loose = {name_key(name): places for name, places in exact.items()}
    values = np.full((encoding.width, *np.shape(default)), default)
    for name, value in given.items():
        places = exact.get(name) or loose.get(name_key(name))
        if places is None:
            raise InputError(
                f"{flag}: the model has no feature {quoted(name)}. It has {listing(encoding.features, 30)}."
            )
        values[places] = value
    return values

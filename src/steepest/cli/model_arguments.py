"""The flags of `steepest fit` as an estimator's arguments."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from steepest.arrays import Array, Vector
from steepest.cli.descent_flags import Flags
from steepest.cli.values import named_bounds, named_numbers, number
from steepest.errors import InputError, check_number
from steepest.tables.columns import Plan
from steepest.tables.dataset import Dataset
from steepest.tables.names import label_key, listing, name_key, quoted


def estimator_arguments(flags: Flags, data: Dataset, plan: Plan) -> dict[str, Any]:
    arguments = {
        name: flags[name] for name in ("l1_ratio", "cv", "reduction", "n_jobs") if flags[name] is not None
    }
    if flags["penalty_weights"]:
        factors = named_numbers("--penalty-weights", flags["penalty_weights"])
        arguments["penalty_weights"] = _by_feature("--penalty-weights", factors, plan, 1.0)
    if flags["bounds"]:
        bounds = _by_feature("--bounds", named_bounds(flags["bounds"]), plan, (-math.inf, math.inf))
        arguments["bounds"] = bounds.tolist()
    class_weights = _class_weights(flags["class_weight"], data)
    if class_weights is not None:
        arguments["class_weight"] = dict(enumerate(class_weights.tolist()))
    fixed = {"fit_intercept": not flags["no_intercept"], "standard_errors": True}
    return arguments | _penalty(flags, data, class_weights) | fixed


def start_arguments(flags: Flags, data: Dataset, plan: Plan) -> dict[str, Any]:
    """Whatever `--start` does not name starts at zero."""
    if not flags["start"]:
        return {}
    classes = data.target.classes
    if classes and len(classes.levels) > 2:
        raise InputError("--start cannot be used with more than two classes")
    start = named_numbers("--start", flags["start"])
    intercept = start.pop("intercept", None)
    if intercept is not None and flags["no_intercept"]:
        raise InputError("--start names the intercept, which --no-intercept leaves out")
    return {"coef_init": _by_feature("--start", start, plan, 0.0), "intercept_init": intercept}


def _penalty(flags: Flags, data: Dataset, class_weights: Vector | None) -> dict[str, Any]:
    alpha, inverse = flags["alpha"], flags["inverse_alpha"]
    if inverse is not None and (alpha is not None or not data.target.classes):
        raise InputError("--C is for a logistic model, in place of --alpha")
    if inverse is not None:
        return {"C": number("--C", inverse, ["cv"])}
    if alpha is None:
        return {}
    if (alpha := number("--alpha", alpha, ["cv"])) != "cv":
        check_number("--alpha", alpha)
    if not data.target.classes:
        return {"alpha": alpha}
    if isinstance(alpha, str):
        return {"C": alpha}
    total = _class_totals(data) @ (
        np.ones(len(data.target.classes.levels)) if class_weights is None else class_weights
    )
    return {"C": 1 / (alpha * float(total)) if alpha * total else math.inf}


def _class_totals(data: Dataset) -> Vector:
    return np.bincount(data.training.y.astype(np.intp), data.training.weights).astype(float)


def _class_weights(text: str | None, data: Dataset) -> Vector | None:
    if text is None:
        return None
    if not (classes := data.target.classes):
        raise InputError("--class-weight is for a logistic model")
    totals = _class_totals(data)
    if text == "balanced":
        return np.asarray(totals.mean() / np.where(totals > 0, totals, 1.0))
    places = {label_key(level, classes.merge_case): place for place, level in enumerate(classes.levels)}
    weights = np.ones(len(places))
    for label, weight in named_numbers("--class-weight", [text]).items():
        if (key := label_key(label, classes.merge_case)) not in places:
            raise InputError(
                f"--class-weight: {quoted(label)} is not among the classes, {listing(classes.levels)}"
            )
        weights[places[key]] = weight
    return weights


def _by_feature(flag: str, given: Mapping[str, Any], plan: Plan, default: Any) -> Array:
    """A value for each feature. The name of a column of categories stands for all its features."""
    exact = {feature: [place] for place, feature in enumerate(plan.features)}
    for column in plan.columns:
        exact.setdefault(column.name, [exact[feature][0] for feature in column.features])
    loose = {name_key(name): places for name, places in exact.items()}
    values = np.full((plan.width, *np.shape(default)), default)
    for name, value in given.items():
        places = exact.get(name) or loose.get(name_key(name))
        if places is None:
            raise InputError(
                f"{flag}: the model has no feature {quoted(name)}. It has {listing(plan.features, 30)}."
            )
        values[places] = value
    return values

"""`steepest fit` for the four linear models."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import steepest
from steepest.arrays import Matrix, Vector
from steepest.cli.descent_flags import Flags, descent_arguments
from steepest.cli.file_flags import describe_reading, every_name, read_file
from steepest.cli.fit_report import Fit
from steepest.cli.model_arguments import estimator_arguments, start_arguments
from steepest.cli.outcome import until_interrupted
from steepest.descent.inference import Summary
from steepest.errors import InputError
from steepest.tables.dataset import Dataset, prepare
from steepest.tables.features import Choices, learn_plan
from steepest.tables.libsvm import LABEL
from steepest.tables.limits import MOST_COEFFICIENTS, check_limit
from steepest.tables.model import ESTIMATORS, Label, Reading, SavedModel
from steepest.tables.names import counted, is_number, listing, quoted
from steepest.tables.quality import measure
from steepest.tables.table import Table


def fit_model(file: str, flags: Flags) -> Fit:
    descent = descent_arguments(flags)
    table, choices = _read(file, flags)
    data = prepare(table, choices, flags["model"], flags["holdout"], flags["random_state"] or 0)
    plan, column_notes = learn_plan(table, choices, data.training.rows, data.training.weights)
    labels = data.target.classes.levels if data.target.classes else ()
    check_limit("coefficients", plan.width * max(len(labels), 1), MOST_COEFFICIENTS)

    estimator = getattr(steepest, ESTIMATORS[data.target.model])(
        **descent, **estimator_arguments(flags, data, plan)
    )
    matrix = plan.matrix(table, data.training.rows)
    _train(estimator, matrix, data, feature_names=plan.features, **start_arguments(flags, data, plan))
    coef, intercept = _coefficients(estimator)
    saved = SavedModel(
        model=data.target.model,
        plan=plan,
        coef=coef,
        intercept=intercept,
        classes=_typed(labels),
        labels=labels,
        target=data.target.name,
        offset=choices.offset and table.find([choices.offset])[0],
        reading=Reading.of(table),
    )
    summary = _named_by_label(estimator.summary(), saved, not flags["no_intercept"])
    return Fit(
        notes=[*describe_reading(table, flags), *data.notes, *column_notes],
        description=_describe(saved, estimator, flags),
        result=estimator.result_,
        summary=summary,
        quality=_measure_parts(saved, table, data, matrix),
        fields=_json_fields(saved, estimator, summary) if flags["as_json"] else {},
        saved=saved,
    )


def _read(file: str, flags: Flags) -> tuple[Table, Choices]:
    named = {name: flags[name] for name in ("weight", "offset", "features", "drop", "categorical", "case")}
    choices = Choices(flags["target"] or LABEL, **named)
    wanted = tuple(choices.roles) if flags["target"] else ()
    table = read_file(
        file, flags, wanted=wanted, as_written=(choices.target, *every_name(choices.categorical))
    )
    if table.sparse is None and not flags["target"]:
        raise InputError(f"pass --target with the column to predict: one of {listing(table.columns, 30)}")
    return table, choices if table.sparse is None else replace(choices, target=LABEL)


def _train(estimator: Any, matrix: Any, data: Dataset, **arguments: Any) -> None:
    part = data.training
    y = part.y.astype(np.intp) if data.target.classes else part.y
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The verdict is printed instead.
        until_interrupted(lambda: estimator.fit(matrix, y, part.weights, offset=part.offset, **arguments))


def _typed(labels: tuple[str, ...]) -> tuple[Label, ...]:
    """Classes as Python would hold them. A code with a leading zero stays text."""
    if all(re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,17})", label) for label in labels):
        return tuple(map(int, labels))
    if all(is_number(label) and not re.match(r"[+-]?0[0-9]", label) and len(label) < 18 for label in labels):
        return tuple(map(float, labels))
    if {label.lower() for label in labels} == {"false", "true"}:
        return False, True
    return labels


def _coefficients(estimator: Any) -> tuple[Matrix, Vector]:
    """Standard errors of several classes are for differences from the first, which predict the same."""
    coef, intercept = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
    if len(coef) > 1 and estimator.summary().stderr is not None:
        return coef - coef[0], intercept - intercept[0]
    return coef, intercept


def _named_by_label(summary: Summary, saved: SavedModel, has_intercept: bool) -> Summary:
    """The estimator knows classes only by their places."""
    if len(saved.labels) <= 2:
        return summary
    first = 0 if summary.stderr is None else 1
    names = [*["intercept"] * has_intercept, *saved.plan.features]
    estimate = np.column_stack([saved.intercept, saved.coef])[first:, -len(names) :].ravel()
    labels = [f"{label} vs {saved.labels[0]}" if first else label for label in saved.labels[first:]]
    return replace(
        summary, names=[f"{label}: {name}" for label in labels for name in names], estimate=estimate
    )


def _describe(saved: SavedModel, estimator: Any, flags: Flags) -> str:
    of = quoted(saved.target or "")
    if len(saved.labels) == 2:
        of += f" being {quoted(saved.labels[1])} and not {quoted(saved.labels[0])}"
    elif saved.labels:
        of += f" in {len(saved.labels)} classes, {listing(saved.labels)}"
    penalty = "none"
    if estimator.alpha_:
        inverse = f" (C={estimator.C_:.6g})" if saved.labels else ""
        chosen = ", chosen by cross-validation" if "cv" in (flags["alpha"], flags["inverse_alpha"]) else ""
        penalty = f"alpha={estimator.alpha_:.6g}{inverse}{chosen}, l1_ratio={estimator.l1_ratio:g}"
        penalty += "; --alpha 0 turns it off"
    return (
        f"Model: {saved.model}, for {of}, from {counted(saved.plan.width, 'feature')}.\nPenalty: {penalty}."
    )


def _measure_parts(
    saved: SavedModel, table: Table, data: Dataset, matrix: Any
) -> dict[str, dict[str, float]]:
    quality = {}
    for name, part in data.parts.items():
        if part is data.training:
            scores = matrix @ saved.coef.T + saved.intercept
        else:
            scores = saved.score_table(table, part.rows)[0]
        if part.offset is not None:
            scores += part.offset[:, None]
        quality[name] = {"rows": len(part.y), **measure(saved.model, scores, part.y, part.weights)}
    return quality


def _json_fields(saved: SavedModel, estimator: Any, summary: Summary) -> dict[str, Any]:
    """With more than two classes, each number becomes an object with one for each class."""

    def by_class(values: list[float]) -> Any:
        return values[0] if len(values) == 1 else dict(zip(saved.labels, values, strict=True))

    def by_feature(matrix: Any) -> dict[str, Any]:
        return dict(zip(saved.plan.features, map(by_class, matrix.T.tolist()), strict=True))

    errors = None
    if summary.stderr is not None:
        errors = summary.stderr.reshape(max(len(saved.coef) - 1, 1), -1)
        errors = np.pad(errors, ((len(saved.coef) - len(errors), 0), (0, 0)))
    has_intercept = errors is not None and errors.shape[1] > saved.plan.width
    return {
        "model": saved.model,
        "classes": list(saved.labels) or None,
        "alpha": float(estimator.alpha_),
        "l1_ratio": float(estimator.l1_ratio),
        "intercept": by_class(saved.intercept.tolist()),
        "coefficients": by_feature(saved.coef),
        "intercept_stderr": by_class(errors[:, 0].tolist()) if errors is not None and has_intercept else None,
        "stderr": None if errors is None else by_feature(errors[:, -saved.plan.width :]),
    }

"""Saving a model as versioned JSON, and opening it again."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from steepest.encoding.columns import Encoding, Numeric
from steepest.errors import InputError
from steepest.files.model import SavedCurve, SavedModel, Uncertainty
from steepest.files.model_format import FORMAT, VERSION, decode, encode
from steepest.output import write_atomically


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, which holds no code and no rows. A failure leaves an old file whole.

    Parameters
    ----------
    model : estimator, fitted curve or loaded model
        An estimator is saved with the encoding of its frame. One that was fitted on an array has columns named
        `x0`, `x1` and so on, unless it was given `feature_names`.
    path : str or path
        The file to write.

    Raises
    ------
    InputError
        If the model is not fitted, or the file cannot be written.

    See Also
    --------
    load
    """
    content = encode(_as_saved(model))
    try:
        fields = [f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items()]
    except ValueError:
        raise InputError("model has values that are not finite, so it cannot be saved") from None
    with write_atomically(path) as file:
        file.write(("{\n" + ",\n".join(fields) + "\n}\n").encode())


def load(path: str | os.PathLike[str]) -> SavedModel | SavedCurve:
    """Open a file that `save` or `steepest fit --out` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The file to read.

    Returns
    -------
    SavedModel or SavedCurve
        It has `predict` and, for a classifier, `predict_proba`. They take a raw frame, a dict of columns or a list
        of records.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or comes from a newer release.
    """
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not a steepest model, or is damaged: it is not valid JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a steepest model")
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged: it has no valid version")
    if version > VERSION:
        raise InputError(
            f"{path} is a version {version} model from a newer steepest; "
            f"this one reads up to version {VERSION}. Upgrade steepest."
        )
    try:
        return decode(content)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _as_saved(model: Any) -> SavedModel | SavedCurve:
    if isinstance(model, SavedModel | SavedCurve):
        return model
    curve = getattr(model, "curve", model)
    if all(hasattr(curve, name) for name in ("formula", "params", "columns")):
        if getattr(curve, "function", None) is not None:
            raise InputError("a curve that is a Python function cannot be saved; write it as a formula, or pickle it")
        return SavedCurve(curve)
    if not any(base.__module__.startswith("steepest.linear.") for base in type(model).__mro__):
        raise InputError(f"model must be a steepest estimator or curve; got {type(model).__name__}")
    if not hasattr(model, "coef_"):
        raise InputError("model is not fitted; call fit before saving it")
    return _from_estimator(model)


def _from_estimator(estimator: Any) -> SavedModel:
    coef = np.atleast_2d(estimator.coef_)
    names = estimator._names or [f"x{place}" for place in range(coef.shape[1])]
    classes = tuple(getattr(label, "item", lambda label=label: label)() for label in getattr(estimator, "classes_", ()))
    if not all(isinstance(label, str | int | float) for label in classes):
        raise InputError("model's classes must be text, numbers or booleans to be saved")
    encoding = estimator.encoding_ or Encoding(tuple(map(Numeric, names)))
    if len(set(encoding.names)) < len(encoding.names):
        raise InputError("model has two columns of one name, so it cannot be saved")
    # A series keeps its name through np.log, so that name does not say which column holds the offset.
    offsets, labels = dict.fromkeys(estimator.offsets_), tuple(map(str, classes))
    family, intercept = estimator.family_, np.atleast_1d(estimator.intercept_)
    uncertainty = Uncertainty.of(getattr(estimator, "summary_", None), family)
    return SavedModel(family, encoding, coef, intercept, classes, labels, offsets=offsets, uncertainty=uncertainty)

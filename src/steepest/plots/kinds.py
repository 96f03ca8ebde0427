"""The kinds of picture and of file, known without loading a drawing library."""

import os
from pathlib import Path

from steepest.errors import InputError

KINDS = "overview", "surface", "contour", "curve", "history", "loss", "gradient", "fit", "residuals", "sweep"
DATA_KINDS = "fit", "residuals"
FORMATS = "png", "svg", "pdf", "gif"
STILL_KINDS = "residuals", "sweep"

FileName = str | os.PathLike[str]


def check_kind(kind: object) -> str:
    if kind is None:
        return "overview"
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")
    return kind


def picture_format(path: FileName, kind: str) -> str:
    suffix = Path(path).suffix[1:].lower()
    if suffix not in FORMATS:
        raise InputError(f"cannot write {path}: a picture's name ends in .png, .svg, .pdf or .gif")
    if suffix == "gif" and kind in STILL_KINDS:
        raise InputError(f"cannot write {path}: nothing moves in the {kind} picture; use .png, .svg or .pdf")
    return suffix


def check_report_name(path: FileName) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {path}: a report's name ends in .html")

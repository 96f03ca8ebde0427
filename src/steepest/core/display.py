"""The methods by which results show themselves. They alone reach up to `plots`, and only when called."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Tabulated:
    """Displays as a table in a notebook."""

    def _repr_html_(self: Any) -> str:
        from steepest.plots.markup import in_notebook

        return in_notebook(self)


class Drawable(Tabulated):
    """A run, or a race of several."""

    def plot(
        self: Any, kind: str | os.PathLike[str] | None = None, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw with Matplotlib, and return the figure.

        Args:
            kind: `overview` (the default), `surface`, `contour`, `curve`, `history`, `loss`, `gradient`,
                `fit`, `residuals` or `sweep`. A file name here saves the overview.
            ax: The Axes to draw on.
            options: `path`, a .png, .svg or .pdf to save, or a .gif to animate; `title`; and the landscape's
                `xlim`, `ylim` and `resolution`.
        """
        from steepest.plots.figure import plot

        return plot(self, kind, ax, **options)

    def report(self: Any, path: str | os.PathLike[str], **options: Any) -> Path:
        """Write one HTML page that works offline, with a surface that can be rotated and played."""
        from steepest.plots.report import report

        return report(self, path, **options)

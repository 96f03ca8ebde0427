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
    """A run, or a comparison of several."""

    def plot(
        self: Any, kind: str | os.PathLike[str] | None = None, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw the run with Matplotlib.

        Parameters
        ----------
        kind : str or path, optional
            "overview" (the default), "surface", "contour", "curve", "history", "loss", "gradient", "fit",
            "residuals" or "sweep". A file name in its place saves the overview.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. For a surface, a 3D Axes takes the place of a flat one.
        **options
            `path` saves a .png, .svg or .pdf, or animates a .gif. `title` replaces the heading. `xlim` and `ylim`
            are the landscape's ranges, and `resolution` the points along each side of its grid. `target` and
            `classes` name what a model predicts.

        Returns
        -------
        matplotlib.figure.Figure
            A figure that is saved is not registered with pyplot, so it needs no closing.
        """
        from steepest.plots.figure import plot

        return plot(self, kind, ax, **options)

    def report(self: Any, path: str | os.PathLike[str], **options: Any) -> Path:
        """Write an interactive HTML page that plays the run, and works offline.

        Parameters
        ----------
        path : str or path
            The .html file to write.
        **options
            `xlim`, `ylim`, `resolution`, `target` and `classes`, as for `plot`.

        Returns
        -------
        pathlib.Path
        """
        from steepest.plots.report import report

        return report(self, path, **options)

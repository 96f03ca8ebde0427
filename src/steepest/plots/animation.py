"""A picture played step by step into a GIF."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from steepest.plots.series import frames
from steepest.plots.style import INK, Animated

FRAMES = 60
DPI = 80
MILLISECONDS, LONGEST_FRAME, LAST_FRAME = 6000, 500, 2500


def write_gif(figure: Figure, animated: Sequence[Animated], iterations: int, step_name: str, file: BinaryIO) -> None:
    """The still parts are drawn once, and each frame adds the moving ones to a copy."""
    counter = figure.text(0.985, 1 - 0.12 / figure.get_figheight(), "", ha="right", va="top", size=11, color=INK)
    moving = sorted((artist for part in animated for artist in part.artists), key=lambda each: each.zorder)
    images = []
    with _held_back(figure, [*moving, counter]) as canvas:
        still = canvas.copy_from_bbox(figure.bbox)
        for until in frames(iterations, FRAMES):
            canvas.restore_region(still)
            counter.set_text(f"{step_name} {until:,}")
            for part in animated:
                part.show(until)
            for artist in [*moving, counter]:
                artist.draw(canvas.get_renderer())
            images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    counter.remove()
    for part in animated:
        part.show(math.inf)
    # With one palette and no dithering, a frame stores only the pixels that changed.
    palette = images[-1].quantize(255, Image.Quantize.MEDIANCUT)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in images)
    # Pillow matches colours coarsely, and would tint the page with a near white.
    colours = np.array(palette.getpalette(), np.uint8).reshape(-1, 3)
    colours[colours.min(axis=1) > 249] = 255
    for frame in first, *rest:
        frame.putpalette(colours.tobytes())
    durations = [min(math.ceil(MILLISECONDS / len(images)), LONGEST_FRAME)] * len(rest) + [LAST_FRAME]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


@contextmanager
def _held_back(figure: Figure, artists: Sequence[Any]) -> Iterator[Any]:
    """A canvas of pixels on which all of `figure` is drawn but `artists`."""
    own, dpi = figure.canvas, figure.dpi
    canvas: Any = FigureCanvasAgg(figure)
    figure.set_dpi(DPI)
    for artist in artists:
        artist.set_animated(True)
    try:
        canvas.draw()
        yield canvas
    finally:
        for artist in artists:
            artist.set_animated(False)
        figure.set_dpi(dpi)
        figure.set_canvas(own)

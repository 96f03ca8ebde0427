"""Draw the README's pictures: `python scripts/readme_pictures.py [FOLDER]`, by default into docs/images."""

import sys
from pathlib import Path

import steepest


def draw_neuron(path: Path) -> None:
    X, y = [[0.5], [2.5]], [0.2, 0.9]
    neuron = steepest.SigmoidNeuron(method="gd", lr=1, reduction="sum", max_iter=2000)
    neuron.fit(X, y, coef_init=[-2], intercept_init=-2)
    neuron.plot(X, y, "surface", path=path, xlim=(-4, 5), ylim=(-6, 3))


def draw_comparison(path: Path) -> None:
    methods = {
        "auto": "auto",
        "gd": {"method": "gd", "lr": 0.001},
        "momentum": {"method": "momentum", "lr": 0.0003},
        "adam": {"method": "adam", "lr": 0.2},
    }
    steepest.compare("(1 - x)^2 + 100*(y - x^2)^2", {"x": -1.5, "y": 0}, methods).plot(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images"
    folder.mkdir(parents=True, exist_ok=True)
    draw_neuron(folder / "neuron.png")
    draw_comparison(folder / "race.gif")

"""The diagonal of a Hessian that is too large to form, from a few products with it."""

from typing import NamedTuple

import numpy as np

from steepest.arrays import Mask, Matrix, Vector
from steepest.blackbox.curvature import SCATTER, even_sizes, hessian_times, nearly_all
from steepest.blackbox.function import BlackBox
from steepest.blackbox.scales import sample_of, typical
from steepest.core.objective import Point

LEAST_RELIABILITY = 0.4
# A curvature below this share of the usual one, over the variables' sizes, is as good as missing.
MISSING = 1e-5
PROBES_IN_ROUNDS = 2, 2, 4, 8


class Diagonal(NamedTuple):
    """The size of each variable's curvature, and the variables whose curvature is negative or missing."""

    curvatures: Vector
    suspect: Mask


def measure_diagonal(objective: BlackBox, point: Point) -> Diagonal:
    """Equilibrate the Hessian with a few random probes (Bradley and Murray, 2011).

    Differences within the scatter of the estimate count only as far as separate probes agree on them, so that
    a well-scaled function is left alone.
    """
    lengths = even_sizes(objective, point)
    if (known := objective.known_diagonal(point)) is not None:
        usual = typical(energy := np.abs(known) * lengths**2) or 1.0
        # At an inflection, only the slope shows how long a step can be.
        energy = np.maximum(energy, np.abs(objective.present(point).gradient) * lengths)
        return _exact(energy, usual, lengths, known * lengths**2 < MISSING * usual)
    # L-BFGS moves identical variables as one, which errors in their scales would prevent.
    slopes, rng = sample_of(point.gradient), np.random.default_rng(0)
    in_lockstep = 2 * np.unique(slopes).size <= slopes.size
    for count in PROBES_IN_ROUNDS:
        energies = np.array([_probe_energies(objective, point, lengths, rng) for _ in range(count)])
        energy = np.abs(energies).mean(axis=0)
        usual = typical(energy)
        faint = energy < MISSING * usual
        suspect = faint | (energies.max(axis=0) <= 0)
        if not usual:
            return Diagonal(lengths**-2.0, suspect)
        if nearly_all(np.abs(energies[0] - energies[1]) <= 0.1 * energy):
            # The variables are not coupled, so each probe has measured the diagonal itself.
            return _exact(energy, usual, lengths, suspect)
        ordinary = (energy > usual / SCATTER) & (energy < usual * SCATTER)
        settled = nearly_all(ordinary)
        reliability = 0.0 if in_lockstep else _reliability(energies)
        if settled:
            # A low reading is most often terms that cancelled.
            believed = usual * np.maximum(energy / usual, 1 / SCATTER) ** reliability if reliability else usual
            energy = np.where(ordinary | ((energy < usual) & ~faint), believed, energy)
        curvatures = np.where(energy > 1e-12 * usual, energy, usual) / lengths**2
        if settled and not reliability and energy.max() < 1e3 * usual:
            break
        lengths = np.sqrt(usual / curvatures)
    return Diagonal(curvatures, suspect)


def _exact(energy: Vector, usual: float, lengths: Vector, suspect: Mask) -> Diagonal:
    return Diagonal(np.where(energy > 0, np.maximum(energy, 1e-12 * usual), usual) / lengths**2, suspect)


def _probe_energies(objective: BlackBox, point: Point, lengths: Vector, rng: np.random.Generator) -> Vector:
    """One reading of each variable's curvature times its squared length, disturbed by the couplings."""
    # Uneven sizes keep the terms of a regular stencil from cancelling exactly.
    weights = rng.random(lengths.size) - 0.5
    weights += np.copysign(0.75, weights)
    return hessian_times(objective, point, lengths * weights, lengths) * lengths / weights


def _reliability(energies: Matrix) -> float:
    """The share of the spread in the log readings that is real, from the correlation of two halves of them."""
    readings = np.abs(sample_of(energies.T)) + 1e-300
    halves = np.log([readings[:, ::2].mean(axis=1), readings[:, 1::2].mean(axis=1)])
    halves -= halves.mean(axis=1)[:, None]
    (first, both), (_, second) = halves @ halves.T
    correlation = both / np.sqrt(first * second) - len(readings) ** -0.5
    reliability = float(2 * correlation / (1 + correlation))
    return reliability if correlation > 0 and reliability > LEAST_RELIABILITY else 0.0

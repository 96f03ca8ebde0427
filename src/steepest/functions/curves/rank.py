"""Which of a curve's parameters the data determine."""

from typing import NamedTuple

import numpy as np

from steepest.arrays import Mask, Matrix
from steepest.functions.curves.linearization import RANK_MARGIN, Factors, sensitivity, units

# A singular value up to this many times the error in the Jacobian may be that error alone.
NOISE_MARGIN = 2.0


class Rank(NamedTuple):
    """`root · rootᵀ` is a generalised inverse of `JᵀJ`, with rows of zeros for parameters that were not chosen.

    `aliased` marks those that can move without changing the fit. `is_sharp` is False where rounding, and not the
    curve, may have made them so.
    """

    root: Matrix
    aliased: Mask
    is_sharp: bool


def find_rank(factors: Factors, chosen: Mask) -> Rank:
    aliased = np.zeros(chosen.size, bool)
    if chosen.all() and _is_full(factors):
        return Rank(factors.inverse / factors.norms[:, None], aliased, True)
    # In units of its own error, each column is wrong by about 1.
    columns = (factors.triangle / factors.errors)[:, chosen]
    _, singular, right = np.linalg.svd(columns, full_matrices=False)
    kept = singular > RANK_MARGIN
    root = np.zeros((chosen.size, int(kept.sum())))
    root[chosen] = right[kept].T / singular[kept] / (factors.errors * units(factors))[chosen, None]
    if kept.all():
        return Rank(root, aliased, True)
    # A column is aliased if the others can do without it. A large share in a null vector shows that at once.
    shares, doubt = np.linalg.norm(right[~kept], axis=0), RANK_MARGIN / singular[kept].min(initial=np.inf)
    aliased[chosen] = [
        share > doubt or np.linalg.matrix_rank(np.delete(columns, index, axis=1), RANK_MARGIN) == kept.sum()
        for index, share in enumerate(shares)
    ]
    return Rank(root, aliased, _is_sharp(factors, aliased))


def _is_full(factors: Factors) -> bool:
    # The trace of the projection is the rank that the pseudo-inverse has.
    has_all = np.vdot(factors.inverse, factors.triangle.T) > factors.norms.size - 0.5
    return bool(has_all and sensitivity(factors) * RANK_MARGIN < 1)


def _is_sharp(factors: Factors, aliased: Mask) -> bool:
    """Whether a wide gap parts the aliased columns' singular values into true ones and noise."""
    if not aliased.any():
        return False
    singular = np.linalg.svd((factors.triangle / factors.errors)[:, aliased], compute_uv=False)
    kept = singular[singular > NOISE_MARGIN * np.sqrt(aliased.sum())]
    # The singular values of powers fall geometrically, so the last one kept foretells the next.
    return not kept.size or bool(kept[-1] ** 2 / kept[0] > min(100 * RANK_MARGIN, 1e-4 * kept[0]))

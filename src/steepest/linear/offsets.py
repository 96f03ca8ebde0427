"""The rules for `offset` and `exposure`, which estimators, files and saved models share. It loads no Numba."""

from collections.abc import Collection

from steepest.errors import InputError
from steepest.options import option
from steepest.rows.families import Family


def check_offsets(family: Family, given: Collection[str]) -> None:
    if given and family.width > 1:
        raise InputError(f"{option(next(iter(given)))} cannot be used with more than two classes")
    if "exposure" in given and not family.link.multiplicative:
        raise InputError(
            f"{option('exposure')} needs a model with a log link, such as Poisson regression; pass {option('offset')} "
            f"for what adds to the score, or {option('sample_weight')} for numbers of trials"
        )


def require_offsets(fitted_with: Collection[str], given: Collection[str], advice: str = "") -> None:
    """Refuse to leave out what the model was fitted with. Where that was one of the two, either will do."""
    if len(given) < len(fitted_with):
        name = next(name for name in fitted_with if name not in given)
        raise InputError(
            f"the model was fitted with an {name}, so pass {option(name)} for these rows too; "
            f"{option(name, int(name == 'exposure'))} leaves it out, which gives rates{advice}"
        )

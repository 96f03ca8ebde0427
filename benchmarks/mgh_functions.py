"""The test functions of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981), as sums of squared formulas."""

import math
from typing import NamedTuple


class Function(NamedTuple):
    """`minima` are the published values of f at its local minima."""

    name: str
    residuals: list[str]
    start: list[float]
    minima: tuple[float, ...] = (0.0,)

    @property
    def formula(self):
        return " + ".join(f"({residual})^2" for residual in self.residuals)


def numbered(text):
    return list(enumerate(map(float, text.split()), 1))


def upto(n):
    return range(1, n + 1)


def total(terms):
    return f"({' + '.join(terms) or 0})"


BARD = numbered(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")
GAUSSIAN = numbered(".0009 .0044 .0175 .054 .1295 .242 .3521 .3989 .3521 .242 .1295 .054 .0175 .0044 .0009")
MEYER = numbered("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")
KOWALIK = numbered(".1957 .1947 .1735 .16 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
KOWALIK_U = dict(numbered("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625"))
OSBORNE_1 = numbered(
    ".844 .908 .932 .936 .925 .908 .881 .85 .818 .784 .751 .718 .685 .658 .628 .603 .58 .558 .538 .522 .506 "
    ".49 .478 .467 .457 .448 .438 .431 .424 .42 .414 .411 .406"
)
OSBORNE_2 = numbered(
    "1.366 1.191 1.112 1.013 .991 .885 .831 .847 .786 .725 .746 .679 .608 .655 .616 .606 .602 .626 .651 "
    ".724 .649 .649 .694 .644 .624 .661 .612 .558 .533 .495 .5 .423 .395 .375 .372 .391 .396 .405 .428 "
    ".429 .523 .562 .607 .653 .672 .708 .633 .668 .645 .632 .591 .559 .597 .625 .739 .71 .729 .72 .636 "
    ".581 .428 .292 .162 .098 .054"
)


def rosenbrock(n):
    return [r for i in range(1, n, 2) for r in (f"10*(x{i + 1} - x{i}^2)", f"1 - x{i}")]


def powell_singular(n):
    return [
        residual
        for a, b, c, d in ([f"x{i + k}" for k in range(4)] for i in range(1, n, 4))
        for residual in (f"{a} + 10*{b}", f"sqrt(5)*({c} - {d})", f"({b} - 2*{c})^2", f"sqrt(10)*({a} - {d})^2")
    ]


def helical_valley():
    # The published angle runs from -1/4 to 3/4 of a turn.
    turns = "(1/4 + atan2(-x1, x2)/(2*pi))"
    return [f"10*(x3 - 10*{turns})", "10*(sqrt(x1^2 + x2^2) - 1)", "x3"]


def gulf(t):
    return f"exp(-abs({25 + (-50 * math.log(t)) ** (2 / 3)} - x2)^x3/x1) - {t}"


def wood():
    pairs = ["10*(x2 - x1^2)", "1 - x1", "sqrt(90)*(x4 - x3^2)", "1 - x3"]
    return [*pairs, "sqrt(10)*(x2 + x4 - 2)", "(x2 - x4)/sqrt(10)"]


def biggs(t):
    y = f"exp(-{t}) - 5*exp(-10*{t}) + 3*exp(-4*{t})"
    return f"x3*exp(-{t}*x1) - x4*exp(-{t}*x2) + x6*exp(-{t}*x5) - ({y})"


def osborne_2(t, y):
    peaks = total(f"x{k}*exp(-({t} - x{k + 7})^2*x{k + 4})" for k in (2, 3, 4))
    return f"{y} - x1*exp(-{t}*x5) - {peaks}"


def watson(n):
    def residual(t):
        slope = total(f"{(j - 1) * t ** (j - 2)}*x{j}" for j in range(2, n + 1))
        return f"{slope} - {total(f'{t ** (j - 1)}*x{j}' for j in upto(n))}^2 - 1"

    return [*(residual(i / 29) for i in upto(29)), "x1", "x2 - x1^2 - 1"]


def penalty_1(n):
    return [*(f"sqrt(1e-5)*(x{i} - 1)" for i in upto(n)), f"{total(f'x{j}^2' for j in upto(n))} - 1/4"]


def penalty_2(n):
    later = range(2, n + 1)
    return [
        "x1 - 0.2",
        *(f"sqrt(1e-5)*(exp(x{i}/10) + exp(x{i - 1}/10) - exp({i}/10) - exp({i - 1}/10))" for i in later),
        *(f"sqrt(1e-5)*(exp(x{i}/10) - exp(-1/10))" for i in later),
        f"{total(f'{n - j + 1}*x{j}^2' for j in upto(n))} - 1",
    ]


def variably_dimensioned(n):
    weighted = total(f"{j}*(x{j} - 1)" for j in upto(n))
    return [*(f"x{i} - 1" for i in upto(n)), weighted, f"{weighted}^2"]


def trigonometric(n):
    cosines = total(f"cos(x{j})" for j in upto(n))
    return [f"{n} - {cosines} + {i}*(1 - cos(x{i})) - sin(x{i})" for i in upto(n)]


def brown_almost_linear(n):
    names = [f"x{j}" for j in upto(n)]
    return [*(f"{name} + {total(names)} - {n + 1}" for name in names[:-1]), f"{'*'.join(names)} - 1"]


def padded(i, n):
    return f"x{i}" if 1 <= i <= n else "0"


def boundary_value(n):
    h = 1 / (n + 1)
    return [f"2*x{i} - {padded(i - 1, n)} - {padded(i + 1, n)} + {h * h / 2}*(x{i} + {i * h} + 1)^3" for i in upto(n)]


def integral_equation(n):
    def term(s, t, j):
        return f"{min(s, t) * (1 - max(s, t))}*(x{j} + {t} + 1)^3"

    h = 1 / (n + 1)
    return [f"x{i} + {h / 2}*{total(term(i * h, j * h, j) for j in upto(n))}" for i in upto(n)]


def broyden_tridiagonal(n):
    return [f"(3 - 2*x{i})*x{i} - {padded(i - 1, n)} - 2*{padded(i + 1, n)} + 1" for i in upto(n)]


def broyden_banded(n):
    def band(i):
        return total(f"x{j}*(1 + x{j})" for j in upto(n) if j != i and i - 5 <= j <= i + 1)

    return [f"x{i}*(2 + 5*x{i}^2) + 1 - {band(i)}" for i in upto(n)]


def linear_full_rank(n, m):
    return [f"{padded(i, n)} - {2 / m}*{total(f'x{j}' for j in upto(n))} - 1" for i in upto(m)]


def linear_rank_1(n, m):
    return [f"{i}*{total(f'{j}*x{j}' for j in upto(n))} - 1" for i in upto(m)]


def linear_rank_1_with_zeros(n, m):
    inner = total(f"{j * (1 < j < n)}*x{j}" for j in upto(n))
    return ["-1", *(f"{i - 1}*{inner} - 1" for i in range(2, m)), "-1"]


def chebyquad(n):
    def polynomial(degree, name):
        before, current = "1", f"(2*{name} - 1)"
        for _ in range(degree - 1):
            before, current = current, f"(2*(2*{name} - 1)*{current} - {before})"
        return current

    return [
        f"{total(polynomial(i, f'x{j}') for j in upto(n))}/{n} + {0 if i % 2 else 1 / (i * i - 1)}" for i in upto(n)
    ]


PARABOLA = [i / 11 * (i / 11 - 1) for i in upto(10)]

FUNCTIONS = [
    Function("Rosenbrock", rosenbrock(2), [-1.2, 1]),
    Function(
        "Freudenstein and Roth",
        ["-13 + x1 + ((5 - x2)*x2 - 2)*x2", "-29 + x1 + ((x2 + 1)*x2 - 14)*x2"],
        [0.5, -2],
        (0, 48.9842),
    ),
    Function("Powell badly scaled", ["1e4*x1*x2 - 1", "exp(-x1) + exp(-x2) - 1.0001"], [0, 1]),
    Function("Brown badly scaled", ["x1 - 1e6", "x2 - 2e-6", "x1*x2 - 2"], [1, 1]),
    Function("Beale", [f"{y} - x1*(1 - x2^{i})" for i, y in numbered("1.5 2.25 2.625")], [1, 1]),
    Function(
        "Jennrich and Sampson", [f"{2 + 2 * i} - exp({i}*x1) - exp({i}*x2)" for i in upto(10)], [0.3, 0.4], (124.362,)
    ),
    Function("Helical valley", helical_valley(), [-1, 0, 0]),
    Function(
        "Bard", [f"{y} - x1 - {i}/({16 - i}*x2 + {min(i, 16 - i)}*x3)" for i, y in BARD], [1, 1, 1], (8.21487e-3,)
    ),
    Function(
        "Gaussian", [f"x1*exp(-x2*({(8 - i) / 2} - x3)^2/2) - {y}" for i, y in GAUSSIAN], [0.4, 1, 0], (1.12793e-8,)
    ),
    Function("Meyer", [f"x1*exp(x2/({45 + 5 * i} + x3)) - {y}" for i, y in MEYER], [0.02, 4000, 250], (87.9458,)),
    Function("Gulf research", [gulf(i / 100) for i in upto(10)], [5, 2.5, 0.15]),
    Function(
        "Box three-dimensional",
        [f"exp(-{i / 10}*x1) - exp(-{i / 10}*x2) - x3*(exp(-{i / 10}) - exp(-{i}))" for i in upto(10)],
        [0, 10, 20],
    ),
    Function("Powell singular", powell_singular(4), [3, -1, 0, 1]),
    Function("Wood", wood(), [-3, -1, -3, -1]),
    Function(
        "Kowalik and Osborne",
        [f"{y} - x1*({u}^2 + {u}*x2)/({u}^2 + {u}*x3 + x4)" for i, y in KOWALIK for u in [KOWALIK_U[i]]],
        [0.25, 0.39, 0.415, 0.39],
        (3.07505e-4,),
    ),
    Function(
        "Brown and Dennis",
        [f"(x1 + {t}*x2 - exp({t}))^2 + (x3 + x4*sin({t}) - cos({t}))^2" for i in upto(20) for t in [i / 5]],
        [25, 5, -5, -1],
        (85822.2,),
    ),
    Function(
        "Osborne 1",
        [f"{y} - x1 - x2*exp(-{10 * (i - 1)}*x4) - x3*exp(-{10 * (i - 1)}*x5)" for i, y in OSBORNE_1],
        [0.5, 1.5, -1, 0.01, 0.02],
        (5.46489e-5,),
    ),
    Function("Biggs EXP6", [biggs(i / 10) for i in upto(13)], [1, 2, 1, 1, 1, 1], (0, 5.65565e-3)),
    Function(
        "Osborne 2",
        [osborne_2((i - 1) / 10, y) for i, y in OSBORNE_2],
        [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5],
        (4.01377e-2,),
    ),
    Function("Watson", watson(9), [0] * 9, (1.39976e-6,)),
    Function("Extended Rosenbrock", rosenbrock(20), [-1.2, 1] * 10),
    Function("Extended Powell singular", powell_singular(16), [3, -1, 0, 1] * 4),
    Function("Penalty I", penalty_1(10), list(upto(10)), (7.08765e-5,)),
    Function("Penalty II", penalty_2(10), [0.5] * 10, (2.93660e-4,)),
    Function("Variably dimensioned", variably_dimensioned(10), [1 - j / 10 for j in upto(10)]),
    # The paper lists only 0. From this start most methods reach the other, well-known local minimum.
    Function("Trigonometric", trigonometric(10), [0.1] * 10, (0, 2.79506e-5)),
    Function("Brown almost linear", brown_almost_linear(10), [0.5] * 10, (0, 1)),
    Function("Discrete boundary value", boundary_value(10), PARABOLA),
    Function("Discrete integral equation", integral_equation(10), PARABOLA),
    Function("Broyden tridiagonal", broyden_tridiagonal(10), [-1] * 10),
    Function("Broyden banded", broyden_banded(10), [-1] * 10),
    Function("Linear, full rank", linear_full_rank(10, 20), [1] * 10, (10,)),
    Function("Linear, rank 1", linear_rank_1(10, 20), [1] * 10, (20 * 19 / (2 * 41),)),
    Function("Linear, rank 1 with zeros", linear_rank_1_with_zeros(10, 20), [1] * 10, (454 / (2 * 37),)),
    Function("Chebyquad", chebyquad(8), [j / 9 for j in upto(8)], (3.51687e-3,)),
]

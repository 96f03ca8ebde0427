"""A formula as a graph of operations, in which equal parts are shared, and its exact derivatives."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from steepest.functions.formula import operations as op

LARGEST_UNROLLED_POWER = 16
# Added to a power's base in its derivatives, so that a base of 0 needs no second, careful computation.
NUDGE = float(np.finfo(np.float64).smallest_normal)


class Node:
    """A value in a `Graph`. `index` is greater than that of both arguments."""

    __slots__ = ("graph", "index", "left", "number", "operation", "right")

    def __init__(self, graph: "Graph", operation: int, left: "Node | None", right: "Node | None") -> None:
        self.graph = graph
        self.operation = operation
        self.left: Node = left or self
        self.right: Node = right or self
        self.number: float | None = None
        self.index = len(graph.nodes)
        graph.nodes.append(self)

    def to(self, operation: int, other: "Node | float | None" = None) -> "Node":
        """The node for `operation` on this one and, if it takes two, `other`."""
        if other is None:
            other = self
        elif not isinstance(other, Node):
            other = self.graph.constant(other)
        return self.graph.combine(operation, self, other)

    def __add__(self, other: "Node | float") -> "Node":
        return self.to(op.ADD, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return self.to(op.SUB, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return self.to(op.MUL, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return self.to(op.DIV, other)

    def __pow__(self, other: "Node | float") -> "Node":
        return self.to(op.POW, other)

    def __rsub__(self, other: float) -> "Node":
        return self.graph.constant(other) - self

    def __rtruediv__(self, other: float) -> "Node":
        return self.graph.constant(other) / self

    def __neg__(self) -> "Node":
        return self.to(op.NEG)


class Graph:
    """Makes nodes. It folds constants but does no algebra, so a formula rounds and fails as written."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[object, Node] = {}

    def input(self) -> Node:
        return Node(self, op.INPUT, None, None)

    def constant(self, number: float) -> Node:
        if number not in self._known:
            self._known[number] = node = Node(self, op.CONSTANT, None, None)
            node.number = float(number)
        return self._known[number]

    def combine(self, operation: int, a: Node, b: Node) -> Node:
        key = operation, a.index, b.index
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self._shortcut(operation, a, b) or Node(self, operation, a, b)
        return node

    def _shortcut(self, operation: int, a: Node, b: Node) -> Node | None:
        if a.number is not None and b.number is not None:
            with np.errstate(all="ignore"):
                return self.constant(float(op.apply(operation, np.float64(a.number), np.float64(b.number), op.LIBM)))
        if operation in (op.MUL, op.CHAIN):
            for factor, other in (a, b), (b, a):
                if factor.number in (1, -1):
                    return other if factor.number == 1 else -other
                if factor.number == 0 and (operation == op.CHAIN or other.operation == op.INPUT):
                    return factor
                if operation == op.CHAIN:
                    # Signs move outward, where they often cancel.
                    if factor.operation == op.NEG:
                        return -factor.left.to(op.CHAIN, other)
                    # Where the formula's own product is zero times infinity, no derivative is wanted.
                    if (product := self._known.get((op.MUL, factor.index, other.index))) is not None:
                        return product
        elif operation == op.NEG and a.operation == op.NEG:
            return a.left
        elif operation == op.ADD and b.operation == op.NEG:
            return a - b.left
        elif operation == op.POW and b.number is not None:
            return self._power(a, b.number)
        return None

    def _power(self, base: Node, exponent: float) -> Node | None:
        if exponent == 0.5:
            return base.to(op.SQRT)
        if not (exponent.is_integer() and abs(exponent) <= LARGEST_UNROLLED_POWER):
            return None
        if exponent <= 1:
            return base if exponent == 1 else self.constant(1) if exponent == 0 else 1 / base**-exponent
        even = (base ** (exponent // 2)).to(op.SQUARE)
        return even * base if exponent % 2 else even

    def dependents(self, inputs: Sequence[Node]) -> set[Node]:
        """The nodes whose values vary with any of `inputs`."""
        varying = set(inputs)
        for node in self.nodes:
            if node.left in varying or node.right in varying:
                varying.add(node)
        return varying

    def gradient(self, output: Node, inputs: Sequence[Node]) -> list[Node]:
        """The derivatives of `output`, by reverse accumulation: all of them cost a few times one value."""
        nodes = self.nodes[: output.index + 1]
        varying = self.dependents(inputs)
        adjoints = {output: self.constant(1)}
        for node in reversed(nodes):
            if node not in adjoints:
                continue
            partials = _PARTIALS.get(node.operation, ())
            for argument, partial in zip((node.left, node.right), partials, strict=False):
                if argument in varying:
                    factor = partial(node.left, node.right, node)
                    share = adjoints[node].to(op.CHAIN, factor)
                    adjoints[argument] = adjoints[argument] + share if argument in adjoints else share
        return [adjoints.get(node) or self.constant(0) for node in inputs]


def _is_larger(a: Node, b: Node) -> Node:
    """1, 0, or a half at a tie."""
    return ((a - b).to(op.SIGN) + 1) * 0.5


def _power_by_base(base: Node, exponent: Node, power: Node) -> Node:
    # A division is much cheaper than a second power, but at base 0 it is exact only for exponents over 1.
    lower = power / (base + NUDGE) if exponent.number is None else base ** (exponent - 1)
    return exponent.to(op.CHAIN, lower)


def _radius_squared(a: Node, b: Node) -> Node:
    return a**2 + b**2


# For each operation y(a, b): its derivative by a and, if it has two arguments, by b.
_PARTIALS: dict[int, tuple[Callable[[Node, Node, Node], Node | float], ...]] = {
    op.ADD: (lambda a, b, y: 1, lambda a, b, y: 1),
    op.SUB: (lambda a, b, y: 1, lambda a, b, y: -1),
    op.MUL: (lambda a, b, y: b, lambda a, b, y: a),
    op.CHAIN: (lambda a, b, y: b, lambda a, b, y: a),
    op.DIV: (lambda a, b, y: 1 / b, lambda a, b, y: -(y / b)),
    op.POW: (_power_by_base, lambda a, b, y: y.to(op.CHAIN, (a + NUDGE).to(op.LOG))),
    op.MIN: (lambda a, b, y: _is_larger(b, a), lambda a, b, y: _is_larger(a, b)),
    op.MAX: (lambda a, b, y: _is_larger(a, b), lambda a, b, y: _is_larger(b, a)),
    op.ATAN2: (lambda a, b, y: b / _radius_squared(a, b), lambda a, b, y: -a / _radius_squared(a, b)),
    op.KEEP: (lambda a, b, y: 0, lambda a, b, y: a.to(op.KEEP, 1)),
    op.SQUARE: (lambda a, b, y: a + a,),
    op.NEG: (lambda a, b, y: -1,),
    op.EXP: (lambda a, b, y: y,),
    op.EXPM1: (lambda a, b, y: a.to(op.EXP),),
    op.LOG: (lambda a, b, y: 1 / a,),
    op.LOG10: (lambda a, b, y: (1 / math.log(10)) / a,),
    op.LOG1P: (lambda a, b, y: 1 / (a + 1),),
    op.SQRT: (lambda a, b, y: 0.5 / y,),
    op.ABS: (lambda a, b, y: a.to(op.SIGN),),
    op.SIGMOID: (lambda a, b, y: y * (-a).to(op.SIGMOID),),
    op.SOFTPLUS: (lambda a, b, y: a.to(op.SIGMOID),),
    op.SIN: (lambda a, b, y: a.to(op.COS),),
    op.COS: (lambda a, b, y: -a.to(op.SIN),),
    op.TAN: (lambda a, b, y: y**2 + 1,),
    op.ASIN: (lambda a, b, y: 1 / (1 - a**2) ** 0.5,),
    op.ACOS: (lambda a, b, y: -1 / (1 - a**2) ** 0.5,),
    op.ATAN: (lambda a, b, y: 1 / (a**2 + 1),),
    op.SINH: (lambda a, b, y: a.to(op.COSH),),
    op.COSH: (lambda a, b, y: a.to(op.SINH),),
    op.TANH: (lambda a, b, y: (1 / a.to(op.COSH)) ** 2,),
    op.ASINH: (lambda a, b, y: 1 / (a**2 + 1) ** 0.5,),
    op.ACOSH: (lambda a, b, y: 1 / (a**2 - 1) ** 0.5,),
    op.ATANH: (lambda a, b, y: 1 / (1 - a**2),),
    op.ERF: (lambda a, b, y: (-(a**2)).to(op.EXP) * (2 / math.sqrt(math.pi)),),
    op.ERFC: (lambda a, b, y: (-(a**2)).to(op.EXP) * (-2 / math.sqrt(math.pi)),),
    op.LGAMMA: (lambda a, b, y: a.to(op.DIGAMMA),),
    op.DIGAMMA: (lambda a, b, y: a.to(op.TRIGAMMA),),
}

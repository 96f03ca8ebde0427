"""Terms of a curve that differ only in their parameters, such as two decays, and so can trade places."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from steepest.arrays import Indices, Vector
from steepest.functions.formula import operations as op
from steepest.functions.formula.graph import Node

MOST_TERMS = 64


def find_twins(output: Node, parameters: Sequence[Node]) -> list[tuple[Indices, Indices]]:
    """For each pair of twin terms in the sum `output`, the positions of their parameters, role by role."""
    terms: list[tuple[int, Node]] = []
    while output.operation in (op.ADD, op.SUB) and len(terms) < MOST_TERMS:
        terms.append((output.operation, output.right))
        output = output.left
    terms.append((op.ADD, output))
    position = {node: index for index, node in enumerate(parameters)}
    uses = Counter(index for _, term in terms for index in _outline(term, position)[1])
    own = {node: index for node, index in position.items() if uses[index] == 1}
    groups = defaultdict(list)
    for sign, term in terms:
        outline, roles = _outline(term, own)
        if roles:
            groups[sign, outline].append(np.array(roles))
    return [pair for group in groups.values() for pair in combinations(group, 2)]


def _outline(term: Node, position: dict[Node, int]) -> tuple[tuple[object, ...], list[int]]:
    """The structure of `term` with the parameters in `position` left blank, and those in order."""
    outline: list[object] = []
    seen: dict[Node, int] = {}
    pending = [term]
    while pending:
        node = pending.pop()
        if node in seen:
            outline.append(("again", seen[node]))
            continue
        seen[node] = len(seen)
        if node.operation >= 0:
            pending += node.left, node.right
        outline.append(node.operation if node.operation >= 0 or node in position else node)
    return tuple(outline), [position[node] for node in seen if node in position]


def in_order_of_start(twins: list[tuple[Indices, Indices]], x: Vector, start: Vector) -> Vector:
    """The same curve, with twins swapped back wherever every role contradicts their order at the start.

    It is `x` itself if none does.
    """
    for _ in range(len(twins)):
        for one, other in twins:
            agreement = np.sign(x[one] - x[other]) * np.sign(start[one] - start[other])
            if agreement.min() < 0 and agreement.max() <= 0:
                x = x.copy()
                x[one], x[other] = x[other], x[one]
    return x

"""Terms of a formula that differ only in their parameters, such as two peaks, and so can trade places."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

from steepest.functions.formula import operations as op
from steepest.functions.formula.graph import Node

MOST_TERMS = 64

Twins = tuple[list[int], list[int]]
"""The positions of two terms' parameters, role by role."""


def find_twins(output: Node, parameters: Sequence[Node]) -> list[Twins]:
    """The twin terms in the sum `output`."""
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
            groups[sign, outline].append(roles)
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

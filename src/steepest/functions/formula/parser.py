"""Text to a graph. The grammar is arithmetic alone, and nothing in a formula is ever run as Python."""

import difflib
import math
import re
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, NoReturn

from steepest.errors import InputError
from steepest.functions.formula import operations as op
from steepest.functions.formula.graph import Graph, Node

MOST_CHARACTERS = 1_000_000
DEEPEST_NESTING = 100

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][^\W²³¹⁰⁴-⁹]*)|(?P<quoted>`[^`]+`)|(?P<sign>\*\*|[<>=!]=|[-+*/^,()\[\]<>−×·≤≥≠])"
    r"|(?P<other>\S)"
)
_SAME_SIGN = {"**": "^", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!="}
_CLOSING = {"(": ")", "[": "]"}
_COMPARISONS: dict[str, Callable[[Node, Node], Node]] = {
    "<": lambda a, b: a.to(op.LESS, b),
    ">": lambda a, b: b.to(op.LESS, a),
    "<=": lambda a, b: a.to(op.LESS_OR_EQUAL, b),
    ">=": lambda a, b: b.to(op.LESS_OR_EQUAL, a),
    "==": lambda a, b: a.to(op.EQUAL, b),
    "!=": lambda a, b: 1 - a.to(op.EQUAL, b),
}


def _function_table() -> dict[str, Callable[[Node], Node]]:
    def plain(operation: int) -> Callable[[Node], Node]:
        return lambda a: a.to(operation)

    names = "exp expm1 log log10 log1p sqrt abs sigmoid softplus sin cos tan sinh cosh tanh erf erfc lgamma"
    inverses = "asin acos atan asinh acosh atanh"
    table = {name: plain(getattr(op, name.upper())) for name in f"{names} {inverses}".split()}
    table |= {"ln": table["log"], "log2": lambda a: a.to(op.LOG) / math.log(2)}

    def add_reciprocal(name: str, of: str) -> None:
        table[name] = lambda a: 1 / table[of](a)
        table[f"a{name}"] = lambda a: table[f"a{of}"](1 / a)

    for name, of in ("sec", "cos"), ("csc", "sin"), ("cot", "tan"):
        add_reciprocal(name, of)
        add_reciprocal(f"{name}h", f"{of}h")
    return table | {f"arc{name[1:]}": table[name] for name in table if name[0] == "a" and name != "abs"}


_OF_ONE = _function_table()
_OF_TWO = {"atan2": op.ATAN2, "arctan2": op.ATAN2, "pow": op.POW}
_OF_MANY = {"min": op.MIN, "max": op.MAX}


class Formula(NamedTuple):
    """A parsed formula. `variables` are in their natural order: `x2` before `x10`."""

    text: str
    graph: Graph
    output: Node
    variables: dict[str, Node]


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"formula must be a string; got {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"formula is {len(text):,} characters long; the limit is {MOST_CHARACTERS:,}")
    return text


def parse(text: str) -> Formula:
    """Read `text`, or raise an `InputError` that says where it goes wrong."""
    parser = _Parser(check_text(text))
    output = parser.comparison()
    parser.expect("")
    names = sorted(parser.variables, key=_natural_order)
    return Formula(text, parser.graph, output, {name: parser.variables[name] for name in names})


def _natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)], name


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


class _Parser:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.matches = _TOKEN.finditer(text)
        self.graph = Graph()
        self.variables: dict[str, Node] = {}
        self.depth = 0
        self.next = _Token("start", "", 0)
        self.take()

    def take(self) -> _Token:
        taken, match = self.next, next(self.matches, None)
        if match is None:
            self.next = _Token("end", "", len(self.text))
        else:
            self.next = _Token(match.lastgroup or "", _SAME_SIGN.get(match[0], match[0]), match.start())
        return taken

    def fail(self, token: _Token, cause: str) -> NoReturn:
        near = self.text[max(token.position - 20, 0) : token.position + 20]
        raise InputError(f"formula: {cause} (at character {token.position + 1}, near {near!r})")

    def expect(self, text: str) -> None:
        token = self.take()
        if token.text == text:
            return
        if token.text == "=":
            self.fail(token, "unexpected '='; give only the right-hand side, or write == to compare")
        if token.kind in ("name", "quoted", "number") or token.text in _CLOSING:
            self.fail(token, f"an operator is missing before {token.text[:40]!r}; write * to multiply")
        self.fail(token, f"{text!r} is missing" if token.kind == "end" else f"unexpected {token.text!r}")

    def checked(self, node: Node, token: _Token) -> Node:
        if node.number is not None and not math.isfinite(node.number):
            self.fail(token, "this constant is " + ("undefined" if math.isnan(node.number) else "too large"))
        return node

    def comparison(self) -> Node:
        """1 where it holds and 0 where not. As in Python, `a < x < b` is two comparisons."""
        left, holds = self.sum(), None
        while self.next.text in _COMPARISONS:
            compare, right = _COMPARISONS[self.take().text], self.sum()
            holds, left = compare(left, right) * (holds or 1), right
        return holds or left

    def sum(self) -> Node:
        node = self.product()
        while self.next.text in ("+", "-"):
            sign = self.take()
            node = self.checked(node.to(op.ADD if sign.text == "+" else op.SUB, self.product()), sign)
        return node

    def product(self) -> Node:
        node = self.signed()
        while self.next.text in ("*", "/"):
            sign, factor = self.take(), self.signed()
            if sign.text == "/" and factor.number == 0:
                self.fail(sign, "division by zero")
            node = self.checked(node * factor if sign.text == "*" else node / factor, sign)
        return node

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > DEEPEST_NESTING:
            self.fail(self.next, f"nested more than {DEEPEST_NESTING} deep")
        if self.next.text in ("+", "-"):
            node = -self.signed() if self.take().text == "-" else self.signed()
        else:
            node = self.atom()
            if self.next.text == "^":
                sign = self.take()
                node = self.checked(node ** self.signed(), sign)
        self.depth -= 1
        return node

    def atom(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return self.checked(self.graph.constant(float(token.text)), token)
        if token.kind == "name" and self.next.text in _CLOSING:
            return self.checked(self.call(token), token)
        if token.text in ("pi", "π"):
            return self.graph.constant(math.pi)
        if token.kind in ("name", "quoted"):
            name = token.text.strip("`")
            if name not in self.variables:
                self.variables[name] = self.graph.input()
            return self.variables[name]
        if token.text not in _CLOSING:
            self.fail(token, "a value is missing" if token.kind == "end" else f"unexpected {token.text!r}")
        node = self.comparison()
        self.expect(_CLOSING[token.text])
        return node

    def call(self, token: _Token) -> Node:
        name, known = token.text, [*_OF_ONE, *_OF_TWO, *_OF_MANY, "where"]
        if name not in known:
            close = difflib.get_close_matches(name[:40].lower(), known, n=1, cutoff=0.7)
            hint = f"did you mean {close[0]}?" if close else "write * to multiply"
            self.fail(token, f"{name[:40]!r} is not a known function; {hint}")
        opening = self.take()
        arguments = [self.comparison()]
        while self.next.text == ",":
            self.take()
            arguments.append(self.comparison())
        self.expect(_CLOSING[opening.text])
        count = len(arguments)
        if name == "where":
            if count != 3:
                self.fail(token, f"where takes a condition and two values, not {count} argument{'s' * (count > 1)}")
            condition, chosen, otherwise = arguments
            return condition.to(op.KEEP, chosen) + condition.to(op.EQUAL, 0).to(op.KEEP, otherwise)
        if name in _OF_ONE and count != 1:
            self.fail(token, f"{name} takes one argument, not {count}")
        if name in _OF_ONE:
            return _OF_ONE[name](arguments[0])
        if count < 2 or (count > 2 and name in _OF_TWO):
            self.fail(token, f"{name} takes two arguments{' or more' * (name in _OF_MANY)}, not {count}")
        return reduce(lambda a, b: a.to((_OF_TWO | _OF_MANY)[name], b), arguments)

"""Works out each axis's size as an expression in `batch` and `length`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import lcm

from catalog.graph.axes.algebra import Axis, Dim, leaves

# The variables of one term, sorted: () for a number, ("batch", "length") for batch*length.
Term = tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """A polynomial that is not a plain number. A rounded quotient in it is one more variable."""

    terms: tuple[tuple[Term, Fraction], ...]

    def __str__(self) -> str:
        denominator = lcm(*(factor.denominator for _, factor in self.terms))
        text = ""
        for term, factor in self.terms:
            count = int(factor * denominator)
            words = [str(abs(count))] if abs(count) != 1 or not term else []
            text += ("+" if count > 0 else "-") + "*".join([*words, *term])
        text = text.removeprefix("+")
        if denominator > 1:
            return f"({text})//{denominator}" if len(self.terms) > 1 else f"{text}//{denominator}"
        is_one_quotient = text[0] == "(" and self.terms[0][0] == (text,)
        return text[1:-1] if is_one_quotient else text


Size = int | Formula


def variable(name: str) -> Formula:
    return Formula((((name,), Fraction(1)),))


def _terms(size: Size) -> tuple[tuple[Term, Fraction], ...]:
    return (((), Fraction(size)),) if isinstance(size, int) else size.terms


def _collect(terms: Iterable[tuple[Term, Fraction]]) -> Size:
    total: dict[Term, Fraction] = defaultdict(Fraction)
    for term, factor in terms:
        total[term] += factor
    kept = sorted((item for item in total.items() if item[1]), key=lambda i: (-len(i[0]), i[0]))
    return Formula(tuple(kept)) if kept and kept[0][0] else int(total[()])


def add(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return _collect(_terms(a) + _terms(b))


def multiply(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if a == 1 or b == 1:
        return b if a == 1 else a
    return _collect((tuple(sorted(s + t)), x * y) for s, x in _terms(a) for t, y in _terms(b))


def divide(a: Size, b: Size) -> Size | None:
    """Return `a / b` where that is exact, or None where it is no polynomial."""
    if b == 1 or a == b:
        return a if b == 1 else 1
    (divisor, factor), *others = _terms(b)
    needed = Counter(divisor)
    if others or not factor or any(needed - Counter(term) for term, _ in _terms(a)):
        return None
    return _collect((tuple((Counter(t) - needed).elements()), x / factor) for t, x in _terms(a))


def floor_divide(size: Size, divisor: int) -> Size:
    if isinstance(size, int):
        return size // divisor
    if all(factor % divisor == 0 for term, factor in size.terms if term):
        return _collect((term, Fraction(factor // divisor)) for term, factor in size.terms)
    text = str(size)
    return variable(f"({text}//{divisor})" if text.isidentifier() else f"(({text})//{divisor})")


def offset(size: Size) -> Fraction:
    """Return the term that has no variable: the 3 of `length+3`."""
    return dict(_terms(size)).get((), Fraction(0))


def batch_degree(size: Size) -> int:
    return max(sum("batch" in name for name in term) for term, _ in _terms(size))


class Sizes:
    """Solves equations between dimensions. Each is tried again when one of its axes is solved."""

    def __init__(self) -> None:
        self._known: dict[Axis, Size] = {}
        # Products that are known although their factors are not, by their first factor. The
        # length is one once a view has split it into chunks.
        self._products: dict[Axis, dict[tuple[Axis, ...], Size]] = defaultdict(dict)
        self._waiting: dict[Axis, list[Callable[[], None]]] = defaultdict(list)
        self._pending: list[Callable[[], None]] = []

    def of(self, dim: Dim) -> Size | None:
        size, unknown = self._known_part(dim)
        while unknown:
            for factors, product in self._products.get(unknown[0], {}).items():
                if not Counter(factors) - Counter(unknown):
                    size = multiply(size, product)
                    for axis in factors:
                        unknown.remove(axis)
                    break
            else:
                return None
        return size

    def set(self, dim: Dim, size: Size) -> None:
        self._try([dim], partial(self._assign, dim, size))

    def set_constant(self, dim: Dim) -> None:
        """Give the axes that are not solved yet the size that they have in the example."""
        unknown = [axis for axis in leaves(dim) if axis not in self._known]
        if unknown and (unknown[0] not in self._products or self.of(dim) is None):
            for axis in unknown:
                self._solved(axis, axis.size)

    def set_derived(self, dim: Dim, source: Dim, formula: Callable[[Size], Size | None]) -> None:
        def solve() -> None:
            if (size := self.of(source)) is not None and (result := formula(size)) is not None:
                self._assign(dim, result)

        self._try([source, dim], solve)

    def set_sum(self, total: Dim, parts: list[Dim]) -> None:
        def solve() -> None:
            known: Size = 0
            missing: list[Dim] = []
            for part in parts:
                if (size := self.of(part)) is not None:
                    known = add(known, size)
                elif missing:
                    return
                else:
                    missing.append(part)
            if not missing:
                self._assign(total, known)
            elif (whole := self.of(total)) is not None:
                self._assign(missing[0], add(whole, multiply(-1, known)))

        self._try([total, *parts], solve)

    def solve(self) -> None:
        while self._pending:
            self._pending.pop()()

    def _try(self, dims: list[Dim], equation: Callable[[], None]) -> None:
        for dim in dims:
            for axis in leaves(dim):
                if axis not in self._known:
                    self._waiting[axis].append(equation)
        equation()

    def _known_part(self, dim: Dim) -> tuple[Size, list[Axis]]:
        size: Size = 1
        unknown = []
        for axis in leaves(dim):
            if (known := self._known.get(axis)) is None:
                unknown.append(axis)
            else:
                size = multiply(size, known)
        return size, unknown

    def _assign(self, dim: Dim, size: Size) -> None:
        known, unknown = self._known_part(dim)
        if not unknown or (rest := divide(size, known)) is None:
            return
        if isinstance(rest, int):
            for axis in unknown:
                self._solved(axis, axis.size)
        elif len(unknown) == 1:
            self._solved(unknown[0], rest)
        elif tuple(unknown) not in self._products[unknown[0]]:
            for axis in unknown:
                self._products[axis][tuple(unknown)] = rest
                self._pending += self._waiting[axis]

    def _solved(self, axis: Axis, size: Size) -> None:
        self._known[axis] = size
        self._pending += self._waiting.pop(axis, ())

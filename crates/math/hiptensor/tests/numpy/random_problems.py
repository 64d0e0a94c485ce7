"""Runs seeded random problems through a hipTensor library's C interface, and compares the results with numpy's.

A problem's number fixes all of it. Consecutive numbers go through the operations, types and operators in turn.
"""

import argparse
import ctypes as c
import math
import string
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from binding import BF16, C32, C64, F16, F32, F64, Array, Library, Tensor, Type

ELEMENTWISE_PAIRS = [(F32, F32), (F16, F16), (BF16, F32), (F64, F64), (C32, C32), (F16, F32), (BF16, BF16), (C64, C64)]
CONTRACTION_PAIRS = [*ELEMENTWISE_PAIRS, (F32, F16), (F32, BF16), (F64, F32)]
OPERATIONS = ["scale", "bilinear", "permutation", "trinary contraction", "binary", "reduction", "trinary"]
KERNEL_RANK = 4


@dataclass(frozen=True)
class Unary:
    code: int
    apply: Callable[[Array], Array]
    # Inputs lie in this range. Without one they are small integers, whose results are exact.
    domain: tuple[float, float] | None = None


IDENTITY = Unary(1, lambda x: x)
COMPLEX_UNARY = [IDENTITY, Unary(9, np.conj), Unary(25, np.negative)]
ANY, UNIT, POSITIVE = (-2.0, 2.0), (-0.9, 0.9), (1.0, 3.0)
UNARY = [
    *COMPLEX_UNARY,
    Unary(8, lambda x: np.maximum(x, 0)),
    Unary(24, np.abs),
    Unary(2, np.sqrt, POSITIVE),
    Unary(10, lambda x: 1 / x, POSITIVE),
    Unary(11, lambda x: 1 / (1 + np.exp(-x)), ANY),
    Unary(12, np.tanh, ANY),
    Unary(22, np.exp, UNIT),
    Unary(23, np.log, POSITIVE),
    Unary(26, np.sin, ANY),
    Unary(27, np.cos, ANY),
    Unary(28, np.tan, UNIT),
    Unary(29, np.sinh, ANY),
    Unary(30, np.cosh, ANY),
    Unary(31, np.arcsin, UNIT),
    Unary(32, np.arccos, UNIT),
    Unary(33, np.arctan, ANY),
    Unary(34, np.arcsinh, ANY),
    Unary(35, np.arccosh, POSITIVE),
    Unary(36, np.arctanh, UNIT),
    Unary(37, np.ceil, ANY),
    Unary(38, np.floor, ANY),
]
ADD, MUL, MAX, MIN = 3, 5, 6, 7
BINARY: dict[int, np.ufunc] = {ADD: np.add, MUL: np.multiply, MAX: np.maximum, MIN: np.minimum}
NEUTRAL = {ADD: 0.0, MUL: 1.0, MAX: -math.inf, MIN: math.inf}


@dataclass
class Operand:
    tensor: Tensor
    modes: str
    operator: Unary
    # After the operator.
    values: Array

    def described(self) -> list[object]:
        return [self.tensor.descriptor, (c.c_int32 * len(self.modes))(*map(ord, self.modes)), self.operator.code]


class Problem:
    def __init__(self, library: Library, number: int) -> None:
        self.library, self.rng = library, np.random.default_rng(number)
        self.turn, place = divmod(number, len(OPERATIONS))
        self.name = OPERATIONS[place]
        pairs = CONTRACTION_PAIRS if place in (0, 1, 3) else ELEMENTWISE_PAIRS
        self.data, self.compute = pairs[(self.turn + 3 * place) % len(pairs)]
        self.next_operator = 5 * number
        self.has_operators, self.is_exact = self.rng.random() < 0.6, True
        self.has_large_tensor = self.rng.random() < 0.15
        self.extents: dict[str, int] = {}
        self.operands: list[Operand] = []
        self.notes = ""

    def groups(self, points: int, *most_modes: int) -> list[str]:
        """New labels in groups, whose extents multiply to at most `points`."""
        is_deep = self.rng.random() < 0.2
        counts = [int(self.rng.integers(most > 2, (most if is_deep else min(most, 3)) + 1)) for most in most_modes]
        labels = string.ascii_letters[: sum(counts)]
        self.extents = dict.fromkeys(labels, 1)
        choices = [2, 2, 3] if is_deep else [1, 2, 3, 4, 5, 7, 8, 16, 19, 32, 37, 64, 70, 130, 2500]
        for label in self.shuffled(labels):
            room = points // math.prod(self.extents.values())
            self.extents[label] = int(self.rng.choice([extent for extent in choices if extent <= room] or [1]))
        if labels and self.rng.random() < 0.05:
            self.extents[self.shuffled(labels)[0]] = 0
        ends = np.cumsum(counts)
        return [labels[end - count : end] for count, end in zip(counts, ends, strict=True)]

    def shuffled(self, labels: str) -> str:
        return "".join(labels[index] for index in self.rng.permutation(len(labels)))

    def some(self, labels: str) -> str:
        """Usually all of them. A tensor is broadcast along those that it lacks."""
        return labels if self.rng.random() < 0.7 else "".join(label for label in labels if self.rng.random() < 0.6)

    def numbers(self, shape: list[int], choices: list[float]) -> Array:
        real, imaginary = self.rng.choice(choices, [2, *shape])
        return np.asarray(real + 1j * imaginary if self.data.is_complex else real)

    def operand(self, labels: str, values: Array | None = None) -> Operand:
        """With `values`, it has exactly these labels in order, and no operator."""
        operator = IDENTITY
        if values is None:
            labels = self.shuffled(labels)
            shape = [self.extents[label] for label in labels]
            if self.has_operators:
                operators = COMPLEX_UNARY if self.data.is_complex else UNARY
                operator = operators[self.next_operator % len(operators)]
                self.next_operator += 7
            values = self.numbers(shape, [-2.0, -1.0, 0.0, 1.0, 2.0])
            if operator.domain:
                values, self.is_exact = np.asarray(np.round(self.rng.uniform(*operator.domain, shape) * 32) / 32), False
        span = 0
        if self.has_large_tensor and self.rng.random() < 0.5 and max(values.shape, default=0) <= 130:
            span, self.has_large_tensor = int(self.rng.choice([2_200_000_000, 4_400_000_000, 9_000_000_000])), False
        tensor = Tensor(self.library, self.rng, self.data, values, span)
        self.operands.append(Operand(tensor, labels, operator, np.asarray(operator.apply(values))))
        return self.operands[-1]

    def output(self, labels: str, reusable: Operand | None) -> Operand:
        """`reusable` itself at times, if it has all the labels; or else a new tensor of NaN."""
        if reusable and len(reusable.modes) == len(labels) and self.rng.random() < 0.5:
            return reusable
        return self.operand(labels, np.full(self.shape(labels), np.nan))

    def shape(self, labels: str) -> list[int]:
        return [self.extents[label] for label in labels]

    def scalar(self) -> tuple[Array, object]:
        value = self.numbers([1], [0.0] if self.rng.random() < 0.1 else [1.0, -1.0, 2.0, 0.5, -3.0])
        return value[0], self.compute.encode(value).ctypes

    def binary(self, offset: int) -> int:
        code = list(BINARY)[(self.turn // 2 + offset) % (2 if self.data.is_complex else 4)]
        self.notes += f" {BINARY[code].__name__}"
        return code

    def einsum(self, inputs: list[Operand], labels: str, magnitudes: bool = False) -> Array:
        """Ones give numpy the labels that only the output has."""
        arrays = [abs(it.values) if magnitudes else it.values for it in inputs] + [np.ones(self.shape(labels))]
        notation = ",".join([it.modes for it in inputs] + [labels]) + "->" + labels
        return np.asarray(np.einsum(notation, *arrays, optimize=len(inputs) > 1))

    def execute(self, create: str, described: list[object], run: str, arguments: list[object]) -> None:
        library = self.library
        operation = library.create(create, *described, self.compute.compute_code)
        preference = library.create("PlanPreference", -1, 0)
        rank = c.c_int32(int(self.rng.choice([0, 0, 0, 1, 2, 3])))
        library.call(
            "hiptensorPlanPreferenceSetAttribute", library.handle, preference, KERNEL_RANK, c.byref(rank), c.c_size_t(4)
        )
        size, amount = c.c_uint64(), int(self.rng.choice([1, 2, 2, 3]))
        library.call("hiptensorEstimateWorkspaceSize", library.handle, operation, preference, amount, c.byref(size))
        plan, workspace = library.create("Plan", operation, preference, size), library.allocate(size.value)
        self.notes += f" rank={rank.value} workspace={size.value}"
        library.call("hiptensorDestroyOperationDescriptor", operation)
        library.call("hiptensorDestroyPlanPreference", preference)
        scratch = [workspace, size] if run.startswith(("Contract", "Reduce")) else []
        library.call("hiptensor" + run, library.handle, plan, *arguments, *scratch, None)
        library.call("hipDeviceSynchronize")
        library.call("hiptensorDestroyPlan", plan)
        library.call("hipFree", workspace)

    def compare(self, output: Operand, expected: Array, magnitude: Array, operand_type: Type) -> None:
        """`magnitude` bounds the sum of the terms' sizes, and the operators' results are rounded to `operand_type`."""
        got = output.tensor.read()
        allowed: Array = np.zeros(())
        if self.is_exact:
            expected = self.data.decode(self.data.encode(np.asarray(expected)))
        else:
            sums = min(self.compute.epsilon, F32.epsilon)
            allowed = magnitude * (operand_type.epsilon + 64 * sums) + (abs(expected) + 1e-4) * self.data.epsilon
        wrong = ~((got == expected) | (abs(got - expected) <= allowed))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0]) if wrong.ndim else ()
            raise RuntimeError(f"{wrong.sum()} of {wrong.size} are wrong; at {at} is {got[at]}, not {expected[at]}")

    def contraction(self) -> None:
        if self.name == "trinary contraction":
            batch, m, n, only_b, j, k = self.groups(300_000, 1, 4, 4, 1, 3, 3)
            labels, kept = [batch + m + j, batch + j + only_b + k, self.some(batch) + k + n], batch + m + n + only_b
        else:
            batch, m, n, k = self.groups(1_500_000, 2, 7, 7, 7)
            if self.rng.random() < 0.2:
                # Enough work for the kernels with large tiles.
                self.extents |= dict.fromkeys(batch, 1)
                for group in (m, n, k):
                    others = math.prod(self.shape(group[1:]))
                    self.extents[group[0]] = int(self.rng.choice([256, 272, 301])) // max(others, 1) + (others > 1)
            labels, kept = [batch + m + k, self.some(batch + k) + n], batch + m + n
        # At times an input is read along a diagonal.
        labels[0] += "".join(label for label in labels[0][:1] if self.extents[label] < 8 and self.rng.random() < 0.1)
        inputs = [self.operand(it) for it in labels]
        addend = None if self.name == "scale" or self.rng.random() < 0.1 else self.operand(self.some(kept))
        output = self.output(self.shuffled(kept), addend)
        (alpha, alpha_pointer), (beta, beta_pointer) = self.scalar(), self.scalar()
        described = [part for it in inputs for part in it.described()]
        described += (addend.described() if addend else [None, None, 1]) + output.described()[:2]
        added = [beta_pointer, addend.tensor.pointer] if addend else [None, None]
        suffix = "Trinary" if len(inputs) == 3 else ""
        arguments = [alpha_pointer, *(it.tensor.pointer for it in inputs), *added, output.tensor.pointer]
        self.execute("Contraction" + suffix, described, "Contract" + suffix, arguments)
        rest = beta * self.einsum([addend], output.modes) if addend else 0
        magnitude = abs(alpha) * self.einsum(inputs, output.modes, magnitudes=True) + abs(rest)
        narrowest = max(self.data, self.compute, key=lambda kind: kind.epsilon)
        self.compare(output, alpha * self.einsum(inputs, output.modes) + rest, magnitude, narrowest)

    def elementwise(self) -> None:
        (labels,) = self.groups(60_000, 9)
        count = ["permutation", "binary", "trinary"].index(self.name) + 1
        inputs = [self.operand(self.some(labels)) for _ in range(count)]
        output = self.output(self.shuffled(labels), inputs[-1] if count > 1 else None)
        joins, scalars = [self.binary(join) for join in range(count - 1)], [self.scalar() for _ in inputs]
        described = [part for it in inputs for part in it.described()] + output.described()[:2] + joins
        arguments = [
            part for it, (_, scale) in zip(inputs, scalars, strict=True) for part in (scale, it.tensor.pointer)
        ]
        create = ["Permutation", "ElementwiseBinary", "ElementwiseTrinary"][count - 1]
        self.execute(create, described, create + "Execute" if joins else "Permute", [*arguments, output.tensor.pointer])
        terms = [scale * self.einsum([it], output.modes) for it, (scale, _) in zip(inputs, scalars, strict=True)]
        expected, magnitude = terms[0], 1 + abs(terms[0])
        for join, term in zip(joins, terms[1:], strict=True):
            expected, magnitude = BINARY[join](expected, term), magnitude * (1 + abs(term))
        self.compare(output, np.asarray(expected), magnitude, F64)

    def reduction(self) -> None:
        kept, reduced = self.groups(400_000, 6 if self.rng.random() < 0.7 else 1, 7)
        join = self.binary(0)
        if join == MUL:
            # Only units keep a long product finite and exact.
            labels = self.shuffled(kept + reduced)
            units = [1, -1, 1j, -1j] if self.data.is_complex else [1.0, -1.0]
            source = self.operand(labels, np.asarray(self.rng.choice(np.array(units), self.shape(labels))))
        else:
            source = self.operand(kept + reduced)
        result = self.operand(kept)
        (alpha, alpha_pointer), (beta, beta_pointer) = self.scalar(), self.scalar()
        described = source.described() + result.described() + result.described()[:2] + [join]
        arguments = [alpha_pointer, source.tensor.pointer, beta_pointer, result.tensor.pointer, result.tensor.pointer]
        self.execute("Reduction", described, "Reduce", arguments)
        values = self.einsum([source], result.modes + reduced)
        axes = tuple(range(len(kept), values.ndim))
        total = BINARY[join].reduce(values, axes, initial=NEUTRAL[join])
        magnitude = abs(alpha) * BINARY[ADD if join == ADD else MAX].reduce(abs(values), axes, initial=0)
        rest = beta * result.values
        self.compare(result, np.asarray((alpha * total if alpha else 0) + rest), magnitude + abs(rest), F64)

    def run(self) -> str | None:
        """What went wrong, if anything."""
        try:
            if self.name == "reduction":
                self.reduction()
            elif self.name in ("permutation", "binary", "trinary"):
                self.elementwise()
            else:
                self.contraction()
        except RuntimeError as error:
            return str(error)
        finally:
            for operand in self.operands:
                operand.tensor.free()
        return None

    def __str__(self) -> str:
        operands = ", ".join(f"op{it.operator.code} {it.modes}{it.tensor.text}" for it in self.operands)
        return f"{self.name} {self.data.name}/{self.compute.name}{self.notes}: {operands}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libhiptensor.so")
    parser.add_argument("--first", type=int, default=0, help="the number of the first problem")
    parser.add_argument("--count", type=int, default=77, help="77 gives each operation each of its type pairs")
    parser.add_argument("--only", choices=OPERATIONS, action="append", help="skip the other operations")
    parser.add_argument("--verbose", action="store_true", help="print the problems that pass too")
    options = parser.parse_args()
    library = Library(options.library)
    np.seterr(all="ignore")
    ran = failed = large = empty = 0
    for number in range(options.first, options.first + options.count):
        problem = Problem(library, number)
        if options.only and problem.name not in options.only:
            continue
        failure = problem.run()
        ran, failed = ran + 1, failed + bool(failure)
        large += any(operand.tensor.size > 2**31 for operand in problem.operands)
        empty += 0 in problem.extents.values()
        if failure or options.verbose:
            print(f"{number}: {failure or 'right'}: {problem}", flush=True)
    print(f"{ran - failed} of {ran} problems are right; {large} have a tensor over 2 GB, and {empty} an empty one")
    return int(failed > 0 or ran == 0)


if __name__ == "__main__":
    sys.exit(main())

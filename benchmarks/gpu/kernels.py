"""The kernels that a compiled GPU program launches, read from its HLO text."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+))\[([\d,]*)\]")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) .*\{\n((?:.+\n)*?)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(?:, (.*))?$", re.MULTILINE)
_NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element", "after-all"}


class Kernel(NamedTuple):
    bytes: int  # of its operands and results, as if there were no cache
    flops: int  # of its products and convolutions
    description: str


class _Instruction(NamedTuple):
    result: str
    operation: str
    operands: list[str]  # their shapes
    attributes: str


def launched(hlo: str) -> list[Kernel]:
    """Returns the kernels in order, with a loop's once for each of its trips."""
    found = _COMPUTATION.findall(hlo)
    computations = {name: _instructions(body) for _, name, body in found}

    def called(attribute: str, caller: _Instruction) -> list[_Instruction]:
        return computations[_field(rf"\b{attribute}=%([\w.-]+)", caller.attributes)]

    def flops(each: _Instruction) -> int:
        fused = each.operation == "fusion"
        return sum(map(flops, called("calls", each))) if fused else _flops(each)

    def walk(instructions: list[_Instruction]) -> Iterator[Kernel]:
        for each in instructions:
            if each.operation == "while":
                trips = int(_field(r"known_trip_count\W+n\W+(\d+)", each.attributes))
                yield from trips * list(walk(called("body", each)))
            elif each.operation == "call":
                yield from walk(called("to_apply", each))
            elif each.operation not in _NO_KERNEL:
                moved = sum(map(_bytes, [each.result, *each.operands]))
                yield Kernel(moved, flops(each), _description(each))

    return list(walk(next(computations[name] for entry, name, _ in found if entry)))


def _instructions(body: str) -> list[_Instruction]:
    lines = _INSTRUCTION.findall(body)
    shapes = {name: result for name, result, *_ in lines}
    return [
        _Instruction(
            result,
            operation,
            [shapes[name] for name in re.findall(r"%([\w.-]+)", operands)],
            attributes,
        )
        for _, result, operation, operands, attributes in lines
    ]


def _flops(each: _Instruction) -> int:
    result, *operands = map(_dimensions, [each.result, *each.operands])
    if each.operation == "dot" or "__cublas" in each.attributes:
        summed = _field(r'lhs_contracting_dim\w*"?[=:][{\[]([^}\]]*)', each.attributes)
        axes = map(int, re.findall(r"\d+", summed))
        return 2 * math.prod(result) * math.prod(operands[0][axis] for axis in axes)
    if "__cudnn$conv" in each.attributes:
        outputs, kernel = result, operands[1]
        if "convBackwardInput" in each.attributes:
            outputs = operands[0]
        if "convBackwardFilter" in each.attributes:
            outputs, kernel = operands[1], result
        channels = kernel[_field(r"dim_labels=\w+_(\w+)->", each.attributes).index("o")]
        return 2 * math.prod(outputs) * math.prod(kernel) // channels
    if "__cudnn$fmha" in each.attributes:
        products = 5 if "SoftmaxBackward" in each.attributes else 2
        return 2 * products * math.prod(operands[0]) * operands[1][1]
    return 0


def _description(each: _Instruction) -> str:
    shapes = re.sub(r"\{.*?\}|/\*.*?\*/", "", f"{each.result} <- {' '.join(each.operands)}")
    source = "".join(re.findall(r'op_name="(.*?)"', each.attributes))
    return f"{each.operation} {shapes} {'/'.join(source.split('/')[-3:])}"


def _bytes(shapes: str) -> int:
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes)))
        for _, bits, sizes in _ARRAY.findall(shapes)
    )


def _dimensions(shapes: str) -> list[int]:
    """Returns those of the first array, which in a library call's result is the answer."""
    return [
        int(size) for *_, sizes in _ARRAY.findall(shapes)[:1] for size in sizes.split(",") if size
    ]


def _field(pattern: str, attributes: str) -> str:
    if not (found := re.search(pattern, attributes)):
        raise ValueError(f"{pattern} is not in {attributes}")
    return found[1]

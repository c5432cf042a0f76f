"""Qiskit's OpenQASM importer, mended where it misreads a file or refuses what Qiskit itself writes."""

import operator
from types import MappingProxyType
from typing import Any

from openqasm3 import ast
from qiskit_qasm3_import.converter import ConvertVisitor

from qmal.circuits.circuit import MAX_QUBITS
from qmal.errors import QmalError
from qmal.interop.assemble import ANGLE_RULE

_OPERATORS = MappingProxyType(
    {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": operator.pow}
)


class Converter(ConvertVisitor):
    def __init__(self) -> None:
        super().__init__()
        self.renamed: dict[str, str] = {}

    def visit_QuantumGateDefinition(self, node: Any, context: Any) -> Any:
        """Bind arguments by position. The importer goes by the alphabet, and skips those that a gate does not use."""
        gate = node.name.name
        self.renamed = {argument.name: f"{gate} {argument.name}" for argument in node.arguments}
        names = [self.renamed[argument.name] for argument in node.arguments]  # Qiskit allows no name twice.
        node.arguments = [ast.Identifier(name) for name in names]
        context = super().visit_QuantumGateDefinition(node, context)
        self.renamed = {}
        symbol = context.symbol_table.get(gate, node)
        build = symbol.data

        def by_position(*values: Any) -> Any:
            if len(values) != len(names):
                raise QmalError(f"the gate {gate} takes {len(names)} angles, but gets {len(values)}.")
            given = dict(zip(names, values, strict=True))
            return build(*(given[parameter.name] for parameter in build._order))

        symbol.data = by_position
        return context

    def _resolve_angle(self, node: Any, context: Any) -> Any:
        """Do the arithmetic. The importer has no powers, nor products of a gate's arguments, as in `ZZFeatureMap`."""
        if isinstance(node, ast.FunctionCall):
            raise _refusal(node, f"calls {node.name.name}. {ANGLE_RULE}")
        if isinstance(node, ast.UnaryExpression) and node.op.name == "-":
            return -self._resolve_angle(node.expression, context)
        if isinstance(node, ast.BinaryExpression) and node.op.name in _OPERATORS:
            left, right = (self._resolve_angle(side, context) for side in (node.lhs, node.rhs))
            if node.op.name == "/" and isinstance(left, int) and isinstance(right, int):
                if left % right:
                    raise _refusal(node, f"has {left}/{right}, which OpenQASM rounds. Write {left}.0/{right}.")
                return left // right
            if node.op.name == "**" and isinstance(left, int):
                left = float(left)  # Overflows at once, where Python's integers would grow without end.
            return _OPERATORS[node.op.name](left, right)
        if isinstance(node, ast.Identifier):
            node.name = self.renamed.get(node.name, node.name)
        return super()._resolve_angle(node, context)

    def _resolve_constant_int(self, node: Any, context: Any) -> int:
        """Refuse a register that is too large, before Qiskit runs out of memory on it."""
        if (size := super()._resolve_constant_int(node, context)) > MAX_QUBITS:
            raise _refusal(node, f"has the size {size:,}, but the limit is {MAX_QUBITS:,}.")
        return size


def _refusal(node: Any, problem: str) -> QmalError:
    return QmalError(f"line {node.span.start_line} {problem}")

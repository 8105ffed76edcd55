"""Keeps code away from reasoning-gym's scorers, and wrong answers from those that pass them."""

import ast
import re

MATCHED_EXACTLY = frozenset({"binary_matrix", "n_queens", "spiral_matrix", "string_insertion"})
"""Their scorers `eval` an answer, but only to give it partial credit. They are never called."""

FORMULA_ANSWERS = frozenset(
    {"countdown", "intermediate_integration", "polynomial_multiplication", "simple_integration"}
)
"""Their scorers evaluate the answer."""

EVALUATED_FIELDS = {
    "bitwise_arithmetic": "problem",
    "intermediate_integration": "integrand",
    "number_sorting": "answer",
    "polynomial_multiplication": "answer",
    "simple_integration": "integrand",
}
"""What a scorer evaluates of the task: its answer, or this key of its metadata."""

FOOLED_BY_NAN = frozenset({"complex_arithmetic", "number_sorting"})
"""Their scorers ask whether a number is too far off, and NaN never is."""

_NUMBER = re.compile(r"\$?\d+(?:\.\d+)?%?")
_FRACTION = re.compile(r"\$*(?:\\d?frac\{\d+\}\{\d+\}|\d+/\d+)\$*")
_CANDIDATES_APART = 0.001

_TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc")
_FUNCTIONS = {
    *("Abs", "abs", "exp", "ln", "log", "sqrt"),
    *(f"{arc}{name}{h}" for name in _TRIGONOMETRIC for arc in ("", "a") for h in ("", "h")),
}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.LShift, ast.RShift)


def is_overlooked(family: str, answer: str, own: str) -> bool:
    """Whether an answer is wrong in a way that its scorer does not see. `own` is the task's."""
    match family:
        case "gsm_symbolic":  # it reads the first number, without its sign
            return not _NUMBER.fullmatch(answer)
        case "fraction_simplification":  # it reads the first fraction
            return not _FRACTION.fullmatch("".join(answer.split()))
        case "letter_jumble" | "spell_backward":  # they read no further than their own answer
            return answer.lower().split() != own.lower().split()
        case "number_format":  # its tolerance takes in the other candidates
            try:
                return abs(float(answer.replace(",", "")) - float(own)) > _CANDIDATES_APART / 2
            except ValueError:
                return True
    return False


def is_formula(text: str) -> bool:
    """Whether a text is only numbers, one-letter names, arithmetic and elementary functions."""
    try:
        return text.isascii() and _is_arithmetic(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def is_literal(text: str, kind: type) -> bool:
    """Whether a text is a Python literal of this type."""
    try:
        return isinstance(ast.literal_eval(text), kind)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return False


def _is_arithmetic(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=int() | float()):
            return True
        case ast.Name(id=name):
            return name == "pi" or (len(name) == 1 and name.isalpha())
        case ast.UnaryOp(op=ast.UAdd() | ast.USub(), operand=operand):
            return _is_arithmetic(operand)
        case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, _OPERATORS):
            return _is_arithmetic(left) and _is_arithmetic(right)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return name in _FUNCTIONS and all(map(_is_arithmetic, arguments))
    return False

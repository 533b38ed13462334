"""Shortens C++ kernel names to what tells them apart."""

import re
from collections import Counter
from collections.abc import Sequence

_LONGEST = 80
# In a template's arguments, PyTorch and Thrust name the operation like this.
_OPERATION = re.compile(r"\b(\w*(?:Functor|functor|_kernel|Ops?|_impl)\w*)")
# Kokkos launches everything through one template. A lambda is named after the function around it.
_KOKKOS_FUNCTOR = re.compile(r"Parallel\w+<(?:[\w:]*CombinedFunctorReducer<)?([\w:]+)")
_PLUMBING = re.compile(r"gpu_kernel|gpu_index_kernel|^(?:[AB]?Unary|Binary)Functor$|^ReduceOp$|^func_wrapper")


def shorten(full: str) -> str:
    name = full.replace("(anonymous namespace)::", "")
    outer, arguments = _split_brackets(name)
    words = outer.split()
    base = words[-1].split("::")[-1] if words else name
    if base.startswith("cuda_parallel_launch") and (functor := _KOKKOS_FUNCTOR.search(arguments)):
        base = functor[1].rstrip(":").split("::")[-1]
    elif base.startswith("Kernel") and re.fullmatch(r"[\w:]+", arguments):  # CUTLASS's one entry point
        base = arguments.split("::")[-1]
    elif operation := next((each for each in _OPERATION.findall(arguments) if not _PLUMBING.search(each)), None):
        base = f"{base}<{operation}>"
    base = base or name
    return base if len(base) <= _LONGEST else base[: _LONGEST - 1] + "…"


def shorten_all(names: Sequence[str]) -> list[str]:
    """Distinct names stay distinct."""
    seen: Counter[str] = Counter()
    short = []
    for name in map(shorten, names):
        seen[name] += 1
        short.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return short


def _split_brackets(name: str) -> tuple[str, str]:
    """The text outside all brackets up to the parameters, and the last template arguments in it."""
    outer, arguments, depth = [], "", 0
    for character in name:
        if character == "(" and depth == 0:
            break
        depth -= character in ">)" and depth > 0
        if depth:
            arguments += character
        elif character == "<":
            arguments = ""
        elif character != ">":
            outer.append(character)
        depth += character in "<("
    return "".join(outer), arguments

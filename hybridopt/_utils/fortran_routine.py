"""Calls of SciPy's BLAS and LAPACK from compiled kernels, in a form that numba can cache."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal


@dataclass
class FortranRoutine:
    """Call it with one tuple of the routine's arguments. A LAPACK routine's `info` is omitted, and returned.

    A character is given as its code, and an array must be contiguous. Each scalar is passed by a pointer to
    64 bits, of which a routine with shorter integers reads the first: numba's platforms are little-endian.
    """

    library: Literal["blas", "lapack"]
    name: str
    returns_float: bool = False

    def __call__(self, arguments: tuple[object, ...]) -> Any:
        raise TypeError(f"{self.name} can only be called from a compiled kernel")

    @cached_property
    def compiled(self) -> Any:
        from llvmlite import binding, ir
        from numba import types
        from numba.core import cgutils
        from numba.extending import get_cython_function_address, intrinsic

        # Cached code refers to a symbol, since the address differs between processes.
        symbol = f"hybridopt_{self.name}"
        binding.add_symbol(
            symbol, get_cython_function_address(f"scipy.linalg.cython_{self.library}", self.name)
        )

        def generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointers = [
                context.make_array(value_type)(context, builder, value).data
                if isinstance(value_type, types.Array)
                else cgutils.alloca_once_value(builder, value)
                for value_type, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            ]
            info = cgutils.alloca_once_value(builder, context.get_constant(types.int64, 0))
            pointers += [info] * (self.library == "lapack")
            function_type = ir.FunctionType(
                ir.DoubleType() if self.returns_float else ir.VoidType(), [cgutils.voidptr_t] * len(pointers)
            )
            result = builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, symbol),
                [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers],
            )
            return result if self.returns_float else builder.load(info)

        def infer_signature(typing_context: Any, arguments: Any) -> Any:
            return (types.float64 if self.returns_float else types.int64)(arguments), generate_call

        return intrinsic(infer_signature)

"""Supply ``__powidf2``, the routine that LLVM calls for ``x ** float(n)`` with a whole n.

Some builds of numba lack it, and the process then aborts when it compiles such a power.
"""

from functools import cache
from typing import Any

from llvmlite import binding as llvm


@cache
def provide_whole_powers() -> Any:
    """Compile and register the routine. The cache keeps the engine that owns its machine code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly("""
        declare double @pow(double, double)
        define double @whole_power(double %x, i32 %n) {
            %y = sitofp i32 %n to double
            %z = call double @pow(double %x, double %y) nobuiltin
            ret double %z
        }
    """)
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(module, target)
    llvm.add_symbol("__powidf2", engine.get_function_address("whole_power"))
    return engine

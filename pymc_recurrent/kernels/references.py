"""Pass a named tuple of arrays between compiled functions as one address.

numba passes a tuple as all its words, which for the simulator's is several hundred. That is slow to
run, and far slower to compile. A reference has the same attributes, and loads each when it is read.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The address of a named tuple of the type `target`."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        """A short name for the symbols of compiled code."""
        return f"To{self.target.instance_class.__name__}", ()

    def field(self, name: str) -> Any:
        """Give a field's type. A named tuple inside it is a reference too."""
        own = self.target[self.target.fields.index(name)]
        return Reference(own) if hasattr(own, "fields") else own


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.field(name) if name in kind.target.fields else None


@lower_getattr_generic(Reference)
def _load(context: Any, builder: Any, kind: Reference, value: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, value, 0, kind.target.fields.index(name))
    if isinstance(own := kind.field(name), Reference):
        return address
    return impl_ret_borrowed(context, builder, own, builder.load(address))


@intrinsic
def reference(typing_context: Any, named_tuple: Any) -> Any:
    """Refer to a named tuple, until the compiled function that calls this returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(named_tuple)(named_tuple), generate

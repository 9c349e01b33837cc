"""MXNet's operators, each as a function from a node's attributes to calls of the library."""

from anydnn.mxnet._operators import arithmetic, layers, losses, recurrent, shapes  # noqa: F401
from anydnn.mxnet._operators.table import (
    Context as Context,
    Kernel as Kernel,
    operators as operators,
    translate as translate,
)

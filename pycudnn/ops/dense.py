"""Norms, matmul and dropout."""

from pycudnn.ops.base import Operations


class DenseOperations(Operations):
    pass

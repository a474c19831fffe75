"""Reductions. The output has the input's rank, with size 1 on each reduced axis."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reduction:
    op: str

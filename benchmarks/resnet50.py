"""The shapes of ResNet-50's 53 convolutions."""

from collections import Counter
from typing import NamedTuple


class Layer(NamedTuple):
    inputs: int
    outputs: int
    taps: int
    stride: int
    size: int


STEM = Layer(3, 64, 7, 2, 224)


def blocks() -> list[list[Layer]]:
    """Each block's three convolutions, and then that of its shortcut if it has one."""
    found = []
    channels, size = 64, 56
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            stride = 2 if block == 0 and width > 64 else 1
            main = [
                Layer(channels, width, 1, 1, size),
                Layer(width, width, 3, stride, size),
                Layer(width, 4 * width, 1, 1, size // stride),
            ]
            found.append(main + [Layer(channels, 4 * width, 1, stride, size)] * (block == 0))
            channels, size = 4 * width, size // stride
    return found


def layers() -> Counter[Layer]:
    """Each distinct convolution, and how often it occurs."""
    return Counter([STEM, *(layer for block in blocks() for layer in block)])

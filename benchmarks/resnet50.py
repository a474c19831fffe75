"""The shapes of ResNet-50's 53 convolutions."""

from collections import Counter
from typing import NamedTuple


class Layer(NamedTuple):
    inputs: int
    outputs: int
    taps: int
    stride: int
    size: int


def layers() -> Counter[Layer]:
    """Each distinct convolution, and how often it occurs."""
    found = [Layer(3, 64, 7, 2, 224)]
    channels, size = 64, 56
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            found += [
                Layer(channels, width, 1, 1, size),
                Layer(width, width, 3, stride, size),
                Layer(width, 4 * width, 1, 1, size // stride),
            ]
            if block == 0:
                found.append(Layer(channels, 4 * width, 1, stride, size))
            channels, size = 4 * width, size // stride
    return Counter(found)

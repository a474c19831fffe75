"""Filters an image, then learns the filter back from the result by gradient descent.

python samples/quickstart.py [picture] [--output edges.png]      (either one needs Pillow)
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import ConvolutionDescriptor, Cudnn

Image = NDArray[np.float32]

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
MAX_LEARNT_SIDE = 256
"""The descent sees a larger picture thinned to this, so that it takes seconds on the cpu."""
STEPS = 600
MOMENTUM = 0.95


def draw() -> Image:
    """A disc, a square and some rings, with a little grain."""
    y, x = np.mgrid[-1:1:96j, -2:2:192j]
    shapes = (np.hypot(x + 1.2, y) < 0.6) + 0.7 * (np.maximum(abs(x - 1.25), abs(y)) < 0.5)
    rings = (np.hypot(x, y) < 0.5) * np.cos(20 * np.hypot(x, y)) ** 2
    grain = np.random.default_rng(0).normal(0, 0.04, x.shape)
    return (shapes + rings + grain).astype(np.float32)


def load(path: Path) -> Image:
    """The picture's brightness, the way up that a viewer shows it."""
    from PIL import Image, ImageOps

    try:
        return np.array(ImageOps.exif_transpose(Image.open(path)).convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path}: {error}")


def save(edges: Image, path: Path) -> None:
    """The strongest edge is white."""
    from PIL import Image

    levels = abs(edges) * (255 / (abs(edges).max() or 1))
    try:
        Image.fromarray(levels.round().astype(np.uint8)).save(path)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot write {path}: {error}")
    print(f"Wrote them to {path}")


def show(image: Image) -> None:
    step = -(-image.shape[1] // 72)
    rows, columns = image.shape[0] // (2 * step), image.shape[1] // step
    cells = abs(image[: rows * 2 * step, : columns * step])
    cells = cells.reshape(rows, 2 * step, columns, step).mean((1, 3))
    for row in cells / (cells.max(initial=0) or 1):
        print("".join(" .:-=+*#%@"[int(9 * level)] for level in row))


def learn_from_numpy(dnn: Cudnn, x: Image, target: Image, rate: float) -> Image:
    """The descriptor form, on NumPy arrays."""
    conv = ConvolutionDescriptor(padding=1)
    w, velocity = np.zeros_like(SOBEL), np.zeros_like(SOBEL)
    for _ in range(STEPS):
        error = dnn.Forward(x, w, conv) - target
        velocity = MOMENTUM * velocity + dnn.BackwardFilter(x, error, w.shape, conv)
        w -= rate * velocity
    return w


def learn_on_device(dnn: Cudnn, image: Image, filtered: Image, rate: float) -> Image:
    """The array form, on device buffers. Nothing crosses the bus until the end."""
    x, target = dnn.to_device(image), dnn.to_device(filtered)
    w, velocity = dnn.zeros((3, 3), np.float32), dnn.zeros((3, 3), np.float32)
    for _ in range(STEPS):
        error = dnn.conv(x, w, padding=1)
        dnn.copy(target, out=error, alpha=-1, beta=1)
        dnn.conv_backward_filter(x, error, w.shape, padding=1, out=velocity, beta=MOMENTUM)
        dnn.copy(velocity, out=w, alpha=-rate, beta=1)
    return w.to_host()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", type=Path, help="by default, the sample draws one")
    parser.add_argument("--output", type=Path, help="the image file to write the edges to")
    arguments = parser.parse_args()
    picture, output = arguments.picture, arguments.output
    image = load(picture) if picture else draw()
    if picture and output and output.exists() and output.samefile(picture):
        sys.exit(f"The result would overwrite {picture}. Name another output.")

    on_gpu = pycudnn.device_count() > 0
    print("Running on GPU 0." if on_gpu else "No GPU found: running on the NumPy reference.")
    with Cudnn(0 if on_gpu else "cpu") as dnn:
        edges = dnn.conv(image, SOBEL, padding="same", boundary="edge")
        print(
            f"\nThe vertical edges of a {image.shape} image, by the {dnn.last_plan.engine} engine:"
        )
        show(edges)
        if output:
            save(edges, output)

        step = -(-max(image.shape) // MAX_LEARNT_SIDE)
        image = image[::step, ::step]
        if image.min() == image.max():
            sys.exit("The picture is blank, so no filter can be learnt from it.")
        image = (image - image.mean()) / image.std()
        edges = dnn.conv(image, SOBEL, padding=1)
        # The loss curves by at most 9 for each pixel of an image of unit variance.
        rate = 3 / (9 * image.size)
        for learn in (learn_from_numpy, learn_on_device):
            w = learn(dnn, image, edges, rate)
            print(f"\n{learn.__doc__}\n{w.round(2) + 0}")
            print(f"Largest error after {STEPS} steps: {abs(w - SOBEL).max():.1e}")


if __name__ == "__main__":
    main()

"""Sharpens CuPy arrays with cuDNN: no copies, on CuPy's own stream, and then as one graph."""

import cupy as cp
from cupyx.scipy import ndimage

from pycudnn import Cudnn


def main() -> None:
    bell = cp.exp(-(cp.arange(-4, 5, dtype=cp.float32) ** 2) / 4)
    gaussian = cp.outer(bell, bell) / bell.sum() ** 2
    image = cp.random.default_rng(0).random((1024, 1024), cp.float32)
    cp.cuda.Device().synchronize()

    with cp.cuda.Stream(non_blocking=True) as stream, Cudnn(stream=stream) as dnn:
        blurred = cp.asarray(dnn.conv(image, gaussian, padding="same"))  # The same memory.
        expected = ndimage.correlate(image, gaussian, mode="constant")
        print(f"blur:    largest difference from CuPy {float(abs(blurred - expected).max()):.1e}")

        # Unsharp masking, 2 * image - blur(image), recorded once and launched for each frame.
        sharp = cp.empty_like(image)
        with dnn.capture() as graph:
            dnn.copy(image, out=sharp)
            dnn.conv(image, gaussian, padding="same", out=sharp, alpha=-1, beta=2)
        for _ in range(3):
            image[...] = cp.roll(image, 7, axis=1)
            graph.launch()
        expected = 2 * image - ndimage.correlate(image, gaussian, mode="constant")
        print(f"sharpen: largest difference from CuPy {float(abs(sharp - expected).max()):.1e}")


if __name__ == "__main__":
    main()

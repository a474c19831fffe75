"""Trains a small convolutional network on scikit-learn's 8x8 digits, with pycudnn alone.

python samples/train_digits.py [--device cpu]      (needs scikit-learn, for the data)

NumPy only draws the first weights, shuffles the rows and counts the right answers. One step of
training is fused and recorded once as a graph, and each batch then costs two copies and one launch.
"""

import argparse
import sys
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import Cudnn, DeviceBuffer

BATCH = 64
CLASSES = 10
CHANNELS = (1, 16, 32)
FEATURES = CHANNELS[-1] * 4 * 4
DROPOUT = 0.2
RATE = 0.03
MOMENTUM = 0.9
HELD_OUT = 360


class Parameter:
    """An array that is learnt by gradient descent with momentum."""

    def __init__(self, dnn: Cudnn, first: NDArray[Any]) -> None:
        self.dnn = dnn
        self.value = dnn.to_device(first, dtype="float32")
        self.velocity = dnn.zeros(first.shape, "float32")

    def descend(self, gradient: DeviceBuffer) -> None:
        self.dnn.copy(gradient, out=self.velocity, beta=MOMENTUM)
        self.dnn.copy(self.velocity, out=self.value, alpha=-RATE, beta=1)


def weights(dnn: Cudnn, random: np.random.Generator, *shape: int) -> Parameter:
    return Parameter(dnn, random.normal(0, sqrt(1 / prod(shape[1:])), shape))


class Block:
    """Convolution, batch norm and ReLU."""

    def __init__(self, dnn: Cudnn, random: np.random.Generator, inputs: int, outputs: int) -> None:
        self.dnn = dnn
        self.w = weights(dnn, random, outputs, inputs, 3, 3)
        self.scale, self.bias = Parameter(dnn, np.ones(outputs)), Parameter(dnn, np.zeros(outputs))
        self.running = dnn.zeros(outputs, "float32"), dnn.to_device(np.ones(outputs, "float32"))

    def infer(self, x: DeviceBuffer) -> Any:
        dnn = self.dnn
        z = dnn.conv(x, self.w.value, padding=1)
        z = dnn.batch_norm_inference(z, self.scale.value, self.bias.value, *self.running)
        return dnn.activation(z, "relu")

    def forward(self, x: DeviceBuffer) -> Any:
        dnn = self.dnn
        z = dnn.conv(x, self.w.value, padding=1)
        unit, saved = dnn.batch_norm_training(z, self.scale.value, self.bias.value, *self.running)
        y = dnn.activation(unit, "relu")
        self.kept = x, z, saved, unit, y
        return y

    def learn(self, dy: DeviceBuffer, first: bool) -> Any:
        """Updates the parameters. Gives the gradient for x, which the first block does not need."""
        dnn, w = self.dnn, self.w.value
        x, z, saved, unit, y = self.kept
        dunit = dnn.activation_backward(unit, y, dy, "relu")
        dz, dscale, dbias = dnn.batch_norm_backward(z, dunit, self.scale.value, saved)
        dx = None if first else dnn.conv_backward_data(w, dz, x.shape, padding=1)
        self.w.descend(dnn.conv_backward_filter(x, dz, w.shape, padding=1))
        self.scale.descend(dscale)
        self.bias.descend(dbias)
        return dx


class Network:
    """Two blocks, max pooling, dropout and a fully connected layer."""

    def __init__(self, dnn: Cudnn, seed: int, dropout: float = DROPOUT) -> None:
        random = np.random.default_rng(seed)
        self.dnn = dnn
        self.blocks = [Block(dnn, random, *CHANNELS[i : i + 2]) for i in range(2)]
        self.w = weights(dnn, random, CLASSES, FEATURES)
        self.bias = Parameter(dnn, np.zeros(CLASSES))
        self.dropout, self.draws = dropout, dnn.dropout_state(seed)
        self.step = dnn.fuse(self._step)

    def classify(self, x: DeviceBuffer) -> Any:
        dnn = self.dnn
        for block in self.blocks:
            x = block.infer(x)
        features = dnn.pool(x, 2).reshape((-1, FEATURES))
        return dnn.reduce(dnn.matmul(features, self.w.value.T, self.bias.value), "argmax", 1)

    def _step(self, x: Any, targets: Any) -> Any:
        """Learns from one batch with one-hot targets. Gives its mean cross-entropy."""
        dnn, w, share = self.dnn, self.w.value, 1 / x.shape[0]
        for block in self.blocks:
            x = block.forward(x)
        pooled = dnn.pool(x, 2)
        features, mask = dnn.dropout(pooled.reshape((-1, FEATURES)), self.dropout, self.draws)
        log_p = dnn.softmax(dnn.matmul(features, w.T, self.bias.value), log=True)
        loss = dnn.reduce(log_p * targets, "sum", alpha=-share)

        dscores = dnn.softmax_backward(log_p, targets, log=True, alpha=-share)
        dfeatures = dnn.dropout_backward(dnn.matmul(dscores, w), mask, self.dropout)
        self.w.descend(dnn.matmul(dscores.T, features))
        self.bias.descend(dnn.reduce(dscores, "sum", 0))
        dy = dnn.pool_backward(x, pooled, dfeatures.reshape(pooled.shape), 2)
        for block in reversed(self.blocks):
            dy = block.learn(dy, first=block is self.blocks[0])
        return loss


def digits() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        sys.exit("The digits come with scikit-learn: pip install scikit-learn")
    data = load_digits()
    return data.images[:, None].astype(np.float32), data.target


def train(dnn: Cudnn, epochs: int, seed: int) -> None:
    images, labels = digits()
    one_hot = np.eye(CLASSES, dtype=np.float32)[labels]
    random = np.random.default_rng(seed)
    held_out, training = np.split(random.permutation(len(labels)), [HELD_OUT])
    unseen, steps = dnn.to_device(images[held_out]), len(training) // BATCH

    network = Network(dnn, seed)
    x, targets = dnn.empty((BATCH, 1, 8, 8), "float32"), dnn.empty((BATCH, CLASSES), "float32")
    mean_loss = dnn.empty((), "float32")
    with dnn.capture() as graph:
        dnn.copy(network.step(x, targets), out=mean_loss, alpha=1 / steps, beta=1)

    for epoch in range(1, epochs + 1):
        mean_loss.copy_from(0)
        for rows in random.permutation(training)[: steps * BATCH].reshape(steps, BATCH):
            x.copy_from(images[rows])
            targets.copy_from(one_hot[rows])
            graph.launch()
        right = np.count_nonzero(network.classify(unseen).to_host() == labels[held_out])
        print(
            f"epoch {epoch:2}   loss {mean_loss.item():.4f}   "
            f"held-out accuracy {right / HELD_OUT:.1%} ({right} of {HELD_OUT})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help='a GPU\'s number or "cpu"; by default GPU 0, if it exists')
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    device = arguments.device or ("0" if pycudnn.device_count() else "cpu")
    try:
        dnn = Cudnn(int(device) if device.isdigit() else device)
    except (pycudnn.Error, ValueError, TypeError) as error:
        sys.exit(str(error))
    with dnn:
        print("Training on " + ("the NumPy reference" if device == "cpu" else f"GPU {device}"))
        train(dnn, arguments.epochs, arguments.seed)


if __name__ == "__main__":
    main()

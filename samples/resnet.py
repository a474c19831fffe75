"""Classifies a photograph with a pretrained ResNet, as one captured graph and with no PyTorch.

    pip install pillow safetensors huggingface_hub
    python samples/resnet.py photo.jpg [--weights timm/resnet18.a1_in1k]

The weights are a name on the Hugging Face hub, or a .safetensors file in timm's or torchvision's
naming. The first run on a GPU tunes each layer, and later ones start from the disk cache.
"""

import argparse
import json
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import Cudnn, DeviceBuffer

Weights = Mapping[str, NDArray[Any]]

SIZE = 224
CROP = 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EPS = 1e-5
NAMES_FROM = "microsoft/resnet-50"
"""A model whose configuration lists ImageNet's classes. timm's do not."""


class Layer:
    """A convolution with its batch norm folded in. With a residual and ReLU it is one kernel."""

    def __init__(
        self, dnn: Cudnn, weights: Weights, conv: str, norm: str, stride: int, dtype: str
    ) -> None:
        parts = "weight", "bias", "running_mean", "running_var"
        scale, bias, mean, var = (weights[f"{norm}.{part}"].astype("float32") for part in parts)
        gain = scale / np.sqrt(var + EPS)
        w = weights[f"{conv}.weight"] * gain[:, None, None, None]
        self.dnn, self.stride = dnn, stride
        self.w = dnn.to_device(w, dtype=dtype, layout="channels_last")
        self.bias = dnn.to_device((bias - mean * gain).astype(dtype))

    def __call__(self, x: DeviceBuffer, residual: Any = None, relu: bool = True) -> Any:
        return self.dnn.conv(
            x,
            self.w,
            self.bias,
            stride=self.stride,
            padding=self.w.shape[-1] // 2,
            residual=residual,
            activation="relu" if relu else None,
        )


class Block:
    """Two layers or three, and a shortcut around them."""

    def __init__(self, dnn: Cudnn, weights: Weights, name: str, stride: int, dtype: str) -> None:
        def layer(conv: str, norm: str, stride: int) -> Layer:
            return Layer(dnn, weights, f"{name}.{conv}", f"{name}.{norm}", stride, dtype)

        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        self.layers = [layer(f"conv{n}", f"bn{n}", step) for n, step in enumerate(strides, 1)]
        projects = f"{name}.downsample.0.weight" in weights
        self.shortcut = layer("downsample.0", "downsample.1", stride) if projects else None

    def __call__(self, x: DeviceBuffer) -> Any:
        residual = self.shortcut(x, relu=False) if self.shortcut else x
        for layer in self.layers[:-1]:
            x = layer(x)
        return self.layers[-1](x, residual)


class ResNet:
    """`graph.launch()` turns `images`, (batch, 3, size, size), into `logits`."""

    def __init__(
        self, dnn: Cudnn, weights: Weights, batch: int = 1, dtype: str = "float16", size: int = SIZE
    ) -> None:
        self.dnn = dnn
        self.stem = Layer(dnn, weights, "conv1", "bn1", 2, dtype)
        self.blocks = []
        for stage in range(1, 5):
            number = 0
            while f"layer{stage}.{number}.conv1.weight" in weights:
                stride = 2 if stage > 1 and number == 0 else 1
                self.blocks.append(Block(dnn, weights, f"layer{stage}.{number}", stride, dtype))
                number += 1
        self.w = dnn.to_device(weights["fc.weight"], dtype=dtype)
        self.bias = dnn.to_device(weights["fc.bias"].astype(dtype))
        self.images = dnn.zeros((batch, 3, size, size), dtype, layout="channels_last")
        self._forward()  # A capture cannot tune, so each layer runs once before it.
        with dnn.capture() as self.graph:
            self.logits = self._forward()

    def _forward(self) -> Any:
        x = self.dnn.pool(self.stem(self.images), 3, stride=2, padding=1)
        for block in self.blocks:
            x = block(x)
        return self.dnn.matmul(self.dnn.reduce(x, "mean", (2, 3)), self.w.T, self.bias)

    def __call__(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The logits of normalised pictures, (batch, height, width, 3)."""
        self.images.copy_from(pixels.astype(self.images.dtype).transpose(0, 3, 1, 2))
        self.graph.launch()
        return self.logits.to_host()


def load_weights(source: str) -> Weights:
    from safetensors.numpy import load_file

    if Path(source).exists() or source.endswith(".safetensors"):
        return load_file(source)
    from huggingface_hub import hf_hub_download

    return load_file(hf_hub_download(source, "model.safetensors"))


def load_picture(path: Path) -> NDArray[Any]:
    """The middle of a picture, scaled and normalised as these models expect."""
    from PIL import Image, ImageOps

    with Image.open(path) as opened:
        picture = ImageOps.exif_transpose(opened).convert("RGB")
    side = CROP * min(picture.size)
    left, top = ((length - side) / 2 for length in picture.size)
    box = left, top, left + side, top + side
    pixels = np.asarray(picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC, box))
    return (pixels / 255 - MEAN) / DEVIATION


def class_names() -> dict[str, str]:
    from huggingface_hub import hf_hub_download

    try:
        return json.loads(Path(hf_hub_download(NAMES_FROM, "config.json")).read_text())["id2label"]
    except Exception as error:  # The hub's client has many kinds, and numbers will do.
        print(f"The names of the classes could not be fetched: {error}", file=sys.stderr)
        return {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", type=Path)
    parser.add_argument("--weights", default="timm/resnet50.a1_in1k", help="a hub name or a file")
    parser.add_argument("--device", help='a GPU\'s number or "cpu"; by default GPU 0, if it exists')
    arguments = parser.parse_args()
    device = arguments.device or ("0" if pycudnn.device_count() else "cpu")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pycudnn").setLevel(logging.INFO)
    try:
        pixels, weights = load_picture(arguments.picture), load_weights(arguments.weights)
        dnn = Cudnn(int(device) if device.isdigit() else device, autotune=True)
    except ImportError as error:
        sys.exit(f"{error}. Run: pip install pillow safetensors huggingface_hub")
    except Exception as error:  # Four libraries report here, each with its own kinds.
        sys.exit(f"{type(error).__name__}: {error}")
    with dnn:
        try:
            network = ResNet(dnn, weights)
        except KeyError as error:
            sys.exit(f"{arguments.weights} is no ResNet in timm's naming: it lacks {error}")
        chances = dnn.softmax(network(pixels[None])[0].astype("float32"))
    # Only a model from the hub is known to have ImageNet's classes.
    names = {} if Path(arguments.weights).exists() else class_names()
    print("On " + ("the NumPy reference:" if device == "cpu" else f"GPU {device}:"))
    for number in np.argsort(-chances)[:5]:
        print(f"{chances[number]:6.1%}  class {number:<4} {names.get(str(number), '')}".rstrip())


if __name__ == "__main__":
    main()

"""samples/resnet.py on pretrained weights: the hub's, or the file in PYCUDNN_TEST_WEIGHTS."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
from support import ROOT, output_of, run_python

from pycudnn import Cudnn

SCRIPT = ROOT / "samples/resnet.py"
PHOTOGRAPH = Path(sklearn.datasets.__file__).parent / "images/china.jpg"


@pytest.fixture(scope="module")
def weights_file():
    from huggingface_hub import hf_hub_download

    try:
        named = os.environ.get("PYCUDNN_TEST_WEIGHTS")
        return named or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:
        pytest.skip(f"the model hub cannot be reached: {error}")


def test_it_sees_a_palace(weights_file, device):
    printed = output_of(SCRIPT, PHOTOGRAPH, "--weights", weights_file, "--device", device)
    assert "class 698" in printed  # ImageNet's palace.


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 1e-2)])
def test_the_logits_are_those_of_torchvision(weights_file, dtype, tolerance):
    import torch
    import torchvision

    sample = runpy.run_path(str(SCRIPT))
    weights, pixels = sample["load_weights"](weights_file), sample["load_picture"](PHOTOGRAPH)[None]
    model = torchvision.models.get_model(
        f"resnet{50 if 'layer1.0.conv3.weight' in weights else 18}"
    )
    model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    expected = model.double().eval()(torch.tensor(pixels).permute(0, 3, 1, 2)).detach().numpy()
    with Cudnn() as dnn:
        logits = sample["ResNet"](dnn, weights, dtype=dtype)(pixels)
    assert abs(logits - expected).max() < tolerance * abs(expected).max()


def test_bad_files_are_named(tmp_path):
    from safetensors.numpy import save_file

    save_file({"fc.bias": np.ones(3)}, tmp_path / "other.safetensors")
    for picture, weights, message in [
        (tmp_path / "none.jpg", "other.safetensors", "none.jpg"),
        (PHOTOGRAPH, "none.safetensors", "none.safetensors"),
        (PHOTOGRAPH, "other.safetensors", "is no ResNet"),
    ]:
        finished = run_python(SCRIPT, picture, "--weights", tmp_path / weights, "--device", "cpu")
        assert (finished.returncode, "Traceback" in finished.stderr) == (1, False)
        assert message in finished.stderr

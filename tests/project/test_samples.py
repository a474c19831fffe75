import re

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import ROOT, output_of, run_python

import pycudnn

SAMPLES = ROOT / "samples"


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern + r" (\S+)", text)]


@pytest.mark.parametrize("own_picture", [False, True])
def test_quickstart(own_picture, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)).save(
        tmp_path / "picture.png"
    )
    printed = output_of(SAMPLES / "quickstart.py", *[tmp_path / "picture.png"] * own_picture)
    assert ("on GPU 0" if pycudnn.device_count() else "on the NumPy reference") in printed
    errors = numbers("steps:", printed)
    assert len(errors) == 2
    assert max(errors) < 1e-3


def test_quickstart_explains_a_file_that_is_no_picture():
    finished = run_python(SAMPLES / "quickstart.py", __file__)
    assert (finished.returncode, finished.stderr[:11]) == (1, "Cannot read")


@pytest.mark.parametrize(("mode", "turned"), [("L", False), ("RGBA", False), ("L", True)])
def test_quickstart_writes_the_edges_at_full_size(mode, turned, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    grey = np.random.default_rng(0).integers(0, 256, (20, 300), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6 if turned else 1  # A camera that was held upright notes 6.
    Image.fromarray(grey).convert(mode).save(tmp_path / "in.png", exif=exif)
    output_of(SAMPLES / "quickstart.py", tmp_path / "in.png", "--output", tmp_path / "out.png")
    edges = abs(ndimage.sobel(np.rot90(grey, -turned).astype(float), mode="nearest"))
    written = np.array(Image.open(tmp_path / "out.png"))
    np.testing.assert_allclose(written, 255 * edges / edges.max(), atol=0.51)


def test_quickstart_does_not_overwrite_its_picture(tmp_path):
    Image.linear_gradient("L").save(path := tmp_path / "picture.png")
    before = path.read_bytes()
    finished = run_python(SAMPLES / "quickstart.py", path, "--output", path)
    assert finished.returncode == 1 and "would overwrite" in finished.stderr
    assert path.read_bytes() == before


@pytest.mark.gpu
def test_cupy_sharpen():
    differences = numbers("from CuPy", output_of(SAMPLES / "cupy_sharpen.py"))
    assert len(differences) == 2
    assert max(differences) < 1e-5


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "count"), [("raw_convolution", 4), ("raw_backend_graph", 1)])
def test_the_raw_samples(name, count):
    differences = numbers("reference by", output_of(SAMPLES / f"{name}.py"))
    assert len(differences) == count
    assert all(difference < 1e-4 for difference in differences)


@pytest.mark.gpu
def test_torch_function():
    assert "gradcheck on cuda: passed" in output_of(SAMPLES / "torch_function.py")

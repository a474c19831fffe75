"""Plans for seven cards, on the cuDNN in use and on 9.10.2. `make matrix` runs the whole of it."""

from pathlib import Path

from absent_gpu import old_cudnn, pass_with_a_stand_in_driver

HERE = Path(__file__).parent


def test_layers(tmp_path):
    pass_with_a_stand_in_driver(HERE / "planned_layers.py", tmp_path)


def test_layers_on_the_old_cudnn(tmp_path):
    pass_with_a_stand_in_driver(HERE / "planned_layers.py", tmp_path, old_cudnn())


def test_kernels(tmp_path):
    pass_with_a_stand_in_driver(HERE / "planned_kernels.py", tmp_path)

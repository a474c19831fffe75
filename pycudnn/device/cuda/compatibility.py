"""Whether the cuDNN in use can serve a GPU and its driver. Its own failure would name no cause."""

from pycudnn._ffi import loader
from pycudnn.errors import LibraryError
from pycudnn.problems.messages import warn

_TURING, _JETSON_ORIN = 75, 87


def check_cudnn(architecture: int, driver_version: tuple[int, ...]) -> None:
    cudnn, needed = loader.cudnn(), loader.cuda_major()
    if architecture < _TURING and cudnn.version >= (9, 11):
        raise LibraryError(
            f"{cudnn.path} is cuDNN {loader.dotted(cudnn.version)}, which has dropped GPUs of "
            f"compute capability {architecture / 10}. The last cuDNN for them is 9.10.2.21. "
            "Install it from pycudnn's folder with: pip install '.[cu12-legacy]'"
        )
    if driver_version[0] < needed:
        raise LibraryError(
            f"{cudnn.path} is built for CUDA {needed}, but the driver supports "
            f"{loader.dotted(driver_version)}. Update the driver, or install the "
            f"cu{driver_version[0]} extra."
        )
    if architecture == _JETSON_ORIN and cudnn.is_from_wheel:
        warn(
            f"{cudnn.path} comes from a wheel, which has no code built for Jetson Orin, so calls "
            "may fail. Install JetPack's cuDNN, and uninstall the wheel."
        )

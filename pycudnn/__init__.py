"""cuDNN for Python without a framework. Importing it loads no CUDA library."""

from pycudnn.buffer import DeviceBuffer
from pycudnn.device import device_count
from pycudnn.device.streams import Event, Stream
from pycudnn.errors import (
    CudaError,
    CudnnError,
    Error,
    LibraryError,
    NoDeviceError,
    NotSupportedError,
    OutOfMemoryError,
)
from pycudnn.handle import Cudnn, Usage
from pycudnn.ops.norm import Saved
from pycudnn.ops.rnn import RnnSaved
from pycudnn.problems.activation import ActivationDescriptor
from pycudnn.problems.descriptors import ConvolutionDescriptor, FilterDescriptor, TensorDescriptor
from pycudnn.problems.pooling import PoolingDescriptor
from pycudnn.problems.rnn import RnnDescriptor, RnnWeights
from pycudnn.problems.softmax import SoftmaxDescriptor
from pycudnn.runner.choosing import Candidate
from pycudnn.runner.graph import Graph
from pycudnn.runner.prepare import PlanInfo

__version__ = "0.1.0"

__all__ = [
    "ActivationDescriptor",
    "Candidate",
    "ConvolutionDescriptor",
    "CudaError",
    "Cudnn",
    "CudnnError",
    "DeviceBuffer",
    "Error",
    "Event",
    "FilterDescriptor",
    "Graph",
    "LibraryError",
    "NoDeviceError",
    "NotSupportedError",
    "OutOfMemoryError",
    "PlanInfo",
    "PoolingDescriptor",
    "RnnDescriptor",
    "RnnSaved",
    "RnnWeights",
    "Saved",
    "SoftmaxDescriptor",
    "Stream",
    "TensorDescriptor",
    "Usage",
    "device_count",
]

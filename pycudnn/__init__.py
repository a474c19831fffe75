"""cuDNN for Python without a framework. Importing it loads no CUDA library."""

from pycudnn import pickling as _pickling
from pycudnn import raw as raw
from pycudnn.buffer import DeviceBuffer
from pycudnn.device import device_count
from pycudnn.device.info import DeviceInfo, device_info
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
from pycudnn.ops.activation.problem import ActivationDescriptor
from pycudnn.ops.attention import AttentionSaved
from pycudnn.ops.convolution.descriptor import ConvolutionDescriptor
from pycudnn.ops.norm import Saved
from pycudnn.ops.pooling.problem import PoolingDescriptor
from pycudnn.ops.rnn import RnnSaved
from pycudnn.ops.rnn.problem import RnnDescriptor, RnnWeights
from pycudnn.ops.softmax.problem import SoftmaxDescriptor
from pycudnn.problems.descriptors import FilterDescriptor, TensorDescriptor
from pycudnn.runner.choosing import Candidate
from pycudnn.runner.graph import Graph
from pycudnn.runner.prepare import PlanInfo

__version__ = "0.1.0"
_pickling.keep_old_paths()

__all__ = [
    "ActivationDescriptor",
    "AttentionSaved",
    "Candidate",
    "ConvolutionDescriptor",
    "CudaError",
    "Cudnn",
    "CudnnError",
    "DeviceBuffer",
    "DeviceInfo",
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
    "device_info",
]

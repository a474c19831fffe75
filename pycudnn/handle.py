"""Cudnn: the handle, its lifetime and its buffers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, ParamSpec, Self, get_args

from numpy.typing import NDArray

from pycudnn._ffi.owner import release_queued
from pycudnn.buffer import DeviceBuffer, empty
from pycudnn.descriptor_form import DescriptorForm
from pycudnn.device import DeviceName, open_device
from pycudnn.device.cpu import CPU
from pycudnn.device.cuda.queue import GpuQueue
from pycudnn.device.host import array_at
from pycudnn.device.streams import StreamLike
from pycudnn.engines import Settings
from pycudnn.fusion import FusedFunction
from pycudnn.method_hints import call_for
from pycudnn.ops.arrays import Array
from pycudnn.ops.attention import AttentionOperations
from pycudnn.ops.convolution import ConvolutionOperations
from pycudnn.ops.copy import TO_DEVICE, ZEROS, CopyOperations
from pycudnn.ops.ctc import CtcOperations
from pycudnn.ops.cumsum import CumsumOperations
from pycudnn.ops.dropout import DropoutOperations
from pycudnn.ops.fill import FillOperations
from pycudnn.ops.gather import GatherOperations
from pycudnn.ops.grid import GridOperations
from pycudnn.ops.lrn import LrnOperations
from pycudnn.ops.matmul import MatmulOperations
from pycudnn.ops.norm import NormOperations
from pycudnn.ops.pointwise import PointwiseOperations
from pycudnn.ops.pooling import PoolingOperations
from pycudnn.ops.quantization import QuantizationOperations
from pycudnn.ops.reduction import ReductionOperations
from pycudnn.ops.remap import RemapOperations
from pycudnn.ops.rnn import RnnOperations
from pycudnn.ops.softmax import SoftmaxOperations
from pycudnn.ops.top_k import TopKOperations
from pycudnn.pickling import Pickled
from pycudnn.problems.copy import new_tensor
from pycudnn.problems.dtype_like import DTypeLike
from pycudnn.problems.dtypes import dtype_name, dtype_option, numpy_dtype
from pycudnn.problems.hints import hint
from pycudnn.problems.options import Ints, choice, flag, integer, tf32_option
from pycudnn.problems.tensor import Layout, within_limits, within_memory
from pycudnn.raw.call import HandleOwner
from pycudnn.raw.objects import Handle
from pycudnn.runner import choosing
from pycudnn.runner.choosing import Candidate
from pycudnn.runner.fingerprint import fingerprint
from pycudnn.runner.graph import Graph
from pycudnn.runner.prepare import PlanInfo
from pycudnn.runner.raw_call import NO_HANDLE, RawCall
from pycudnn.runner.runner import Runner

EngineName = Literal["auto", "graph", "classic", "kernel"]
Parameters = ParamSpec("Parameters")


@dataclass(frozen=True)
class Usage(Pickled):
    """What a handle keeps for later. `Cudnn.clear` drops all of it.

    Attributes:
        plans: entries in the plan cache.
        pooled_bytes: device memory that is free for the next result.
        pinned_bytes: host memory through which transfers go.
        recycled_bytes: host memory of dropped results.
        loans: calls whose borrowed arrays are still held.

    >>> dnn.clear()
    >>> dnn.usage().pooled_bytes
    0
    """

    plans: int
    pooled_bytes: int
    pinned_bytes: int
    recycled_bytes: int
    loans: int


class Cudnn(
    DescriptorForm,
    HandleOwner,
    AttentionOperations,
    ConvolutionOperations,
    CopyOperations,
    CtcOperations,
    CumsumOperations,
    DropoutOperations,
    FillOperations,
    GatherOperations,
    GridOperations,
    LrnOperations,
    MatmulOperations,
    NormOperations,
    PointwiseOperations,
    PoolingOperations,
    QuantizationOperations,
    ReductionOperations,
    RemapOperations,
    RnnOperations,
    SoftmaxOperations,
    TopKOperations,
):
    """A handle: one device, one stream at a time, a memory pool and a plan cache.

    Threads may share it. Use it in a `with` statement, or call `close`.

    Unless an operation says otherwise, these hold for it:

    - Its arrays share one of float16, bfloat16, float32 and float64. Lists and the result take
      that dtype. The result has the shape of x, and a gradient that of its array.
    - An operand is a NumPy array, a list, a `DeviceBuffer`, or any array with DLPack or the CUDA
      array interface. A new result is a NumPy array or a `DeviceBuffer`, by where the data is.
    - It fills and returns `out`. With several results that is a tuple, in which None allocates.
      A single floating result is `alpha * result + beta * out`.
    - Before anything runs, a wrong type or dtype raises `TypeError`. A wrong shape or value, an
      `out` that overlaps an input, and a closed handle or buffer raise `ValueError`.
    - It raises `NotSupportedError` if no engine runs the call, `OutOfMemoryError` if the device is
      full, and `CudnnError` or `CudaError` if a library fails.

    Args:
        device: a GPU's number, or "cpu" for the NumPy reference.
        stream: a `Stream`, another library's stream or an integer. None is CUDA's default stream.
        tf32: True lets float32 products round their inputs to TF32. "x3" lets them run as three
            TF32 products of their inputs' high and low parts, within float32's accuracy contract.
        deterministic: uses only algorithms that give the same bits in every run.
        autotune: times the plans of each new convolution or matmul, and keeps the result on disk.
        workspace_limit: the most bytes that an engine may use as workspace.
        engine: holds every operation to this engine. One that it cannot run is an error.

    Raises:
        NoDeviceError: there is no driver, or no GPU of that number.
        LibraryError: cuDNN is missing, or does not suit the driver or the GPU.

    >>> from pycudnn import Cudnn
    >>> with Cudnn("cpu") as dnn:
    ...     y = dnn.conv([1.0, 2.0, 4.0], [1.0, 1.0])
    >>> y
    array([3., 6.])
    """

    def __init__(
        self,
        device: DeviceName = 0,
        *,
        stream: StreamLike = None,
        tf32: bool | Literal["x3"] = False,
        deterministic: bool = False,
        autotune: bool = False,
        workspace_limit: int = 2**30,
        engine: EngineName = "auto",
    ) -> None:
        mode = tf32_option(tf32)
        settings = Settings(
            tf32=mode is True,
            tf32x3=mode == "x3",
            deterministic=flag("deterministic", deterministic),
            autotune=flag("autotune", autotune),
            workspace_limit=integer("workspace_limit", workspace_limit, 0),
            engine=choice("engine", engine, get_args(EngineName)),
        )
        self._runner = Runner(open_device(device), settings, DeviceBuffer)
        self._run = self._runner.run
        self._raw_call = partial(RawCall, self._runner)
        with self._runner.selected():
            self._runner.with_room(self._runner.queue.start_engines)
        self._runner.set_stream(stream)

    def __del__(self) -> None:
        if runner := vars(self).get("_runner"):  # The arguments may have been refused.
            runner.abandon()

    @property
    def device(self) -> DeviceName:
        """The GPU's number, or "cpu"."""
        return self._runner.queue.device.name

    @property
    def stream(self) -> int:
        """The handle's stream, as an integer. 0 is CUDA's default stream."""
        return self._runner.queue.stream

    @property
    def handle(self) -> int:
        """The cudnnHandle_t, for C++ extensions. It is set to `stream`, and valid until `close`."""
        return int(self._raw_handle())

    def _raw_handle(self) -> Handle:
        with self._runner.selected():
            if not isinstance(self._runner.queue, GpuQueue):
                raise ValueError(NO_HANDLE)
            return self._runner.target.handle

    @property
    def last_plan(self) -> PlanInfo | None:
        """How the latest operation ran, in any thread. Transfers of buffers do not count."""
        return self._runner.last_plan

    def to_device(
        self, array: Array, *, dtype: DTypeLike | None = None, layout: Layout | None = None
    ) -> DeviceBuffer:
        """A dense copy of any array. By default it keeps the dtype, and the order of the axes.

        >>> dnn.to_device(np.ones((1, 3, 4, 4)), dtype="float16", layout="channels_last")
        DeviceBuffer(shape=(1, 3, 4, 4), dtype=float16, layout='channels_last', device='cpu')
        """
        buffer: DeviceBuffer = self._run(TO_DEVICE, (array, None), (dtype_option(dtype), layout))
        return buffer

    def empty(self, shape: Ints, dtype: DTypeLike, *, layout: Layout | None = None) -> DeviceBuffer:
        """A buffer whose values are not set.

        >>> dnn.empty((2, 3), "float32")
        DeviceBuffer(shape=(2, 3), dtype=float32, device='cpu')
        """
        return empty(self._runner, shape, dtype, layout)

    def zeros(self, shape: Ints, dtype: DTypeLike, *, layout: Layout | None = None) -> DeviceBuffer:
        """A buffer of zeros.

        >>> dnn.zeros(3, "int32").to_host()
        array([0, 0, 0], dtype=int32)
        """
        buffer: DeviceBuffer = self._run(ZEROS, (None, None), (shape, dtype_name(dtype), layout))
        return buffer

    def pinned_empty(
        self, shape: Ints, dtype: DTypeLike, *, layout: Layout | None = None
    ) -> NDArray[Any]:
        """A NumPy array in pinned memory, which the GPU reads and writes at the speed of the bus.

        Pinning is slow and takes memory from the system, so make a few and reuse them.

        >>> dnn.zeros(2, "float32").to_host(dnn.pinned_empty(2, "float32"))
        array([0., 0.], dtype=float32)
        """
        tensor = within_limits(new_tensor(shape, dtype, layout), "pinned_empty: the array")
        within_memory(tensor, "pinned_empty: the array", CPU.total_memory)
        numpy_dtype(tensor.dtype)
        with self._runner.selected():
            release_queued()
            memory = self._runner.queue.device.allocate_pinned(max(tensor.nbytes, 1))
        return array_at(memory.value, tensor, memory)

    def set_stream(self, stream: StreamLike) -> None:
        """Moves later work to another stream, where it waits for the work so far.

        Raises:
            ValueError: it is another device's stream, or the per-thread default stream.

        >>> from pycudnn import Stream
        >>> dnn.set_stream(stream := Stream(dnn.device))
        >>> dnn.stream == int(stream)
        True
        """
        with self._runner.lock:
            self._runner.set_stream(stream, recording=bool(self._runner.recording))

    def synchronize(self) -> None:
        """Waits for the work on the handle's stream.

        >>> y = dnn.softmax(dnn.zeros(4, "float32"))
        >>> dnn.synchronize()
        """
        with self._runner.selected("synchronize"):
            self._runner.finish()
            release_queued()

    def capture(self) -> Graph:
        """Records calls on device arrays, to be replayed by `graph.launch()`.

        >>> x, w = dnn.to_device([1.0, 2.0, 3.0]), dnn.to_device([1.0, 1.0])
        >>> with dnn.capture() as graph:
        ...     y = dnn.conv(x, w)
        >>> _ = x.copy_from([10.0, 20.0, 30.0])
        >>> graph.launch()
        >>> y.to_host()
        array([30., 50.])
        """
        with self._runner.selected():
            return Graph(self._runner)

    def fuse(self, function: Callable[Parameters, object]) -> Callable[Parameters, Any]:
        """A decorator that runs a function of this handle's calls as one call, in few kernels.

        The function is traced once for each signature, on stand-ins for its arrays. These have a
        buffer's views, and arithmetic. Floats among the arguments are values at launch. Ints,
        strings and the like are part of the signature. Device arrays that it closes over are read
        at each call, and numbers that it closes over are fixed at tracing.

        Raises:
            TypeError: at tracing, the function asks for the value of an array or a float, or
                closes over a NumPy operand.

        >>> @dnn.fuse
        ... def descend(w, dw, rate):
        ...     dnn.copy(w - rate * dw, out=w)
        >>> w = np.array([1.0, 2.0])
        >>> descend(w, np.array([10.0, 10.0]), 0.1)
        >>> w, len(dnn.last_plan.steps)
        (array([0., 1.]), 1)
        """
        return FusedFunction(self, self._runner, function)

    def candidates(self, plan: PlanInfo | None = None) -> list[Candidate]:
        """Times the ways to run a convolution or matmul, on scratch memory. The fastest is first.

        Args:
            plan: what `last_plan` was after the call. By default it is the latest call.

        Returns:
            Nothing for other operations, or on the cpu, since there is no choice.

        Raises:
            ValueError: the handle no longer holds that plan, or has made no call.

        >>> y = dnn.conv(np.ones((1, 3, 8, 8)), np.ones((4, 3, 3, 3)))
        >>> seconds = {each.algorithm: each.seconds for each in dnn.candidates()}
        """
        runner = self._runner
        with runner.selected("timing candidates"):
            if plan is not None and not isinstance(plan, PlanInfo):
                raise TypeError(f"plan must be a value of last_plan, not {type(plan).__name__}")
            known = filter(None, (runner.last_call, *runner.plans.values()))
            wanted = plan or runner.last_plan
            call = next((c for c in known if wanted and c.info is wanted), None)
            if call is None:
                raise ValueError("candidates: this handle holds no such plan. Make the call first")
            return runner.with_room(
                lambda: choosing.candidates(call.op, call.problem, runner.target)
            )

    def pin(self, candidate: Candidate) -> None:
        """Runs its call this way from now on, until `clear`.

        A candidate pickles, and serves any handle with the same settings. Where its plan is no
        longer on offer, as with another cuDNN, `last_plan.chosen_by` is not "pin".

        >>> y = dnn.conv(np.ones((1, 3, 8, 8)), np.ones((4, 3, 3, 3)))
        >>> if ways := dnn.candidates():
        ...     dnn.pin(ways[0])
        """
        if not isinstance(candidate, Candidate):
            raise TypeError(f"pin takes one of dnn.candidates(), not {type(candidate).__name__}")
        runner = self._runner
        with runner.selected():
            runner.target.pins[candidate._problem] = candidate.engine, candidate.route
            for key, call in list(runner.plans.items()):
                mark = fingerprint(call.op, call.problem, runner.target.settings)
                if mark == candidate._problem or call.op.traced:  # It may be one of the steps.
                    del runner.plans[key]

    def usage(self) -> Usage:
        """What the handle keeps for later.

        >>> y = dnn.softmax([1.0, 2.0])
        >>> dnn.usage().plans > 0
        True
        """
        runner = self._runner
        with runner.selected():
            return Usage(
                len(runner.plans),
                runner.pool.free_bytes,
                runner.pinned_bytes,
                runner.host_pool.free_bytes,
                len(runner.borrowed),
            )

    def clear(self) -> None:
        """Waits for the handle's work, and drops all that it keeps for later.

        >>> dnn.clear()
        >>> dnn.usage().plans
        0
        """
        with self._runner.selected("clear"):
            self._runner.clear()

    def close(self) -> None:
        """Waits for the handle's work, and frees what it holds. Its buffers stay valid.

        >>> x = dnn.to_device([1.0, 2.0])
        >>> dnn.close()
        >>> x.to_host()
        array([1., 2.])
        """
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            refusal, call = (
                f"{type(self).__name__!r} object has no attribute {name!r}",
                call_for(name),
            )
            raise AttributeError(refusal + hint(call and f"Use {call}"), name=name, obj=self)

    def __repr__(self) -> str:
        return f"Cudnn({'' if self._runner.usable else 'closed, '}device={self.device!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Cudnn handle belongs to one process; make one in each process instead")

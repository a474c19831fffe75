"""Failures of the libraries underneath. Bad arguments raise TypeError and ValueError instead."""

from collections.abc import Mapping
from typing import Any


class Error(Exception):
    """The base of every pycudnn error. All of them pickle.

    >>> from pycudnn import Error, OutOfMemoryError
    >>> issubclass(OutOfMemoryError, Error)
    True
    """

    # Without this, tblib, which carries Dask's errors, calls __new__ alone. MemoryError's refuses.
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, vars(self)


class CudnnError(Error):
    """A cuDNN call failed.

    Attributes:
        status: cuDNN's status code.
        function: the C function that returned it.
        explanation: cuDNN's own account, which may be empty.
        operands: the operands of the pycudnn call, described.

    >>> from pycudnn import CudnnError
    >>> try:
    ...     y = dnn.softmax([1.0, 2.0])
    ... except CudnnError as error:
    ...     print(error.function, error.status, error.explanation)
    """

    def __init__(
        self, message: str, *, status: int = 0, function: str = "", explanation: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.function = function
        self.explanation = explanation
        self.operands = ""

    def __str__(self) -> str:
        return super().__str__() + (f"\nOperands: {self.operands}" if self.operands else "")


class NotSupportedError(CudnnError):
    """The arguments are valid, but no engine runs them. `reasons` holds each engine's reason.

    >>> from pycudnn import NotSupportedError
    >>> try:
    ...     y = dnn.conv(np.ones((1, 3, 8, 8)), np.ones((4, 3, 3, 3)), algorithm="direct")
    ... except NotSupportedError as error:
    ...     print(error.reasons)
    """

    def __init__(
        self,
        message: str,
        *,
        status: int = 3000,
        function: str = "",
        explanation: str = "",
        reasons: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message, status=status, function=function, explanation=explanation)
        self.reasons = dict(reasons or {})


class CudaError(Error):
    """A call to the CUDA driver, NVRTC or cuBLASLt failed, with `status` from `function`.

    >>> from pycudnn import CudaError
    >>> try:
    ...     dnn.synchronize()
    ... except CudaError as error:
    ...     print(error.function, error.status)
    """

    def __init__(self, message: str, *, status: int = 0, function: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.function = function


class OutOfMemoryError(CudaError, MemoryError):
    """The device has no room, even after pycudnn gave back all the memory it had pooled.

    >>> from pycudnn import OutOfMemoryError
    >>> try:
    ...     x = dnn.empty((256, 1024), "float32")
    ... except OutOfMemoryError:
    ...     x = dnn.empty((64, 1024), "float32")
    """


class LibraryError(Error):
    """A library is missing, incomplete or of the wrong version. The message gives the fix.

    >>> from pycudnn import Cudnn, LibraryError
    >>> try:
    ...     dnn = Cudnn(dnn.device)
    ... except LibraryError as error:
    ...     print(error)
    >>> dnn.close()
    """


class NoDeviceError(Error):
    """There is no driver, no GPU, or no GPU with the number asked for.

    >>> from pycudnn import NoDeviceError, device_info
    >>> try:
    ...     info = device_info(1000)
    ... except NoDeviceError:
    ...     info = device_info("cpu")
    >>> info.name
    'cpu'
    """


def is_rejection(error: Error) -> bool:
    """Whether cuDNN turned the arguments down, as "bad parameter" or "not supported", and so did
    nothing. Any other error is a failure.
    """
    rejected = isinstance(error, CudnnError) and error.status // 1000 == 2
    return rejected or isinstance(error, NotSupportedError)

"""The CTC loss, with its gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycudnn.ops.arrays import Array, Data, MaybeNone, Outs, Side, Slot
from pycudnn.ops.base import Operations, kernel_first, several
from pycudnn.ops.ctc import classic, kernel, problem, reference
from pycudnn.ops.host_integers import host_integers, on_device
from pycudnn.problems.options import INT_LIMIT, integer
from pycudnn.runner.operation import Operation

CTC_LOSS = Operation(
    "ctc_loss",
    ("x", "labels", "lengths", "label_lengths"),
    problem.check,
    kernel_first(kernel.plan, classic.plan, reference.plan),
    outputs=("out[0]", "out[1]"),
    optional=frozenset({"lengths", "label_lengths"}),
    own_dtype=frozenset({"labels", "lengths", "label_lengths", "out[0]"}),
)


def _sizes(array: Any, rank: int) -> Sequence[int]:
    """An array's shape. What has none of this rank sets no limits, and the runner refuses it."""
    try:
        shape = np.shape(array) if isinstance(array, list | tuple) else getattr(array, "shape", ())
    except ValueError:
        shape = ()
    fits = isinstance(shape, tuple) and len(shape) == rank and (rank == 2 or all(shape))
    return shape if fits else (INT_LIMIT - 1,) * rank


def _within(name: str, values: NDArray[Any], most: int) -> NDArray[np.int32]:
    if (wrong := np.argwhere((values < 0) | (values > most))).size:
        place = ", ".join(map(str, wrong[0]))
        value = values[tuple(wrong[0])]
        raise ValueError(f"ctc_loss: {name}[{place}] is {value}, but must be from 0 to {most}")
    return values.astype(np.int32)


def _counts(name: str, value: Any, most: int) -> Any:
    if value is None or on_device(value):
        return value
    return _within(name, host_integers(f"ctc_loss: {name}", value), most)


def _rows(labels: Any, label_lengths: Any) -> list[NDArray[Any]]:
    """Each sample's label, from any of the forms that labels take on the host."""
    if not isinstance(labels, list | tuple):
        labels = host_integers("ctc_loss: labels", labels, 2)
    rows = [host_integers(f"ctc_loss: labels[{n}]", row) for n, row in enumerate(labels)]
    if label_lengths is None:
        return rows
    counts = host_integers("ctc_loss: label_lengths", label_lengths).tolist()
    if len(counts) != len(rows):
        raise ValueError(
            f"ctc_loss: label_lengths has {len(counts)} entries, for {len(rows)} labels"
        )
    for n, (row, count) in enumerate(zip(rows, counts)):
        if not 0 <= count <= len(row):
            raise ValueError(
                f"ctc_loss: label_lengths[{n}] is {count}, but must be from 0 to {len(row)}"
            )
    return [row[:count] for row, count in zip(rows, counts)]


def _padded(rows: Sequence[NDArray[Any]], classes: int, blank: int) -> tuple[Any, Any]:
    counts = np.array([len(row) for row in rows], np.int32)
    # Few widths make few plans. These end at 255, which is cuDNN's limit.
    labels = np.zeros((len(rows), counts.max(initial=0) | 15), np.int64)
    for padded, row in zip(labels, rows):
        padded[: len(row)] = row
    used = np.arange(labels.shape[1]) < counts[:, None]
    if (blanks := np.argwhere(used & (labels == blank))).size:
        raise ValueError("ctc_loss: labels[{}, {}] is {}, the blank".format(*blanks[0], blank))
    return _within("labels", labels, classes - 1), counts


class CtcOperations(Operations):
    def ctc_loss(
        self,
        x: Data[Side],
        labels: Array | Sequence[Array],
        lengths: Array | None = None,
        label_lengths: Array | None = None,
        *,
        blank: int = 0,
        gradient: bool = True,
        out: tuple[Slot[Outs], Slot[Outs]] | None = None,
    ) -> tuple[Outs, Outs | MaybeNone]:
        """Minus the log probability of each label, given x (steps, batch, classes).

        Lengths and labels on the host are checked. On the device, where a capture needs them, a
        value that is out of range makes that sample's results NaN.

        Args:
            x: scores, of which the log softmax is taken. Log probabilities serve as they are.
            labels: a list of labels of any lengths, or (batch, width) with `label_lengths`.
            lengths: the steps of each sequence. By default, all.

        Returns:
            The loss (batch,), in float32 for a half type, and the gradient of its sum, or None
            with `gradient=False`. A label with no alignment has infinity, and a gradient of zero.

        Raises:
            ValueError: on the host, a label holds the blank, or it or a length is out of range.

        >>> loss, dx = dnn.ctc_loss(np.zeros((5, 2, 4)), [[1, 2], [3]])
        >>> loss.shape, dx.shape
        ((2,), (5, 2, 4))
        """
        steps, _, classes = _sizes(x, 3)
        if on_device(labels):
            label_lengths = _counts("label_lengths", label_lengths, _sizes(labels, 2)[1])
        else:
            blank = integer("ctc_loss: blank", blank, 0, classes)
            labels, label_lengths = _padded(_rows(labels, label_lengths), classes, blank)
        inputs = x, labels, _counts("lengths", lengths, steps), label_lengths
        loss, dx = self._run(CTC_LOSS, (*inputs, *several("ctc_loss", out, 2)), (blank, gradient))
        return loss, dx

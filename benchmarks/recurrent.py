"""An LSTM, the CTC loss and grid sampling, each with its gradients, beside PyTorch."""

from itertools import count

import measure
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pycudnn import Cudnn, RnnDescriptor

STEPS, BATCH, WIDTH, LAYERS = 100, 64, 512, 2


def compare(name: str, ours: measure.Work, theirs: measure.Work, tolerance: float) -> None:
    """Each work gives its results. The calls are not captured, so the host's share counts."""
    for got, expected in zip(ours(), theirs(), strict=True):
        measure.check(got, expected, tolerance)
    measure.row(name, *measure.replay_times(ours, theirs, calls=1, rounds=15))


def new_lengths(seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(STEPS // 2, STEPS + 1, (BATCH,), generator=generator)


def lstm(name: str, dtype: torch.dtype, tolerance: float, tf32: bool, ragged: bool) -> None:
    torch.backends.cudnn.allow_tf32 = tf32
    model = torch.nn.LSTM(WIDTH, WIDTH, LAYERS, device="cuda", dtype=dtype)
    model.flatten_parameters()
    x, dy = (measure.random((STEPS, BATCH, WIDTH), dtype) for _ in range(2))
    leaf, our_seeds, their_seeds = x.clone().requires_grad_(), count(), count()
    dnn, rnn = Cudnn(tf32=tf32), RnnDescriptor("lstm", WIDTH, WIDTH, layers=LAYERS)
    w = dnn.rnn_weights(rnn, model.state_dict())
    first = slice(4 * WIDTH * WIDTH)

    def ours() -> tuple[object, ...]:
        lengths = new_lengths(next(our_seeds)) if ragged else None
        y, _, _, saved = dnn.rnn_training(x, w, rnn, lengths=lengths)
        dx, dw, _, _ = dnn.rnn_backward(dy, saved)
        return y, dx, dw[first]

    def theirs() -> tuple[torch.Tensor, ...]:
        if ragged:
            packed = pack_padded_sequence(
                leaf, new_lengths(next(their_seeds)), enforce_sorted=False
            )
            y, _ = pad_packed_sequence(model(packed)[0], total_length=STEPS)
        else:
            y, _ = model(leaf)
        dx, dw, *_ = torch.autograd.grad(y, [leaf, *model.parameters()], dy)
        return y, dx, dw.view(-1)

    with dnn:
        compare(f"LSTM, {name}", ours, theirs, tolerance)


def ctc(dnn: Cudnn) -> None:
    x, labels = measure.random((200, BATCH, 32), torch.float32), torch.randint(1, 32, (BATCH, 40))
    lengths, counts = new_lengths(0) + 100, new_lengths(1) // 3
    leaf, labels = x.clone().requires_grad_(), labels.cuda()

    def theirs() -> tuple[torch.Tensor, ...]:
        loss = functional.ctc_loss(leaf.log_softmax(2), labels, lengths, counts, reduction="none")
        return loss, *torch.autograd.grad(loss.sum(), leaf)

    name = f"CTC loss of {tuple(x.shape)}"
    compare(name, lambda: dnn.ctc_loss(x, labels, lengths, counts), theirs, 1e-3)


def transformer(dnn: Cudnn) -> None:
    x, dy = (measure.random((32, 32, 128, 128), torch.float32) for _ in range(2))
    theta = torch.eye(2, 3, device="cuda") + 0.1 * measure.random((32, 2, 3), torch.float32)
    grid = torch.from_dlpack(dnn.affine_grid(theta, (128, 128)))
    measure.check(grid, functional.affine_grid(theta, x.shape, align_corners=False), 1e-5)
    leaves = [each.clone().requires_grad_() for each in (x, grid)]

    def ours() -> tuple[object, ...]:
        return dnn.grid_sample(x, grid), dnn.grid_sample_backward(x, grid, dy)[0]

    def theirs() -> tuple[torch.Tensor, ...]:
        y = functional.grid_sample(*leaves, align_corners=False)
        return y, torch.autograd.grad(y, leaves, dy)[0]

    compare(f"grid sampling of {tuple(x.shape)}", ours, theirs, 1e-4)


def main() -> None:
    measure.describe_machine()
    size = f"{LAYERS} layers, {WIDTH} wide, batch {BATCH}, {STEPS} steps"
    measure.heading(f"forward and backward; the LSTM has {size}", "µs")
    lstm("float32", torch.float32, 1e-4, tf32=False, ragged=False)
    lstm("TF32", torch.float32, 5e-3, tf32=True, ragged=False)
    lstm("float16", torch.float16, 1e-2, tf32=False, ragged=False)
    lstm("float16, new lengths at each call", torch.float16, 1e-2, tf32=False, ragged=True)
    with Cudnn() as dnn:
        ctc(dnn)
        transformer(dnn)


if __name__ == "__main__":
    main()

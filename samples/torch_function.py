"""A torch.autograd.Function whose forward and backward passes are pycudnn's, with no copies."""

from typing import Any

import torch

import pycudnn

ON_GPU = pycudnn.device_count() > 0
dnn = pycudnn.Cudnn(0 if ON_GPU else "cpu", deterministic=True)


class Conv(torch.autograd.Function):
    """pycudnn orders its work with PyTorch's current stream, so nothing here has to."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, options: dict) -> Any:
        ctx.save_for_backward(x, w)
        ctx.options = options
        return torch.from_dlpack(dnn.conv(x, w, b, **options))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> Any:
        x, w = ctx.saved_tensors
        dx = dnn.conv_backward_data(w, dy, x.shape, **ctx.options)
        dw = dnn.conv_backward_filter(x, dy, w.shape, **ctx.options)
        db = dnn.conv_backward_bias(dy)
        return (*map(torch.from_dlpack, (dx, dw, db)), None)


def main() -> None:
    torch.manual_seed(0)
    place = "cuda" if ON_GPU else "cpu"
    x, w, b = (
        torch.randn(shape, dtype=torch.float64, device=place, requires_grad=True)
        for shape in ((2, 4, 6, 6), (6, 2, 3, 3), (6,))
    )
    options = {"stride": 2, "padding": "same", "groups": 2}  # torch.conv2d refuses this padding.
    passed = torch.autograd.gradcheck(Conv.apply, (x, w, b, options))
    print(f"gradcheck on {place}: {'passed' if passed else 'FAILED'}")


if __name__ == "__main__":
    main()

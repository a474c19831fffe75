"""ViT-B/16 and GPT-2 in plain PyTorch, and random weights for them, for models.py."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import embedding, gelu, layer_norm, linear, scaled_dot_product_attention

Weights = Mapping[str, Tensor]

LAYERS, HEADS, WIDTH, EPS = 12, 12, 768, 1e-5
SIZE, PATCH, CLASSES = 224, 16, 1000
GRID = SIZE // PATCH
VOCABULARY, POSITIONS = 50257, 1024


def random_weights(shapes: Mapping[str, tuple[int, int]], device: str) -> dict[str, Tensor]:
    """The blocks that both models have, and layers of these (outputs, inputs), in float16.

    Each layer keeps the size of its input, so that a fault in any of them shows in the logits.
    """
    matrices, norms = dict(shapes), ["ln_f"]
    for n in range(LAYERS):
        norms += [f"h.{n}.ln_1", f"h.{n}.ln_2"]
        matrices |= {
            f"h.{n}.attn.c_attn": (3 * WIDTH, WIDTH),
            f"h.{n}.attn.c_proj": (WIDTH, WIDTH),
            f"h.{n}.mlp.c_fc": (4 * WIDTH, WIDTH),
            f"h.{n}.mlp.c_proj": (WIDTH, 4 * WIDTH),
        }
    torch.manual_seed(0)
    weights = {f"{name}.weight": 1 + torch.randn(WIDTH, device=device) / 10 for name in norms}
    for name, shape in matrices.items():
        weights[f"{name}.weight"] = torch.randn(shape, device=device) / shape[1] ** 0.5
    for name in [*norms, *matrices]:
        weights[f"{name}.bias"] = torch.randn(len(weights[f"{name}.weight"]), device=device) / 10
    return {name: tensor.half() for name, tensor in weights.items()}


class Transformer:
    """What the two models share. `run` is one pass, and leaves its result in `logits`."""

    logits: Tensor

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        self.weights = {name: tensor.to(dtype) for name, tensor in weights.items()}

    def run(self) -> None:
        raise NotImplementedError

    def linear(self, x: Tensor, name: str) -> Tensor:
        return linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return layer_norm(x, (WIDTH,), scale, bias, EPS)

    def before_attention(self, x: Tensor, n: int) -> Tensor:
        """q, k and v, as one (3, batch, heads, tokens, head size)."""
        qkv = self.linear(self.norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn")
        return qkv.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)

    def after_attention(self, x: Tensor, y: Tensor, n: int, approximate: str) -> Tensor:
        x = x + self.linear(y.transpose(1, 2).flatten(2), f"h.{n}.attn.c_proj")
        y = self.linear(self.norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
        return x + self.linear(gelu(y, approximate=approximate), f"h.{n}.mlp.c_proj")


class ViT(Transformer):
    """The patches go through a product on both sides, and not through a convolution."""

    @staticmethod
    def random_weights(device: str) -> Weights:
        shapes = {"patch": (WIDTH, 3 * PATCH**2), "head": (CLASSES, WIDTH)}
        weights = random_weights(shapes, device)
        # The class token has its position added in advance.
        first, places = torch.randn(1 + GRID**2, WIDTH, device=device).half().split([1, GRID**2])
        return weights | {"first": first, "places": places}

    def __init__(self, weights: Weights, images: Tensor, dtype: torch.dtype) -> None:
        super().__init__(weights, dtype)
        self.images = images.to(dtype)

    def run(self) -> None:
        batch = len(self.images)
        patches = self.images.view(batch, 3, GRID, PATCH, GRID, PATCH).permute(0, 2, 4, 1, 3, 5)
        x = self.linear(patches.reshape(batch, GRID**2, -1), "patch") + self.weights["places"]
        x = torch.cat([self.weights["first"].expand(batch, 1, WIDTH), x], 1)
        for n in range(LAYERS):
            y = scaled_dot_product_attention(*self.before_attention(x, n))
            x = self.after_attention(x, y, n, "none")
        self.logits = self.linear(self.norm(x[:, 0], "ln_f"), "head")


class GPT2(Transformer):
    """`run` is a greedy step, with a static cache and with its token and position on the device.

    Like the sample, it pads the vocabulary, and writes keys and values with one launch.
    """

    @staticmethod
    def random_weights(device: str) -> Weights:
        return random_weights({"wte": (VOCABULARY, WIDTH), "wpe": (POSITIONS, WIDTH)}, device)

    def __init__(self, weights: Weights, dtype: torch.dtype) -> None:
        super().__init__(weights, dtype)
        words = self.weights["wte.weight"]
        self.words = torch.cat([words, words.new_zeros(-VOCABULARY % 64, WIDTH)])
        self.caches = words.new_zeros(LAYERS, 2, 1, HEADS, POSITIONS, WIDTH // HEADS)
        # A bool mask would be turned into one of these in every layer.
        self.masks = words.new_full((POSITIONS, POSITIONS), -torch.inf).triu(1)
        self.token = torch.zeros(1, dtype=torch.int64, device=words.device)
        self.position = torch.zeros_like(self.token)

    def _logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = (embedding(tokens, self.words) + embedding(positions, self.weights["wpe.weight"]))[None]
        mask = embedding(positions, self.masks)[None, None]
        for n, cache in enumerate(self.caches):
            qkv = self.before_attention(x, n)
            cache.index_copy_(3, positions, qkv[1:])
            y = scaled_dot_product_attention(qkv[0], cache[0], cache[1], mask)
            x = self.after_attention(x, y, n, "tanh")
        return linear(self.norm(x[:, -1], "ln_f"), self.words)[:, :VOCABULARY]

    def run(self) -> None:
        self.logits = self._logits(self.token, self.position)
        torch.argmax(self.logits, 1, out=self.token)
        self.position += 1

    def prepare(self, text: Tensor) -> None:
        """Reads all of a text but its last token, which the next step takes."""
        self._logits(text[:-1], torch.arange(len(text) - 1, device=text.device))
        self.token.copy_(text[-1:])
        self.position.fill_(len(text) - 1)

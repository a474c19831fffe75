"""Continues a text with a pretrained GPT-2, one captured graph for each token, with no PyTorch.

    pip install huggingface_hub safetensors tokenizers
    python samples/gpt2.py "The lighthouse keeper" [--top-k 40 --temperature 0.8 --seed 1]

The model is a name on the Hugging Face hub, such as openai-community/gpt2, or a folder with its
config.json, model.safetensors and tokenizer.json.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pycudnn
from pycudnn import Cudnn, DeviceBuffer

Weights = Mapping[str, NDArray[Any]]
Config = Mapping[str, Any]

FILES = "config.json", "model.safetensors", "tokenizer.json"


def upload(dnn: Cudnn, weights: Weights, name: str, dtype: str) -> tuple[Any, Any]:
    """A layer's weight and bias. A matrix keeps its shape, (inputs, outputs), but lies by columns,
    so that a product with one row reads each output's weights in one run.
    """
    w = dnn.to_device(weights[f"{name}.weight"].T, dtype=dtype, layout="channels_first")
    return w.T, dnn.to_device(weights[f"{name}.bias"], dtype=dtype)


class Block:
    """Attention and a two-layer network, with the keys and values of the text so far."""

    def __init__(self, dnn: Cudnn, config: Config, weights: Weights, name: str, dtype: str) -> None:
        parts = "ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"
        self.norm1, self.qkv, self.mix, self.norm2, self.up, self.down = (
            upload(dnn, weights, f"{name}.{part}", dtype) for part in parts
        )
        self.dnn, self.heads, self.eps = dnn, config["n_head"], config["layer_norm_epsilon"]
        # The cache starts from zeros, because a NaN past the length would reach the result.
        shape = 2, self.heads, config["n_positions"], config["n_embd"] // self.heads
        self.cache = dnn.zeros(shape, dtype)

    def __call__(self, x: DeviceBuffer, positions: DeviceBuffer, length: DeviceBuffer) -> Any:
        """x is (tokens, width). `length` counts these tokens and all before them."""
        dnn, cache, count = self.dnn, self.cache, len(x)
        y, _ = dnn.layer_norm(x, *self.norm1, eps=self.eps)
        qkv = dnn.matmul(y, *self.qkv).reshape(count, 3, self.heads, -1).transpose(1, 2, 0, 3)
        dnn.scatter(qkv[1:], positions, axis=2, out=cache)
        # A single token is the newest, so it has no later key to be kept from.
        causal: Any = "bottom_right" if count > 1 else False
        y = dnn.attention(qkv[:1], cache[:1], cache[1:], causal=causal, kv_lengths=length)
        x = dnn.matmul(y.transpose(0, 2, 1, 3).reshape(count, -1), *self.mix, residual=x)
        y, _ = dnn.layer_norm(x, *self.norm2, eps=self.eps)
        y = dnn.matmul(y, *self.up, activation="gelu_tanh")
        return dnn.matmul(y, *self.down, residual=x)


def sampler(
    dnn: Cudnn, positions: int, top_k: int = 1, temperature: float = 1.0, seed: int = 0
) -> Callable[..., Any]:
    """Draws one of the `top_k` likeliest tokens, on the device. With 1 it is greedy.

    The largest of `logits + temperature * noise`, with Gumbel noise, is a draw from
    `softmax(logits / temperature)`. The noise of every position is drawn in advance.
    """
    if top_k < 1 or not 0 <= temperature < np.inf:
        raise ValueError(
            "top_k must be at least 1, and the temperature finite and not negative, "
            f"but they are {top_k} and {temperature}"
        )
    gumbel = np.random.default_rng(seed).gumbel(size=(positions, top_k))
    noise = dnn.to_device(temperature * gumbel, dtype="float32")

    @dnn.fuse
    def choose(logits: Any, position: Any, out: Any) -> Any:
        """logits is (1, vocabulary), and the other two are (1,)."""
        if top_k == 1:
            return dnn.reduce(logits, "argmax", 1, out=out)
        scores, tokens = dnn.top_k(logits, top_k)
        best = dnn.reduce(scores + dnn.gather(noise, position), "argmax", 1)
        return dnn.gather(tokens[0], best, out=out)

    return choose


class GPT2:
    """`read` takes a prompt, and then each `graph.launch()` takes `token`. Both leave the next
    token there, and its scores in `logits`.

    A graph replays fixed addresses and scalars. So all that differs between steps lives in device
    arrays, which the graph itself moves on.
    """

    def __init__(
        self,
        dnn: Cudnn,
        config: Config,
        weights: Weights,
        dtype: str = "float16",
        *,
        top_k: int = 1,
        temperature: float = 1.0,
        seed: int = 0,
    ) -> None:
        weights = {name.removeprefix("transformer."): array for name, array in weights.items()}
        self.dnn, self.eps = dnn, config["layer_norm_epsilon"]
        self.capacity, self.vocabulary = config["n_positions"], config["vocab_size"]
        self.choose = sampler(dnn, self.capacity, min(top_k, self.vocabulary), temperature, seed)
        # The fastest products need sizes that are multiples of 8, and 50257 tokens are not.
        words = np.pad(weights["wte.weight"], [(0, -self.vocabulary % 64), (0, 0)])
        self.words = dnn.to_device(words, dtype=dtype)
        self.places = dnn.to_device(weights["wpe.weight"], dtype=dtype)
        self.blocks = [
            Block(dnn, config, weights, f"h.{n}", dtype) for n in range(config["n_layer"])
        ]
        self.norm = upload(dnn, weights, "ln_f", dtype)
        self.padded_logits = dnn.empty((1, len(words)), "float32")
        self.logits = self.padded_logits[:, : self.vocabulary]
        self.token = dnn.zeros(1, "int64")
        # The position of `token` and the length with it share an array, so one launch moves both.
        self.counters = dnn.to_device([0, 1])
        self.position, self.length = self.counters[:1], self.counters[1:]
        self._forward(self.token, self.position)  # A capture cannot tune, so a step runs before it.
        with dnn.capture() as self.graph:
            self._forward(self.token, self.position)

    def _forward(self, tokens: DeviceBuffer, positions: DeviceBuffer) -> None:
        dnn = self.dnn
        x = dnn.gather(self.words, tokens)
        dnn.gather(self.places, positions, out=x, beta=1)
        for block in self.blocks:
            x = block(x, positions, self.length)
        y, _ = dnn.layer_norm(x[-1:], *self.norm, eps=self.eps)
        dnn.matmul(y, self.words.T, dtype="float32", out=self.padded_logits)
        self.choose(self.logits, self.position, out=self.token)
        dnn.pointwise("add", self.counters, 1, out=self.counters)

    def read(self, prompt: Sequence[int]) -> None:
        """Starts a new text, with all of the prompt in one pass."""
        count = len(prompt)
        if not count:
            raise ValueError("the prompt is empty, but must have at least one token")
        if count > self.capacity:
            raise ValueError(f"the prompt has {count} tokens, but the model holds {self.capacity}")
        if not 0 <= min(prompt) <= max(prompt) < self.vocabulary:
            raise ValueError(f"the prompt has a token outside 0 to {self.vocabulary - 1}")
        self.counters.copy_from([count - 1, count])
        self._forward(self.dnn.to_device(np.array(prompt)), self.dnn.to_device(np.arange(count)))

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The next `count` tokens."""
        self.read(prompt)
        room = self.capacity - len(prompt) + 1  # The last token is never read, and needs no place.
        if not 0 <= count <= room:
            raise ValueError(
                f"{count} tokens were asked for, but a prompt of {len(prompt)} leaves room for "
                f"0 to {room}"
            )
        for step in range(count):
            if step:
                self.graph.launch()
            yield self.token.item()


def load(source: str) -> tuple[Config, Weights, Any]:
    """The configuration, the weights and the tokenizer."""
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = source if Path(source).is_dir() else snapshot_download(source, allow_patterns=[*FILES])
    config_file, weights_file, tokenizer_file = paths = [Path(folder, name) for name in FILES]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise FileNotFoundError(f"{source} lacks {', '.join(missing)}")
    config = json.loads(config_file.read_text())
    if (config.get("model_type"), config.get("activation_function")) != ("gpt2", "gelu_new"):
        raise ValueError(f"{source} is no GPT-2, by its config.json")
    tokenizer: Any = Tokenizer.from_file(str(tokenizer_file))
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on, only a compiled one encodes.
        tokenizer = tokenizer.compile()
    return config, load_file(weights_file), tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add, at most")
    parser.add_argument("--top-k", type=int, default=1, help="how many to draw from; 1 is greedy")
    parser.add_argument("--temperature", type=float, default=1.0, help="for a --top-k above 1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help='a GPU\'s number or "cpu"; by default GPU 0, if it exists')
    arguments = parser.parse_args()
    device: Any = arguments.device or ("0" if pycudnn.device_count() else "cpu")
    sampling = {name: getattr(arguments, name) for name in ("top_k", "temperature", "seed")}
    try:
        config, weights, tokenizer = load(arguments.model)
        dnn = Cudnn(int(device) if device.isdigit() else device)
    except ImportError as error:
        sys.exit(f"{error}. Run: pip install huggingface_hub safetensors tokenizers")
    except Exception as error:  # Four libraries report here, each with its own kinds.
        sys.exit(f"{type(error).__name__}: {error}")
    prompt = tokenizer.encode(arguments.prompt).ids
    with dnn:
        try:
            dtype = "float32" if device == "cpu" else "float16"
            model = GPT2(dnn, config, weights, dtype, **sampling)
            tokens = model.generate(prompt, arguments.tokens)
            added = list(takewhile(lambda token: token != config["eos_token_id"], tokens))
        except KeyError as error:
            sys.exit(f"{arguments.model} is no GPT-2: it lacks {error}")
        except ValueError as error:
            sys.exit(f"Cannot generate: {error}")
    print(tokenizer.decode([*prompt, *added]))


if __name__ == "__main__":
    main()

"""GPT-2 in NumPy float64, with no cache and no pycudnn, to hold samples/gpt2.py against."""

import numpy as np


def logits(config, weights, tokens):
    """The scores of the next token after each of these, (tokens, vocabulary)."""
    weights = {name.removeprefix("transformer."): array for name, array in weights.items()}

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        deviation = np.sqrt(x.var(1, keepdims=True) + config["layer_norm_epsilon"])
        x = (x - x.mean(1, keepdims=True)) / deviation
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def head(q, k, v):
        scores = np.where(np.tri(len(q)), q @ k.T / np.sqrt(q.shape[1]), -np.inf)
        shares = np.exp(scores - scores.max(1, keepdims=True))
        return shares @ v / shares.sum(1, keepdims=True)

    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][: len(tokens)]
    for n in range(config["n_layer"]):
        qkv = np.hsplit(dense(norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn"), 3)
        heads = map(head, *(np.hsplit(part, config["n_head"]) for part in qkv))
        x = x + dense(np.hstack(list(heads)), f"h.{n}.attn.c_proj")
        y = dense(norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + dense(y, f"h.{n}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def random_weights(config):
    """Each layer keeps the size of its input, so that a fault in any of them shows."""
    rng, width = np.random.default_rng(0), config["n_embd"]

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    weights = {
        "wte.weight": normal(config["vocab_size"], width) / width**0.5,
        "wpe.weight": normal(config["n_positions"], width) / width**0.5,
    }
    layers = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    norms = ["ln_f"]
    for n in range(config["n_layer"]):
        norms += [f"h.{n}.ln_1", f"h.{n}.ln_2"]
        for name, multiples in layers.items():
            inputs, outputs = (width * each for each in multiples)
            weights[f"h.{n}.{name}.weight"] = normal(inputs, outputs) / inputs**0.5
            weights[f"h.{n}.{name}.bias"] = normal(outputs) / 10
    for name in norms:
        weights |= {f"{name}.weight": 1 + normal(width) / 10, f"{name}.bias": normal(width) / 10}
    return weights

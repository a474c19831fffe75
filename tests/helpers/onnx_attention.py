"""The part of onnx_mapping.py for Attention."""

import numpy as np


def split_heads(dnn, x, heads):
    x = dnn.to_device(x)
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


def mask_options(dnn, mask, keys):
    """ONNX's mask is bool or additive, and hides the keys that it is too short for."""
    if mask is None:
        return {}
    name, hidden = ("mask", False) if mask.dtype == bool else ("bias", -np.inf)
    return {name: dnn.pad(dnn.to_device(mask), [(0, keys - mask.shape[-1])], value=hidden)}


def band_options(is_causal, left, right, lengths):
    """With lengths, ONNX's diagonal ends at each sample's last key."""
    window = tuple(None if side < 0 else side for side in (left, right))
    options = {"window": window} if window != (None, None) else {}
    if is_causal:
        return options | {"causal": "top_left" if lengths is None else "bottom_right"}
    if options and lengths is not None:
        raise NotImplementedError("only a causal window can follow the bottom right diagonal")
    return options


def raw_scores(dnn, q, k, scale):
    batch, heads, queries, width = q.shape
    groups = q.reshape(batch, k.shape[1], -1, queries, width)
    alpha = width**-0.5 if scale is None else scale
    scores = dnn.matmul(groups, k[:, :, None].transpose(0, 1, 2, 4, 3), alpha=alpha)
    return scores.reshape(batch, heads, queries, -1)


def attention(
    dnn,
    q,
    k,
    v,
    attn_mask=None,
    past_key=None,
    past_value=None,
    lengths=None,
    *,
    outputs,
    scale=None,
    is_causal=0,
    left_window_size=-1,
    right_window_size=-1,
    q_num_heads=None,
    kv_num_heads=None,
    softcap=0.0,
    qk_matmul_output_mode=0,
    softmax_precision=None,  # Ours is never below float32, and the tolerance judges that.
):
    packed, past = q.ndim == 3, 0 if past_key is None else past_key.shape[2]
    q = split_heads(dnn, q, q_num_heads)
    k, v = (split_heads(dnn, x, kv_num_heads) for x in (k, v))
    present = []
    if past_key is not None:
        k, v = present = [
            dnn.concatenate([dnn.to_device(old), new], 2)
            for old, new in ((past_key, k), (past_value, v))
        ]
    keys = k.shape[2]
    masks = mask_options(dnn, attn_mask, keys)
    band = band_options(is_causal, left_window_size, right_window_size, lengths)
    # ONNX's diagonal starts after the past keys. Rows of zeros before the queries put ours there.
    skipped = past if band else 0

    def attend(values, scale, **addends):
        def lowered(x):
            rows = x.broadcast_to((*q.shape[:3], x.shape[-1]))
            return dnn.pad(rows, [(skipped, 0), 0]) if skipped else x

        addends = {name: lowered(x) for name, x in addends.items()}
        y = dnn.attention(lowered(q), k, values, scale=scale, kv_lengths=lengths, **band, **addends)
        return y[:, :, skipped:]

    def weights(scale, **addends):
        identity = dnn.one_hot(dnn.to_device(np.arange(keys)), keys, dtype=q.dtype)
        return attend(identity.broadcast_to((*k.shape[:3], keys)), scale, **addends)

    wants_scores = outputs > 1 + len(present)
    if softcap or wants_scores:
        raw = capped = raw_scores(dnn, q, k, scale)
        if softcap:
            capped = dnn.activation(dnn.copy(raw, alpha=1 / softcap), "tanh", alpha=softcap)
        biased = dnn.pointwise("add", capped, masks["bias"]) if "bias" in masks else capped
    # `attention` has no cap, so capped scores enter as its bias, beside a product scaled by 0.
    options = {"scale": 0.0, **masks, "bias": biased} if softcap else {"scale": scale, **masks}
    y = attend(v, **options)
    if packed:
        y = dnn.copy(y.transpose(0, 2, 1, 3), layout="channels_first")
        y = y.reshape(*y.shape[:2], -1)
    if not wants_scores:
        return y, *present

    def masked():
        even = weights(0.0, **{name: x for name, x in masks.items() if name == "mask"})
        return dnn.pointwise("where", dnn.pointwise("greater", even, 0), biased, -np.inf)

    stages = lambda: raw, lambda: capped, masked, lambda: weights(**options)
    return y, *present, stages[qk_matmul_output_mode]()

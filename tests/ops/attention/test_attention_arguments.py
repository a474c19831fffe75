import numpy as np
import pytest
from support import normal

Q, K = normal((2, 4, 3, 8)), normal((2, 2, 5, 8))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"q": Q[0]}, ValueError, r"\(batch, heads, length, head size\)"),
        ({"q": Q[:1]}, ValueError, "same batch"),
        ({"v": K[:, :, :4]}, ValueError, "same heads and length"),
        ({"q": Q[..., :4]}, ValueError, "same head size"),
        ({"q": Q[..., :0], "k": K[..., :0]}, ValueError, "at least 1"),
        ({"q": Q[:, :3]}, ValueError, "heads of k must divide"),
        ({"q": normal((2, 3, 5, 8))}, ValueError, r"pass .transpose\(0, 2, 1, 3\)"),
        ({"v": K.astype("f2")}, TypeError, "v is float16, but q is float32"),
        ({"causal": True}, ValueError, "ambiguous for 3 queries and 5 keys"),
        ({"causal": "top"}, ValueError, "a bool, 'top_left' or 'bottom_right'"),
        ({"causal": 1}, TypeError, "causal is 1"),
        ({"window": 3}, TypeError, r"must be \(before, after\)"),
        ({"window": (-1, 0)}, ValueError, "window is -1"),
        ({"scale": np.nan}, ValueError, "scale is nan, but must be finite$"),
        ({"mask": normal((3, 5))}, TypeError, "must be bool. Numbers to add go in bias"),
        ({"mask": np.ones((5, 3), bool)}, ValueError, r"mask is \(5, 3\), but must broadcast"),
        ({"bias": np.ones((3, 5), bool)}, TypeError, "bias is bool.*goes in mask"),
        ({"bias": np.ones((3, 5))}, TypeError, "bias is float64, but q is float32"),
        ({"bias": normal((2, 3, 5))}, ValueError, r"bias is \(2, 3, 5\), but must broadcast"),
        ({"q_lengths": np.ones(2)}, TypeError, "q_lengths is float64, but must be integers"),
        ({"kv_lengths": [1.5, 2]}, TypeError, "kv_lengths is float64, but must be integers"),
        ({"kv_lengths": [1, 2, 3]}, ValueError, r"must be \(2,\), one for each sample"),
        ({"q_lengths": [4, 1]}, ValueError, "q_lengths holds 4, but must lie from 0 to 3"),
        ({"kv_lengths": np.int8([1, -1])}, ValueError, "kv_lengths holds -1"),
        ({"dropout": 0.5, "state": None}, TypeError, "needs a state"),
        ({"dropout": 1.5}, ValueError, "dropout is 1.5"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(dnn, changes, error, words):
    out, state = np.full_like(Q, 7), dnn.dropout_state(0)
    valid = {"q": Q, "k": K, "v": K, "dropout": 0.1, "state": state}
    with pytest.raises(error, match=f"(?s)^attention_training: .*{words}"):
        dnn.attention_training(**valid | changes, out=out)
    assert (out == 7).all()
    assert state.to_host().tolist() == [0, 0]


def test_a_length_is_checked_when_the_plan_is_cached_too(dnn):
    lengths = np.array([5, 5])
    dnn.attention(Q, K, K, kv_lengths=lengths)
    with pytest.raises(ValueError, match="kv_lengths holds 6, but must lie from 0 to 5"):
        dnn.attention(Q, K, K, kv_lengths=lengths + 1)


def test_bad_input_to_the_backward_pass(dnn):
    y, saved = dnn.attention_training(Q, K, K)
    for arguments, options, error, words in [
        ((y, (Q, K, K)), {}, TypeError, "must be from attention_training"),
        ((y[:1], saved), {}, ValueError, "dy is .* like y"),
        ((y, saved), {"bias": True}, ValueError, "had no bias"),
        ((y, saved), {"bias": Q}, TypeError, "bias must be True or False"),
        ((y, saved), {"out": (None,) * 4}, TypeError, "tuple of 3"),
        ((y, saved._replace(stats=saved.stats[:1])), {}, ValueError, "saved.stats is"),
        ((y, saved._replace(dropout=0.5)), {}, ValueError, "saved.key is None"),
    ]:
        with pytest.raises(error, match=words):
            dnn.attention_backward(*arguments, **options)


def test_saved_keeps_the_window_as_it_was(cpu):
    window = [1, 0]
    y, saved = cpu.attention_training(Q, K, K, window=window)
    before = cpu.attention_backward(y, saved)[0]
    window[0] = 0
    assert np.array_equal(cpu.attention_backward(y, saved)[0], before)

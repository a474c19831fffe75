"""A fused function as its user sees it: arguments, results, signatures and errors."""

import gc
import math
import threading
import traceback
import warnings
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from support import REFERENCE, assert_close, assert_equal, host, normal, put
from valid_calls import OPERATIONS

from pycudnn import ActivationDescriptor, Cudnn, DeviceBuffer, Stream
from pycudnn.runner import cache

X, Y = normal((3, 8)), normal((3, 8), seed=1)


def counting(dnn, function):
    """The fused function, and a list that gains an entry at each trace."""
    traces = []

    def counted(*arguments, **options):
        traces.append(1)
        return function(*arguments, **options)

    return dnn.fuse(counted), traces


def test_an_update_with_momentum_is_one_launch(dnn, side):
    @dnn.fuse
    def momentum(w, velocity, dw, rate):
        """Updates in place."""
        dnn.copy(0.9 * velocity + dw, out=velocity)
        dnn.copy(w - rate * velocity, out=w)

    w, velocity, dw = (put(dnn, side, a) for a in (X, Y, X * Y))
    assert momentum(w, velocity, dw, 0.25) is None
    assert_close(velocity, 0.9 * Y + X * Y, "float32")
    assert_close(w, X - 0.25 * (0.9 * Y + X * Y), "float32")
    plan = dnn.last_plan
    assert (plan.operation, len(plan.steps), plan.steps[0].steps) == ("momentum", 1, ())
    assert set(plan.transfers) == ({"w", "velocity", "dw"} if side == "host" else set())
    assert (momentum.__name__, momentum.__doc__) == ("momentum", "Updates in place.")
    dnn.copy(dw)
    assert dnn.last_plan.steps == ()


def test_every_operator_is_that_of_numpy(dnn):
    def operators(x, y):
        arithmetic = x + y, 2 - x, x * 3, 1 / y, x**2, 2**x, -x, abs(x), x // 0.5, x % 0.5
        compared = x < y, x <= 0, x < 0, x >= y, x == x, x != y
        return *arithmetic, *compared, (x > 0) & ~(y > 0) | (x < y) ^ (y < 1), x @ y.T

    for result, expected in zip(dnn.fuse(operators)(X, Y), operators(X, Y), strict=True):
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, 1e-5, 1e-6)


def test_an_operator_in_place_writes_to_the_argument(dnn, side):
    def update(x, y, square):
        x += y
        x *= 0.5
        x @= square
        return x

    x, square = put(dnn, side, X), normal((8, 8))
    assert dnn.fuse(update)(x, Y, square) is x
    assert_close(x, update(X.copy(), Y, square), "float32")


def test_an_operator_in_place_writes_to_what_it_closes_over(dnn):
    weights = [dnn.to_device(X)]

    @dnn.fuse
    def descend(gradients):
        for w, dw in zip(weights, gradients):
            before = w - dw
            w -= dw
        return before

    for turn in (1, 2):
        assert_close(descend([Y]), X - turn * Y, "float32")
        assert_close(weights[0], X - turn * Y, "float32")


def test_assigning_into_an_argument_is_refused(cpu):
    def accumulate(state, x):
        state["sum"] += x

    def assign(state, x):
        state["sum"] = state["sum"] + x

    state = {"sum": X.copy()}
    cpu.fuse(accumulate)(state, Y)
    for function in (assign, lambda state, x: cpu.fuse(assign)(state, x)):
        with pytest.raises(TypeError, match="assign changes a list or a dict"):
            cpu.fuse(function)(state, Y)
    assert_equal(state["sum"], X + Y)


def test_clear_drops_the_signatures(cpu):
    fused, traces = counting(cpu, abs)
    for _ in range(2):
        assert_equal(fused(X), abs(X))
        cpu.clear()
    assert len(traces) == 2


def test_results_are_on_the_side_of_the_first_array(dnn):
    @dnn.fuse
    def add(gain, a, b, out):
        dnn.copy(a, out=out)
        return gain * a + b

    x, y = dnn.to_device(X), dnn.to_device(Y)
    assert type(add(2.0, X, y, dnn.copy(x))) is np.ndarray
    assert type(add(2.0, x, Y, X.copy())) is DeviceBuffer
    assert type(dnn.fuse(lambda: dnn.full(3, 1, "float32") + 1)()) is DeviceBuffer


def test_only_arguments_and_results_cross_the_bus(dnn, monkeypatch):
    @dnn.fuse
    def network(x, w, out):
        hidden = dnn.softmax(dnn.matmul(x, w) * x) + x
        dnn.copy(hidden - dnn.reduce(hidden, "max", 1, keepdims=True), out=out)

    x, w = normal((2**12, 256)), normal((256, 256)) / 16
    out, queue, moved = np.empty_like(x), type(dnn._runner.queue), []
    for name, real in [("upload", queue.upload), ("download", queue.download)]:

        def spy(self, to, source, nbytes, name=name, real=real):
            moved.append((name, nbytes))
            real(self, to, source, nbytes)

        monkeypatch.setattr(queue, name, spy)
    network(x, w, out)
    expected = [("upload", x.nbytes), ("upload", w.nbytes), ("download", x.nbytes)]
    assert moved == expected + [("upload", x.nbytes)] * (dnn.device == "cpu")  # Its download.
    hidden = REFERENCE.softmax(x @ w * x) + x
    assert_close(out, hidden - hidden.max(1, keepdims=True), "float32")


def test_what_it_may_return(dnn, side):
    @dnn.fuse
    def many(x):
        y = x + 1
        return y, y, y.T, y[1:, ::-2], x, x[0], None, (dnn.zeros(2, "int32"), (x * 2).reshape(-1))

    x = put(dnn, side, X)
    y, again, turned, part, same, row, nothing, (zeros, flat) = many(x)
    assert (again is y, same is x, nothing) == (True, True, None)
    expected = X + 1, (X + 1).T, (X + 1)[1:, ::-2], X[0], [0, 0], X.ravel() * 2
    for result, values in zip((y, turned, part, row, zeros, flat), expected):
        assert type(result) is type(x)
        assert_equal(result, values)
    assert dnn.fuse(lambda x: (x + 1,))(x)[0].shape == X.shape
    assert dnn.fuse(lambda x: x)(x) is x
    with pytest.raises(TypeError, match="it returns 3, but must return arrays or None"):
        dnn.fuse(lambda x: 3)(x)


def test_arguments_may_be_nested_named_or_lists(dnn):
    class Rates(NamedTuple):
        first: float
        second: float

    @dnn.fuse
    def mix(pairs, rates, *, more):
        return [rates.first * a + rates.second * b + more["row"] for a, b in pairs]

    for rates in (Rates(2.0, 3.0), Rates(-1.0, 0.5)):
        results = mix([(X, Y), (Y, X)], rates, more={"row": [1] * 8})
        assert_close(results[1], rates.first * Y + rates.second * X + 1, "float32")
    with pytest.raises(TypeError, match=r"mix: pairs\[0\]\[1\] is of type object"):
        mix([(X, object())], rates, more={})
    with pytest.raises(ValueError, match="x is read-only"):
        dnn.fuse(lambda x: dnn.copy(x + 1, out=x))([1.0, 2.0])


def test_an_empty_array_leaves_the_others_their_results(dnn, side):
    fused = dnn.fuse(lambda x, none: (none * 2, x + dnn.reduce(none + 1, "sum"), x * 2))
    empty, same, doubled = fused(put(dnn, side, X), put(dnn, side, X[:0]))
    assert empty.shape == (0, 8)
    assert_equal(same, X)
    assert_equal(doubled, X * 2)


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() - {"dropout_state", "ctc_loss"}))
def test_every_operation_can_be_traced(dnn, name):
    """Its arrays are arguments, and it closes over all the rest."""
    call = OPERATIONS[name](dnn)
    if name == "attention":
        call.keywords["q_lengths"] = np.array(call.keywords["q_lengths"])

    def mapped(value, change):
        if isinstance(value, dict):
            return {key: mapped(each, change) for key, each in value.items()}
        if isinstance(value, tuple | list):
            return getattr(type(value), "_make", type(value))(mapped(v, change) for v in value)
        return change(value) if isinstance(value, np.ndarray | DeviceBuffer) else value

    def function(*arrays):
        given = iter(arrays)
        arguments, options = mapped((call.args, call.keywords), lambda _: next(given))
        return call.func(*arguments, **options)

    outcomes = []
    for run in (function, dnn.fuse(function)):
        arrays, seen = [], []
        mapped((call.args, call.keywords), lambda a, to=arrays: to.append(np.array(host(a))))
        result = run(*arrays)
        # What an RNN keeps for itself has gaps.
        mapped((result[:3] if name == "rnn_training" else result, arrays), seen.append)
        outcomes.append(seen)
    for result, expected in zip(*reversed(outcomes), strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        if name != "rnn_dropout_state":
            np.testing.assert_allclose(host(result), host(expected), 1e-5, 1e-5)


def test_what_a_forward_pass_saves_goes_from_one_fused_function_to_another(dnn):
    q, k, v, dy = (normal((1, 2, 16, 8), seed=seed) for seed in range(4))

    def forward(q, k, v, state):
        return dnn.attention_training(q, k, v, scale=0.5, dropout=0.25, state=state)

    y, saved = dnn.fuse(forward)(q, k, v, dnn.dropout_state(3))
    expected, plain = forward(q, k, v, dnn.dropout_state(3))
    assert_close(y, expected, "float32")
    gradients = dnn.fuse(dnn.attention_backward)(dy, saved)
    for result, expected in zip(gradients, dnn.attention_backward(dy, plain), strict=True):
        assert_close(result, expected, "float32")


def test_lengths_on_the_host_are_still_checked(dnn):
    fused = dnn.fuse(lambda q, lengths: dnn.attention(q, q, q, kv_lengths=lengths))
    with pytest.raises(ValueError, match="lengths holds 5, but must lie from 0 to 4"):
        fused(normal((1, 1, 4, 8)), np.array([5]))


def test_floats_and_their_arithmetic_are_values_at_launch(dnn):
    def function(x, y, a, b):
        dnn.copy(x, out=y, alpha=-a, beta=b % 1)
        z = dnn.activation(x * (1 - a**2) / (np.float32(2) * abs(b) + 3 // a), "elu", coef=a / b)
        filled = dnn.full(8, 2**a, "float32")
        return dnn.layer_norm(z + filled, eps=+a)[0], a < x

    fused, traces = counting(dnn, function)
    for a, b in [(0.5, 2.25), (np.float32(1.5), np.float64(-3)), (0.25, np.float16(0.5))]:
        y = Y.copy() if b % 1 else np.full_like(Y, np.nan)
        result, compared = fused(X, y, a, b)
        a, b = float(a), float(b)
        z = REFERENCE.activation(X * (1 - a**2) / (2 * abs(b) + 3 // a), "elu", coef=a / b)
        assert_close(result, REFERENCE.layer_norm(z + 2**a, eps=a)[0], "float32")
        assert_close(y, b % 1 * Y - a * X, "float32")
        assert_equal(compared, a < X)
    assert len(traces) == 1


def test_a_float_is_checked_at_each_call_before_anything_runs(dnn):
    @dnn.fuse
    def drop(x, rate, state):
        dnn.copy(x / (2 / rate), out=x)
        return dnn.dropout(x, rate, state)

    x, state = np.ones(64, "float32"), dnn.dropout_state(0)
    y, mask = drop(x, 0.75, state)
    assert_equal(y, mask * np.float32(0.375 * 4))
    with pytest.raises(ValueError, match=r"dropout: rate is 2\.0, but must be from 0"):
        drop(x, 2.0, state)
    with pytest.raises(ZeroDivisionError):
        drop(x, 0.0, state)
    assert_equal(x, np.float32(0.375))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda dnn, x, a: x if a > 0 else -x,
        lambda dnn, x, a: x if a else -x,
        lambda dnn, x, a: x if a == 1 else -x,
        lambda dnn, x, a: x * max(a, 0.5),
        lambda dnn, x, a: x * math.sqrt(a),
        lambda dnn, x, a: x * np.sqrt(a),
        lambda dnn, x, a: x * float(a),
        lambda dnn, x, a: x[: int(a)],
        lambda dnn, x, a: dnn.resize(x[None, None], scale=a),
        lambda dnn, x, a: dnn.matmul(x, x.T, activation=ActivationDescriptor("elu", coef=a)),
    ],
)
def test_a_float_cannot_be_looked_at(cpu, misuse):
    with pytest.raises(TypeError, match=r"known (only )?at launch|ufunc"):
        cpu.fuse(lambda x, a: misuse(cpu, x, a))(X, 1.0)


def test_what_is_part_of_the_signature(cpu):
    fused, traces = counting(cpu, lambda x, *others, **named: x + 1)
    constants = [
        0j,
        -0j,
        1,
        2,
        True,
        "1",
        None,
        (1, 2),
        (1, (2,)),
        np.float32,
        ActivationDescriptor("elu"),
    ]
    arrays = [X.T, X[1:], X.astype("f8"), cpu.to_device(X), cpu.to_device(X)[:, 1:]]
    for _ in range(2):
        for each in constants:
            fused(X, each)
        for each in arrays:
            assert_equal(fused(each), host(each) + 1)
        fused(X, a=1)
        fused(X, b=1)
        fused(X + 1, np.int64(2))
        assert len(traces) == len(constants) + len(arrays) + 2


def test_signatures_are_bounded_and_tracing_anew_warns_once(cpu, monkeypatch):
    monkeypatch.setattr(cache, "MAX_PLANS", 8)
    fused = cpu.fuse(lambda x, step: x * step)
    with pytest.warns(RuntimeWarning, match="keeps being traced anew") as caught:
        for step in range(60):
            assert_equal(fused(X, step), X * step)
    assert [each.filename for each in caught] == [__file__]
    assert len(fused._programs) == cpu.usage().plans == 8


def test_the_shapes_of_a_network_do_not_warn(cpu):
    fused = cpu.fuse(lambda x: x * 2)
    with warnings.catch_warnings(action="error"):
        for size in [*range(1, 40)] * 2:
            assert fused(np.ones(size)).sum() == fused(np.ones(size)).sum() == 2 * size


def test_what_it_closes_over(dnn):
    gain, total, number = dnn.to_device(Y), dnn.zeros(8, "float32"), 2

    @dnn.fuse
    def scaled(x):
        dnn.copy(x[0], out=total, beta=1)
        return x * gain * number + dnn.pointwise("add", gain[0], [1] * 8)

    assert_close(scaled(X), X * Y * 2 + Y[0] + 1, "float32")
    gain.copy_from(X)
    number = 3
    assert_close(scaled(X), X * X * 2 + X[0] + 1, "float32")
    assert_equal(total, 2 * X[0])
    gain.close()
    with pytest.raises(ValueError, match="scaled: a closed-over array is closed"):
        scaled(X)
    for stale in (lambda x: x + Y, lambda x: Y * x, lambda x: dnn.copy(x, out=Y), lambda x: Y):
        with pytest.raises(TypeError, match=r"host array, but not an argument.*stale"):
            dnn.fuse(stale)(X)


def test_a_dropout_state_is_made_outside(dnn):
    with pytest.raises(TypeError, match=r"dropout_state: within a fused function.*outside"):
        dnn.fuse(lambda x: dnn.dropout(x, 0.5, dnn.dropout_state(0)))(X)


def test_views_of_what_it_closes_over_need_no_copies(dnn):
    w = dnn.to_device(Y)

    @dnn.fuse
    def learn(x):
        y = dnn.matmul(x, w.T)
        dnn.copy(x[1:] * 2, out=w[1:], beta=1)
        return y

    assert_close(learn(X), X @ Y.T, "float32")
    assert_close(w, Y + X * [[0], [2], [2]], "float32")
    assert len(dnn.last_plan.steps) == 2


def test_copy_from_is_traced_too(dnn):
    kept = dnn.zeros(X.shape, "float32")
    fused = dnn.fuse(lambda x, y: (kept.copy_from(x + 1), y.copy_from(kept)))
    for x in (X, Y):
        y = np.empty_like(x)
        assert fused(x, y)[0] is kept
        assert_equal(y, x + 1)


def test_copy_from_is_traced_for_a_buffer_with_no_handle(dnn):
    owner, source = dnn.zeros(X.shape, "float32"), dnn.to_device(X)
    target = DeviceBuffer.from_pointer(owner.ptr, X.shape, "float32", owner=owner)
    fused = dnn.fuse(lambda x: x + target.copy_from(source))
    assert_equal(fused(Y), Y + X)
    source.copy_from(Y)
    assert_equal(fused(Y), Y + Y)


def test_it_keeps_no_argument_alive(dnn):
    fused, x = dnn.fuse(lambda x: x + 1), dnn.to_device(X)
    fused(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("misuse", "kind", "message"),
    [
        (lambda dnn, x, kept: x.to_host(), TypeError, "before its arrays have values, so to_host"),
        (lambda dnn, x, kept: x[0, 0].item(), TypeError, "before its arrays have values, so item"),
        (lambda dnn, x, kept: bool(x > 0), TypeError, "so branching on one is not possible"),
        (lambda dnn, x, kept: np.asarray(x), TypeError, "so making a NumPy array"),
        (lambda dnn, x, kept: kept.item(), TypeError, "before its arrays have values"),
        (lambda dnn, x, kept: x.ptr, TypeError, "stands in for an array"),
        (lambda dnn, x, kept: REFERENCE.copy(x), TypeError, "stands in for an array"),
        (lambda dnn, x, kept: dnn.synchronize(), ValueError, "can only call operations"),
        (lambda dnn, x, kept: dnn.capture(), ValueError, "can only call operations"),
        (lambda dnn, x, kept: dnn.close(), ValueError, "can only call operations"),
        (lambda dnn, x, kept: x + x.T, ValueError, "pointwise: the operands do not broadcast"),
        (lambda dnn, x, kept: dnn.copy(x[1:], out=x[:-1]), ValueError, "copy: out overlaps x"),
        (lambda dnn, x, kept: dnn.copy(x, beta=1), ValueError, "beta is 1, which needs out"),
    ],
)
def test_an_error_in_tracing_points_to_the_users_line(cpu, misuse, kind, message):
    kept, x = cpu.zeros(1, "float32"), X.copy()

    @cpu.fuse
    def function(x):
        cpu.copy(x + 1, out=x)
        misuse(cpu, x, kept)

    with pytest.raises(kind, match=message) as caught:
        function(x)
    frames = [frame for frame, _ in traceback.walk_tb(caught.value.__traceback__)]
    assert [each.f_code for each in frames if each.f_code.co_filename == __file__][-1] is (
        misuse.__code__
    )
    assert_equal(x, X)
    assert_equal(cpu.copy(X), X)  # The handle works on.


def test_what_escapes_from_a_trace_is_refused(cpu):
    kept = []
    cpu.fuse(lambda x, a: kept.extend((x, a)))(X, 1.0)
    x, a = kept
    uses = lambda: x + 1, lambda: cpu.copy(x), x.to_host, lambda: cpu.fuse(lambda y: y + x)(X)
    for use in (*uses, lambda: cpu.fuse(abs)(x)):
        with pytest.raises(TypeError, match="stands in for an array"):
            use()
    with pytest.raises(TypeError, match="kept from another call"):
        cpu.fuse(lambda y, b: y * a)(X, 2.0)


def test_one_fused_function_within_another_joins_it(dnn):
    shift = dnn.to_device(Y)
    inner = dnn.fuse(lambda x, y, gain: x * gain + y * 2)
    outer = dnn.fuse(lambda x, gain: inner(inner(x, shift, gain + 1), y=x, gain=0.5))
    assert_close(outer(X, 2.0), (X * 3 + Y * 2) * 0.5 + X * 2, "float32")
    assert len(dnn.last_plan.steps) == 1
    assert_close(dnn.fuse(lambda x: inner(x, [1] * 8, 2.0))(X), X * 2 + 2, "float32")
    assert_close(inner(X, Y, 2.0), X * 2 + Y * 2, "float32")


def test_within_a_capture(dnn):
    @dnn.fuse
    def step(w, x, rate):
        dnn.copy(w - rate * dnn.softmax(x * w), out=w)
        return w + 1

    w, x, expected = dnn.to_device(X), dnn.to_device(Y), X
    with dnn.capture() as graph:
        result = step(w, x, 0.5)
    for values in (Y, X):
        x.copy_from(values)
        graph.launch()
        expected = expected - 0.5 * REFERENCE.softmax(values * expected)
        assert_close(result, expected + 1, "float32")


def test_other_threads_are_not_traced(dnn):
    tracing, results = threading.Event(), {}

    def function(x):
        tracing.set()
        threading.Event().wait(0.1)
        return x + 1

    fused, traces = counting(dnn, function)

    def work(number):
        if number:
            tracing.wait()
        results[number] = dnn.pointwise("add", X, 1) if number % 2 else fused(X)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(results), len(traces)) == (6, 1)
    for result in results.values():
        assert_equal(result, X + 1)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_of_other_libraries(library):
    module = __import__(library)
    on_gpu = module.asarray if library == "cupy" else lambda a: module.from_numpy(a).cuda()
    with Cudnn(stream=Stream()) as dnn:
        shift = on_gpu(Y)
        fused = dnn.fuse(lambda x, y: (dnn.copy(x * 2 + shift, out=y), x + y)[1])
        for _ in range(3):
            x, y = on_gpu(X), on_gpu(Y)
            assert_close(fused(x, y), X * 3 + Y, "float32")
            assert_close(np.float32(y.tolist()), X * 2 + Y, "float32")
        fused(x[1:2].expand(3, 8) if library == "torch" else x[::-1], x)
        source = X[1:2] if library == "torch" else X[::-1]
        assert_close(np.float32(x.tolist()), source * 2 + Y, "float32")

"""Convolution and its gradients as graphs of one operation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import prod

from pycudnn.engines import Answer, Choice, Choices, Refusal, Rewrite, Target
from pycudnn.engines.answers import changing_plans
from pycudnn.engines.errata import MISALIGNED_PRODUCT
from pycudnn.engines.graph import epilogue
from pycudnn.engines.graph.operation_graph import OperationGraph
from pycudnn.engines.graph.planning import first_classic_engine, search
from pycudnn.errors import CudnnError
from pycudnn.ops.convolution import cudnn, one_tap
from pycudnn.ops.convolution.problem import LARGE, Convolution, products
from pycudnn.problems.dtypes import HALVES, product_accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.problem import Problem
from pycudnn.problems.tensor import Tensor, ceil_div

# cuDNN's names for x, w and y.
_PORTS = {
    "forward": ("x", "w", "y"),
    "backward_data": ("dx", "w", "dy"),
    "backward_filter": ("x", "dw", "dy"),
}
_WORTH_A_COPY = 2**30
"""The products from which padded channels are the first choice."""
_WORTH_WHOLE_VECTORS = 2**26


def add_product(problem: Problem[Convolution], graph: OperationGraph, result: str) -> None:
    geometry = problem.params
    port = dict(zip("xwy", _PORTS[geometry.direction]))
    ports = {
        port[name]: graph.array(name, cudnn.laid_out(problem, name)) for name in problem.inputs
    }
    graph.add(
        f"CONVOLUTION_{geometry.direction.upper()}",
        {**ports, port[problem.output_name]: result},
        compute=product_accumulator(problem["x"].dtype),
        flip=geometry.flip,
        padding=geometry.padding,
        stride=geometry.stride,
        dilation=geometry.dilation,
        beta=float(problem.scaling == "accumulate"),
    )


def _graph(problem: Problem[Convolution]) -> OperationGraph:
    # cuDNN knows its ready-made fusions by their order: the residual, and then the bias.
    names = *problem.scales, "residual", "bias"
    addends = {name: cudnn.laid_out(problem, name) for name in names if name in problem.tensors}
    output = cudnn.laid_out(problem, problem.output_name)
    return epilogue.with_epilogue(partial(add_product, problem), problem, addends, output)


def _could_be_misread(problem: Problem[Convolution]) -> bool:
    """Where x or y lies in both layouts, as single pixels do, the forward kernels that cuDNN
    compiles take channels-first strides for channels-last ones, and misplace most elements.
    """
    first = problem.params.direction == "forward" and cudnn.layout(problem) == "channels_first"
    return first and any(problem[name].is_in("channels_last") for name in "xy")


def engines(problem: Problem[Convolution], target: Target) -> Answer:
    """cuDNN's engines for all of a problem whose operands lie as it wants."""
    tf32 = target.settings.tf32 or problem.params.exact_in_tf32
    errata = cudnn.errata(problem, target)
    if _could_be_misread(problem):
        target = replace(target, compiles=False)
    found = search(_graph(problem), target, tf32, cudnn.winograd_pays(problem), errata)
    of_cublaslt = [each.engine for each in errata if MISALIGNED_PRODUCT in each.traits]
    if of_cublaslt and target.settings.engine == "auto" and not problem.scales:
        found = replace(found, options=_with_matmul(problem, of_cublaslt[0], found.options))
    # Engine 0 sums directly, which is far slower than any plain kernel with a second pass.
    if problem.has_epilogue:
        return without_engine(0, found)
    if problem.params.direction == "backward_data" and problem.output.dtype == "float16":
        return replace(found, options=_tensor_cores_first(found.options))
    large = problem.params.direction == "forward" and products(problem) >= LARGE
    return changing_plans(found, lambda p: replace(p, slow=large and _number(p.algorithm) == "0"))


def _number(name: str) -> str:
    return name.removeprefix("engine ").partition(" ")[0]


def first_adds_in_half(problem: Problem[Convolution], target: Target) -> bool:
    """Whether the engine that a classic algo_1 would run adds partial sums in the half type."""
    try:
        first = first_classic_engine(_graph(problem), target)
    except CudnnError:
        return False
    if first is None:
        return False
    number, noted = first
    # The errata that are tied to a half type are those of engines that lack the note.
    errata, dtype = cudnn.errata(problem, target), problem.output.dtype
    return noted or any(each.engine == number and dtype in each.traits for each in errata)


def _with_matmul(
    problem: Problem[Convolution], barred: int | None, options: Iterable[Choice]
) -> Iterator[Choice]:
    """`matmul` takes the place of the barred engine that calls cuBLASLt. It has the same kernels
    add their parts in float32, and cuDNN's next choice can take four times as long.
    """
    offered = False
    for choice in options:
        if not offered and _number(choice.name) == str(barred):
            offered = True
            yield Choice(one_tap.ALGORITHM, partial(one_tap.plan, problem))
        yield choice


def _tensor_cores_first(options: Iterable[Choice]) -> Iterator[Choice]:
    """Where cuDNN's first choice is the barred engine 2, its next may be engine 0 or 1, which sum
    directly. Engine 1 can take six times as long, so both then come last.
    """
    first, last = "", []
    for choice in options:
        first = first or _number(choice.name)
        if first == "2" and _number(choice.name) in ("0", "1"):
            last.append(choice)
        else:
            yield choice
    yield from last


def without_engine(engine: int, choices: Choices) -> Choices:
    return replace(choices, options=(c for c in choices.options if _number(c.name) != str(engine)))


def _more_channels(problem: Problem[Convolution]) -> list[Choice]:
    """Tensor cores read channels in groups, so an image's three are faster with zeros added."""
    x, layout = problem["x"], cudnn.layout(problem)
    if x.shape[1] % 4 == 0 or problem.params.groups > 1 or x.dtype not in HALVES:
        return []

    def padded(channels: int) -> Choice:
        wider = {
            name: Tensor.laid_out((t.shape[0], channels, *t.shape[2:]), t.dtype, layout)
            for name, t in (("x", x), ("w", problem["w"]))
        }
        return Choice(f"{channels} channels", partial(Rewrite, problem.with_tensors(wider)))

    counts = sorted({-(-x.shape[1] // group) * group for group in (4, 8)})
    return list(map(padded, counts)) if layout == "channels_last" else []


def _whole_vectors(problem: Problem[Convolution]) -> list[Choice]:
    """Where neither count of channels is a multiple of 8, cuDNN reads and writes in small pieces,
    and takes up to three times as long. That repays the copies if four taps read each input.
    """
    geometry, w = problem.params, problem["w"]
    plain = geometry.direction == "forward" and geometry.groups == 1 and w.dtype in HALVES
    odd = all(size % 8 and size > 8 for size in w.shape[:2])
    reread = prod(w.shape[2:]) >= 4 * prod(geometry.stride)
    if not (plain and odd and reread and cudnn.layout(problem) == "channels_last"):
        return []
    wider = {}
    for name in "xwy":
        tensor, padded = problem[name], (name == "w", True, False, False, False)
        shape = [ceil_div(n, 8) * 8 if grows else n for n, grows in zip(tensor.shape, padded)]
        wider[name] = Tensor.laid_out(shape, tensor.dtype, "channels_last")
    return [Choice("whole vectors", partial(Rewrite, problem.with_tensors(wider)))]


def _fusing_pays(problem: Problem[Convolution], target: Target) -> bool:
    """Elsewhere cuDNN transposes around a fused kernel, or has only a slow general one."""
    if problem.params.groups > 1 or not (target.compiles or epilogue.is_ready_made(problem)):
        return False
    if problem.output.dtype in HALVES or target.settings.tf32:
        return cudnn.layout(problem) == "channels_last"
    return epilogue.is_ready_made(problem)


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    geometry = problem.params
    if geometry.algorithm:
        return Refusal("a named algorithm belongs to the classic engine")
    conformed = cudnn.conform(
        problem,
        target,
        # cuDNN 9.19's filter gradient is wrong with uneven padding in float32 and float64, and
        # reports success. No type is trusted with it.
        even=geometry.direction == "backward_filter",
        scales=False,  # alpha and beta would be part of the plan.
        mixes=geometry.direction == "forward",
        fuses=geometry.direction == "forward" and epilogue.fuses(problem),
        max_batch=INT_LIMIT,
    )
    if not isinstance(conformed, Problem):
        return conformed
    ask: Callable[[], Answer] = partial(engines, conformed, target)
    if problem.has_epilogue:
        ask, fallbacks = partial(epilogue.choices, problem, ask, _fusing_pays(problem, target)), []
    elif problem["y"].dtype != problem["x"].dtype or problem["w"].dtype != problem["x"].dtype:
        fallbacks = [Choice("in float32", partial(cudnn.in_float32, problem, True), fallback=True)]
    else:
        fallbacks = cudnn.channels_first(problem)
    as_it_is, wider = [Choice("", ask)], _more_channels(problem)
    large = products(problem) >= _WORTH_A_COPY and geometry.direction != "backward_filter"
    ways, whole = wider + as_it_is if large else as_it_is + wider, _whole_vectors(problem)
    # For up to 32 filters, cuDNN has a kernel that reads the channels in fours where they lie.
    outputs, inputs = problem["w"].shape[:2]
    in_fours = inputs % 4 == 0 and outputs <= 32 and cudnn.guard_pays(problem)
    copies = products(problem) >= _WORTH_WHOLE_VECTORS and not in_fours
    ways = whole + ways if copies else ways + whole
    return Choices(ways + fallbacks)

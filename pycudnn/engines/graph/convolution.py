"""Convolution and its gradients as graphs of one operation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pycudnn.engines import Target, cudnn
from pycudnn.engines.graph import backend, fusion
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.engines.graph.planning import search
from pycudnn.problems.convolution import LARGE, Convolution, depth, products, slots
from pycudnn.problems.dtypes import HALVES, accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Answer, Choice, Choices, Problem, Refusal, Rewrite, changing_plans
from pycudnn.problems.tensor import Tensor

# The descriptor's kind, its attributes' prefix, and their names for x, w and y.
_OPERATIONS = {
    "forward": ("FORWARD", "FORWARD", ("x", "w", "y")),
    "backward_data": ("BACKWARD_DATA", "BWD_DATA", ("dx", "w", "dy")),
    "backward_filter": ("BACKWARD_FILTER", "BWD_FILTER", ("x", "dw", "dy")),
}
_UNNOTED_WINOGRAD = {"backward_filter": (17,)}
"""The engines that use Winograd's method in cuDNN 9.19, and carry no note of it."""
_SERIAL = {"backward_filter": 67}
"""The engine that adds one term after another in cuDNN 9.19. Its error passes the contract's bound
at about 2**22 terms."""
_WORTH_A_COPY = 2**30
"""The products from which padded channels are the first choice."""


def _operation(problem: Problem[Convolution], result: Descriptor) -> Descriptor:
    geometry = problem.params
    compute = accumulator(problem.output.dtype)
    convolution = Descriptor(
        "CONVOLUTION",
        comp_type=backend.data_type(compute),
        conv_mode=Typed("CONVOLUTION_MODE", cudnn.convolution_mode(geometry)),
        spatial_dims=len(geometry.stride),
        pre_paddings=[before for before, _ in geometry.padding],
        post_paddings=[after for _, after in geometry.padding],
        filter_strides=geometry.stride,
        dilations=geometry.dilation,
    )
    kind, prefix, names = _OPERATIONS[geometry.direction]
    tensors = {
        name: backend.tensor(slot, cudnn.laid_out(problem, slot)) if slot < 2 else result
        for name, slot in zip(names, slots(problem))
    }
    scalar = "double" if compute == "float64" else "float"
    return Descriptor(
        f"OPERATION_CONVOLUTION_{kind}",
        f"OPERATION_CONVOLUTION_{prefix}",
        conv_desc=convolution,
        alpha=Typed(scalar.upper(), 1.0, scalar),
        beta=Typed(scalar.upper(), float(problem.scaling == "accumulate"), scalar),
        **tensors,
    )


def _search(problem: Problem[Convolution], target: Target) -> Answer:
    # cuDNN knows its ready-made fusions by their order: the residual, and then the bias.
    added = reversed(range(len(problem.inputs), problem.output_slots[0]))
    addends = [(slot, cudnn.laid_out(problem, slot)) for slot in added if problem.tensors[slot]]
    output = cudnn.laid_out(problem, problem.output_slots[0])
    operations = fusion.with_epilogue(partial(_operation, problem), problem, addends, output)
    tf32 = target.settings.tf32 or problem.params.exact_in_tf32
    unnoted = _UNNOTED_WINOGRAD.get(problem.params.direction, ())
    found = search(operations, problem, target, tf32, cudnn.winograd_pays(problem), unnoted)
    # Engine 0 sums directly, which is far slower than any plain kernel with a second pass.
    if problem.has_epilogue:
        return _without(0, found)
    if depth(problem) > 2**21 and problem.params.direction in _SERIAL:
        found = _without(_SERIAL[problem.params.direction], found)
    large = problem.params.direction == "forward" and products(problem) >= LARGE
    return changing_plans(found, lambda p: replace(p, slow=large and _number(p.algorithm) == "0"))


def _number(name: str) -> str:
    return name.removeprefix("engine ").partition(" ")[0]


def _without(engine: int, choices: Choices) -> Choices:
    return replace(choices, options=(c for c in choices.options if _number(c.name) != str(engine)))


def _more_channels(problem: Problem[Convolution]) -> list[Choice]:
    """Tensor cores read channels in groups, so an image's three are faster with zeros added."""
    places = slots(problem)
    x, layout = problem.tensor(places.x), cudnn.convolution_layout(problem)
    if x.shape[1] % 4 == 0 or problem.params.groups > 1 or x.dtype not in HALVES:
        return []

    def padded(channels: int) -> Choice:
        tensors = {slot: problem.tensor(slot) for slot in (places.x, places.w)}
        wider = {
            slot: Tensor.laid_out((t.shape[0], channels, *t.shape[2:]), t.dtype, layout)
            for slot, t in tensors.items()
        }
        return Choice(f"{channels} channels", partial(Rewrite, problem.with_tensors(wider)))

    counts = sorted({-(-x.shape[1] // group) * group for group in (4, 8)})
    return list(map(padded, counts)) if layout == "channels_last" else []


def _fusing_pays(problem: Problem[Convolution], target: Target) -> bool:
    """Elsewhere cuDNN transposes around a fused kernel, or has only a slow general one."""
    if problem.params.groups > 1:
        return False
    if problem.output.dtype in HALVES or target.settings.tf32:
        return cudnn.convolution_layout(problem) == "channels_last"
    return fusion.is_ready_made(problem)


def plan(problem: Problem[Convolution], target: Target) -> Answer:
    geometry = problem.params
    if geometry.algorithm:
        return Refusal("a named algorithm belongs to the classic engine")
    conformed = cudnn.conform(
        problem,
        # cuDNN 9.19's filter gradient is wrong with uneven padding in float32 and float64, and
        # reports success. No type is trusted with it.
        even=geometry.direction == "backward_filter",
        scales=False,  # alpha and beta would be part of the plan.
        mixes=geometry.direction == "forward",
        fuses=geometry.direction == "forward" and fusion.fuses(problem),
        most_batch=INT_LIMIT,
    )
    if not isinstance(conformed, Problem):
        return conformed
    ask: Callable[[], Answer] = partial(_search, conformed, target)
    if problem.has_epilogue:
        ask, fallbacks = partial(fusion.choices, problem, ask, _fusing_pays(problem, target)), []
    elif problem.output.dtype != problem.tensor(0).dtype:
        fallbacks = [Choice("in float32", partial(cudnn.in_float32, problem, True), spare=True)]
    else:
        fallbacks = cudnn.channels_first(problem)
    as_it_is, wider = [Choice("", ask)], _more_channels(problem)
    large = products(problem) >= _WORTH_A_COPY and geometry.direction != "backward_filter"
    return Choices((wider + as_it_is if large else as_it_is + wider) + fallbacks)

"""Convolution and its gradients as graphs of one operation."""

from pycudnn.engines import Target, cudnn
from pycudnn.engines.graph import backend
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.engines.graph.planning import Search
from pycudnn.problems.convolution import Convolution, slots
from pycudnn.problems.dtypes import accumulator
from pycudnn.problems.options import INT_LIMIT
from pycudnn.problems.plan import Answer, Problem, Refusal

# The descriptor's kind, its attributes' prefix, and their names for x, w and y.
_OPERATIONS = {
    "forward": ("FORWARD", "FORWARD", ("x", "w", "y")),
    "backward_data": ("BACKWARD_DATA", "BWD_DATA", ("dx", "w", "dy")),
    "backward_filter": ("BACKWARD_FILTER", "BWD_FILTER", ("x", "dw", "dy")),
}


def _operation(problem: Problem[Convolution]) -> Descriptor:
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
        name: backend.tensor(slot, cudnn.laid_out(problem, slot))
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


def _winograd_pays(problem: Problem[Convolution]) -> bool:
    """Winograd's method rounds some ten times more than a direct sum, and its result must be
    checked for NaN. That is worth it only for large float32 problems, which it runs up to three
    times as fast.
    """
    _, w, y = map(problem.tensor, slots(problem))
    plain = problem.scaling == "none" and not problem.params.exact_in_tf32
    return plain and w.dtype == "float32" and y.size * (w.size // w.shape[0]) >= 2**30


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
        most_batch=INT_LIMIT,
    )
    if not isinstance(conformed, Problem):
        return conformed
    tf32 = target.settings.tf32 or geometry.exact_in_tf32
    answer = Search([_operation(conformed)], problem, target, tf32, _winograd_pays(problem)).first()
    if not isinstance(answer, Refusal):
        return answer
    if problem.output.dtype != problem.tensor(0).dtype:
        return cudnn.in_float32(problem, inputs_too=True)
    return cudnn.channels_first(problem, answer)

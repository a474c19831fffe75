"""From a graph of operations to a plan: heuristics, the handle's settings, and the launch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pycudnn._ffi import ffi, lib
from pycudnn._ffi.status import cudnn_error
from pycudnn.engines import Target
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.errors import CudnnError
from pycudnn.problems.plan import Launch, Plan, Problem, Refusal

_WINOGRAD = {getattr(lib, name) for name in dir(lib) if "_NOTE_WINOGRAD" in name}


def _barred_notes(dtype: str, tf32: bool, winograd: bool, deterministic: bool) -> dict[int, str]:
    """The numerical notes that rule an engine out, each with its reason."""
    barred = {
        lib.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: "accumulate in low precision",
        # The rounding error of its largest element reaches every other in the image.
        lib.CUDNN_NUMERICAL_NOTE_FFT: "use an FFT",
        lib.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: "round their inputs",
    }
    if not winograd:
        barred |= dict.fromkeys(_WINOGRAD, "use Winograd's method")
    if dtype == "float32" and not tf32:
        # TF32 engines carry this note, and not the one for rounded inputs.
        barred[lib.CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = "need tf32=True"
    if deterministic:
        barred[lib.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = "are not deterministic"
    return barred


class Search:
    """Goes through cuDNN's engines for one graph, the most promising first."""

    def __init__(
        self,
        operations: Sequence[Descriptor],
        problem: Problem[Any],
        target: Target,
        tf32: bool,
        winograd: bool = False,
    ) -> None:
        self._problem = problem
        self._target = target
        self._barred = _barred_notes(
            problem.tensor(0).dtype, tf32, winograd, target.settings.deterministic
        )
        self._passed_over: Counter[str] = Counter()
        self._gpu: dict[str, object]
        if target.profile:
            self._gpu = {"deviceprop": Descriptor("DEVICEPROP", json_representation=target.profile)}
            self._graph = Descriptor("OPERATIONGRAPH", ops=operations)
        else:
            self._gpu = {"handle": Typed("HANDLE", target.gpu_queue.native.cudnn, "uintptr_t")}
            self._graph = Descriptor("OPERATIONGRAPH", ops=operations, **self._gpu)

    def _configurations(self) -> Iterator[Descriptor]:
        for mode in (lib.CUDNN_HEUR_MODE_A, lib.CUDNN_HEUR_MODE_FALLBACK):
            try:
                heuristics = Descriptor(
                    "ENGINEHEUR",
                    operation_graph=self._graph,
                    mode=Typed("HEUR_MODE", mode),
                    **(self._gpu if self._target.profile else {}),
                )
                configurations = heuristics.descriptors("results", "ENGINECFG")
            except CudnnError as error:
                self._passed_over[f"queries failed ({error})"] += 1
            else:
                yield from configurations

    def plans(self) -> Iterator[Plan]:
        """Every plan that builds and that the settings allow."""
        settings, barred = self._target.settings, self._barred
        for configuration in self._configurations():
            try:
                (engine,) = configuration.descriptors("engine", "ENGINE", 1)
                notes = engine.notes("numerical_note")
                if faults := notes & barred.keys():
                    self._passed_over[f"engines {barred[min(faults)]}"] += 1
                    continue
                plan = Descriptor("EXECUTION_PLAN", engine_config=configuration, **self._gpu)
            except CudnnError:
                self._passed_over["engines could not be built"] += 1
                continue
            workspace = plan.integer("workspace_size")
            if workspace > settings.workspace_limit:
                self._passed_over["engines need more than workspace_limit"] += 1
                continue
            winograd = bool(notes & _WINOGRAD)
            algorithm = f"engine {engine.integer('global_index')}" + " (Winograd)" * winograd
            yield Plan(self._launch(plan), algorithm, workspace, needs_repair=winograd)

    def first(self) -> Plan | Refusal:
        if plan := next(self.plans(), None):
            return plan
        reasons = "; ".join(f"{count} {reason}" for reason, count in self._passed_over.items())
        return Refusal(reasons or "cuDNN has no engine for this graph")

    def _launch(self, plan: Descriptor) -> Launch:
        queue, tensors = self._target.gpu_queue, self._problem.tensors
        slots = [slot for slot, tensor in enumerate(tensors) if tensor]
        native = ffi.new(
            "pc_graph_plan *", (queue.native, plan.address, len(slots), slots, len(tensors))
        )
        # A plan may own compiled code, which must outlive the work that is queued.
        owner = queue.gpu.own(
            0, lambda _: lib.pc_destroy_packs(native), (plan, queue.native, queue.cudnn)
        )
        execute = lib.pc_execute

        def launch(pointers: list[int], scalars: Sequence[float], _owner: object = owner) -> None:
            if status := execute(native, pointers):
                raise cudnn_error(status, "cudnnBackendExecute")

        return launch

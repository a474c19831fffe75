"""From a graph of operations to plans: heuristics, the handle's settings, and the launch."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pycudnn import disk_cache
from pycudnn._ffi import ffi, lib, native
from pycudnn._ffi.status import cudnn_error
from pycudnn.engines import Target
from pycudnn.engines.graph.backend import Descriptor, Typed
from pycudnn.errors import CudnnError
from pycudnn.problems.plan import Answer, Choice, Choices, Launch, Plan, Problem, Refusal

_WINOGRAD = {getattr(lib, name) for name in dir(lib) if "_NOTE_WINOGRAD" in name}
_MOST_CANDIDATES = 24
_MOST_KNOBS = 20


def _barred_notes(dtype: str, tf32: bool, winograd: bool, deterministic: bool) -> dict[int, str]:
    """The numerical notes that rule an engine out, each with its reason."""
    barred = {
        lib.CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: "accumulates in low precision",
        # The rounding error of its largest element reaches every other in the image.
        lib.CUDNN_NUMERICAL_NOTE_FFT: "uses an FFT",
        lib.CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS: "rounds its inputs",
    }
    if not winograd:
        barred |= dict.fromkeys(_WINOGRAD, "uses Winograd's method")
    if dtype == "float32" and not tf32:
        # TF32 engines carry this note, and not the one for rounded inputs.
        barred[lib.CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = "needs tf32=True"
    if deterministic:
        barred[lib.CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = "is not deterministic"
    return barred


def search(
    operations: Sequence[Descriptor],
    problem: Problem[Any],
    target: Target,
    tf32: bool,
    winograd: bool = False,
    unnoted: Collection[int] = (),
) -> Choices:
    """cuDNN's engines for one graph, the most promising first.

    Args:
        tf32, winograd: whether engines of these kinds may run.
        unnoted: the numbers of Winograd engines that do not say so.
    """
    barred = _barred_notes(problem.tensor(0).dtype, tf32, winograd, target.settings.deterministic)
    return Choices(
        _Search(operations, problem, target, barred, unnoted).choices(), _MOST_CANDIDATES
    )


class _Search:
    def __init__(
        self,
        operations: Sequence[Descriptor],
        problem: Problem[Any],
        target: Target,
        barred: dict[int, str],
        unnoted: Collection[int],
    ) -> None:
        self._operations, self._problem = operations, problem
        self._target, self._barred, self._unnoted = target, barred, unnoted
        self._gpu: dict[str, object]
        if target.profile:
            self._gpu = {"deviceprop": Descriptor("DEVICEPROP", json_representation=target.profile)}
            self._graph = Descriptor("OPERATIONGRAPH", ops=operations)
        else:
            self._gpu = {"handle": Typed("HANDLE", target.gpu_queue.native.cudnn, "uintptr_t")}
            self._graph = Descriptor("OPERATIONGRAPH", ops=operations, **self._gpu)

    def _configurations(self, mode: int) -> list[Descriptor]:
        heuristics = Descriptor(
            "ENGINEHEUR",
            operation_graph=self._graph,
            mode=Typed("HEUR_MODE", mode),
            **(self._gpu if self._target.profile else {}),
        )
        return heuristics.descriptors("results", "ENGINECFG")

    def choices(self) -> Iterator[Choice]:
        seen = set()
        for mode in (lib.CUDNN_HEUR_MODE_A, lib.CUDNN_HEUR_MODE_FALLBACK):
            try:
                for configuration in self._configurations(mode):
                    (engine,) = configuration.descriptors("engine", "ENGINE", 1)
                    name = _name(engine, configuration)
                    if name in seen:
                        continue
                    seen.add(name)
                    compiles = lib.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION in engine.notes(
                        "behavior_note"
                    )
                    answer = partial(self._answer, configuration, engine, name, compiles)
                    yield Choice(name, answer, spare=compiles)
            except CudnnError as error:
                yield Choice("", partial(Refusal.of, error))

    def _answer(
        self, configuration: Descriptor, engine: Descriptor, name: str, compiles: bool
    ) -> Answer:
        notes = engine.notes("numerical_note")
        if engine.integer("global_index") in self._unnoted:
            notes.add(lib.CUDNN_NUMERICAL_NOTE_WINOGRAD)
        if faults := notes & self._barred.keys():
            return Refusal(f"an engine {self._barred[min(faults)]}")
        plan = self._compiled(configuration, name) if compiles else self._built(configuration)
        workspace = plan.integer("workspace_size")
        if workspace > self._target.settings.workspace_limit:
            return Refusal("an engine needs more than workspace_limit")
        winograd = bool(notes & _WINOGRAD)
        return Plan(
            self._launch(plan),
            name + ", Winograd" * winograd,
            workspace,
            needs_repair=winograd,
            fused=len(self._operations) > 1,
        )

    def _built(self, configuration: Descriptor) -> Descriptor:
        return Descriptor("EXECUTION_PLAN", engine_config=configuration, **self._gpu)

    def _compiled(self, configuration: Descriptor, name: str) -> Descriptor:
        """A plan that takes up to a second to compile, and so is kept on disk."""
        key = self._target.platform, self._operations, name
        if kept := disk_cache.read("plan", key):
            with suppress(CudnnError):
                return Descriptor("EXECUTION_PLAN", **self._gpu, json_representation=kept)
        plan = self._built(configuration)
        with suppress(CudnnError):  # Not every engine can write its plans out.
            disk_cache.write("plan", key, plan.text("json_representation"))
        return plan

    def _launch(self, plan: Descriptor) -> Launch:
        queue, tensors = self._target.gpu_queue, self._problem.tensors
        slots = [slot for slot, tensor in enumerate(tensors) if tensor]
        kept = ffi.new(
            "pc_graph_plan *", (queue.native, plan.address, len(slots), slots, len(tensors))
        )
        # A plan may own compiled code, which must outlive the work that is queued.
        owner = queue.gpu.own(
            0, lambda _: lib.pc_destroy_packs(kept), (plan, queue.native, queue.cudnn)
        )
        execute, address = native.execute, int(ffi.cast("uintptr_t", kept))

        def launch(pointers: list[int], scalars: Sequence[float], _owner: object = owner) -> None:
            if status := execute(address, pointers):
                raise cudnn_error(status, "cudnnBackendExecute")

        return launch


def _name(engine: Descriptor, configuration: Descriptor) -> str:
    """An engine's number and the settings of its knobs, which tell its plans apart."""
    knobs = configuration.descriptors("knob_choices", "KNOB_CHOICE", _MOST_KNOBS)
    pairs = sorted((knob.code("knob_type"), knob.integer("knob_value")) for knob in knobs)
    return " ".join([f"engine {engine.integer('global_index')}", *(f"k{k}={v}" for k, v in pairs)])

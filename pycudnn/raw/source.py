"""Writes the Python function for a prototype.

A loop over converters would cost a launch several microseconds. So each function is spelled out,
as `dataclasses` spells out an `__init__`, and the usual arguments cost one test of their class.
The text names what functions.py imports. `c_x` is what cuDNN gets for the parameter `x`.
"""

from pycudnn._ffi import declarations
from pycudnn._ffi.declarations import Parameter, Prototype

_BACKEND = "cudnnBackendDescriptor_t"
_BACKEND_KINDS = {"executionPlan": "EXECUTION_PLAN", "variantPack": "VARIANT_PACK"}
_REACH_THE_DEVICE = (
    *(_BACKEND, "cudnnDropoutDescriptor_t", "cudnnRNNDescriptor_t", "cudnnAttnDescriptor_t"),
    *("cudnnFusedOpsPlan_t", "cudnnFusedOpsVariantParamPack_t"),
)
"""The descriptors that may refer to device memory, or own compiled code."""
_USE_THEIR_HANDLE = ("cudnnBackendFinalize", "cudnnBackendGetAttribute")
_POINTER = "DevicePointer"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Source:
    """
    Attributes:
        inputs: each parameter in Python, with its annotation.
        results: each result's name, annotation and expression.
        types: the classes of descriptor that the text names.
    """

    def __init__(self, prototype: Prototype) -> None:
        self.prototype = prototype
        self.inputs: list[str] = []
        self.results: list[tuple[str, str, str]] = []
        self.types: set[str] = set()
        self._call = ""  # The expression that makes the Call, if the function needs one.
        self._checks: list[str] = []
        self._arrays: list[str] = []  # After the checks, since their counts are other parameters.
        self._locked: list[str] = []
        self._after: list[str] = []
        self._numbers: list[str] = []
        self._optional: list[str] = []
        self._first = "".join(each.name for each in prototype.parameters[:1])
        self._launches = any(p.base == "cudnnHandle_t" for p in prototype.parameters)
        self._arguments = [self._add(each) for each in prototype.parameters]
        self.inputs += self._optional
        if prototype.name == "cudnnBackendFinalize":
            self._checks.append("untyped.expect_parts(descriptor)")
            self._after.append("descriptor.kept['finalised'] = True")
        if prototype.name in _USE_THEIR_HANDLE:
            self._call = "on_owner(descriptor)"
            self._locked.append("call.begin()")
        if prototype.returns.strip() == "size_t":
            self.results.append(("", "int", "code"))
        elif "char" in prototype.returns:
            self.results.append(("", "str", "text(code)"))

    @property
    def signature(self) -> str:
        returned = [annotation for _, annotation, _ in self.results] or ["None"]
        returns = returned[0] if len(returned) == 1 else f"tuple[{', '.join(returned)}]"
        return f"def {self.prototype.name}({', '.join(self.inputs)}) -> {returns}:"

    @property
    def text(self) -> str:
        name = self.prototype.name
        body = [*self._locked, f"code = function({', '.join(self._arguments)})"]
        if self.prototype.returns.startswith("cudnnStatus_t"):
            body.append(f"if code: raise cudnn_error(code, {name!r})")
        body += self._after
        body.append(f"return {', '.join(value for _, _, value in self.results)}")
        if self._call:
            guarded = ["try:", *_indented(body), "finally:", "    call.end()"]
            body = [f"call = {self._call}", "with call.lock:", *_indented(guarded)]
        body = [*self._checks, *self._arrays, *body]
        if "Destroy" in name:
            kind = self.prototype.parameters[0].base
            body = [f"destroy({self._first}, {kind!r}, {self._first!r})"]
        lines = [
            "if function is None: load()",
            "try:",
            *_indented(body),
            "except OverflowError:",
            f"    raise named(arguments.out_of_range([{', '.join(self._numbers)}])) from None",
            "except (TypeError, ValueError) as error:",
            "    raise named(error)",
        ]
        return "\n".join([self.signature, *_indented(lines)])

    def _add(self, parameter: Parameter) -> str:
        """Adds the lines for one parameter, and returns the expression of its argument."""
        if parameter.on_device:
            return self._device_pointer(parameter)
        if parameter.selector:
            return self._untyped(parameter)
        if parameter.marks & {"FACTOR", "ELEMENT"}:
            return self._scalar(parameter)
        if parameter.is_pointer and parameter.is_const:
            return self._host_input(parameter)
        if parameter.is_pointer and "ADDRESS" not in parameter.marks:
            return self._array_result(parameter) if parameter.count else self._result(parameter)
        if parameter.base in ("cudnnHandle_t", "cudaStream_t"):
            return self._handle_or_stream(parameter)
        if declarations.is_object(parameter.base):
            return self._descriptor(parameter)
        return self._value(parameter)

    def _input(self, parameter: Parameter, annotation: str) -> str:
        nullable = "OPTIONAL" in parameter.marks
        self.inputs.append(f"{parameter.name}: {annotation}{' | None' * nullable}")
        return parameter.name

    def _value(self, parameter: Parameter) -> str:
        name, ctype = parameter.name, parameter.base
        if ctype == "cudnnCallback_t":
            self._input(parameter, "Callback | None")
            return f"structures.callback({name}, {name!r})"
        if "ADDRESS" in parameter.marks or ctype == "cudaGraph_t":
            self._input(parameter, "int | None")
            self._checks.append(f"{name} = arguments.address({name}, {name!r})")
            ctype = "uintptr_t"
        else:
            kind, check = ("float", "real") if ctype in ("float", "double") else ("int", "integer")
            self._input(parameter, kind)
            self._checks.append(
                f"if {name}.__class__ is not {kind}: {name} = arguments.{check}({name}, {name!r})"
            )
        self._numbers.append(f"({name!r}, {ctype!r}, {name})")
        return name

    def _handle_or_stream(self, parameter: Parameter) -> str:
        name = parameter.name
        if "KEPT" in parameter.marks:
            self._input(parameter, "StreamLike")
            self._checks.append(f"{name} = stream_of({name})")
            self._after.append(f"handle._open().kept['stream'] = {name}")
            return f"{name}[0]"
        if parameter.base == "cudaStream_t":
            self._input(parameter, "Cudnn | StreamLike")
            self._call = f"on_stream({name})"
            self._locked.insert(0, "call.begin()")
            return "call.stream()"
        if "OWN" in parameter.marks:
            self._input(parameter, "cudnnHandle_t")
            self._call = f"on_handle({name}, own=True)"
        else:
            self._input(parameter, "Cudnn | cudnnHandle_t")
            self._call = (
                f"{name}._raw_call() if isinstance({name}, HandleOwner) else on_handle({name})"
            )
        self._locked.insert(0, f"c_{name} = call.begin()")
        return f"c_{name}"

    def _descriptor(self, parameter: Parameter) -> str:
        """From here on, the parameter's name is its Native, which no other thread can close."""
        name, kind = self._input(parameter, parameter.base), parameter.base
        checked = f"native_of({name}, {kind!r}, {name!r}, {'OPTIONAL' in parameter.marks})"
        self.types.add(kind)
        usual = f"{name}.__class__ is {kind} and {name}._native"
        self._checks.append(f"{name} = {usual} or {checked}")
        if wanted := _BACKEND_KINDS.get(name):
            wrong = f"native_of({kind}._of({name}), {wanted!r}, {name!r})"  # It raises.
            self._checks.append(f"if {name}.kind != {wanted!r}: {wrong}")
        if kind in _REACH_THE_DEVICE and self._launches:
            self._locked.append(f"call.use({name})")
        if "KEPT" in parameter.marks:
            self._after.append(f"{self._first}.keep({name!r}, [{name}])")
        return f"{name}.value"

    def _device_pointer(self, parameter: Parameter) -> str:
        name = self._input(parameter, _POINTER)
        self._locked.append(
            f"c_{name} = 0 if {name} is None else {name}._address "
            f"if isinstance({name}, View) and {name}._session is call.session "
            f"else call.address({name}, {name!r}, {not parameter.is_const})"
        )
        if "KEPT" in parameter.marks:
            self._after.append(f"{self._first}.keep({name!r}, [pointer({name}, {name!r})[1]])")
        return f"c_{name}"

    def _scalar(self, parameter: Parameter) -> str:
        name = parameter.name
        if "FACTOR" in parameter.marks:
            self._input(parameter, "np.float32 | np.float64")
            self._checks.append(
                f"c_{name} = FACTORS[{name}.__class__]({name}) if {name}.__class__ in FACTORS "
                f"else arguments.refuse_factor({name}, {name!r})"
            )
        else:
            self._input(parameter, "np.generic")
            self._checks.append(self._or_null(parameter, f"arguments.element({name}, {name!r})"))
        return f"c_{name}"

    @staticmethod
    def _or_null(parameter: Parameter, value: str) -> str:
        null = f"ffi.NULL if {parameter.name} is None else " * ("OPTIONAL" in parameter.marks)
        return f"c_{parameter.name} = {null}{value}"

    def _host_input(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.base
        if not parameter.count:
            self._input(parameter, kind)
            self._locked.append(f"c_{name} = structures.written({kind!r}, {name}, {name!r}, call)")
            return f"c_{name}"
        self._input(parameter, "Ints")
        array = f"arguments.array('{kind}[]', {name}, {parameter.count}, {name!r})"
        # The count of CTC's labels is the sum of an array that follows them.
        self._arrays.insert(0, self._or_null(parameter, array))
        if self._launches:
            self._locked.append(f"call.hold(c_{name})")
        return f"c_{name}"

    def _result(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.base
        ctype = "uintptr_t" if kind == "void *" else kind
        self._arrays.append(f"c_{name} = ffi.new('{ctype} *')")
        annotation, value = "float" if kind in ("float", "double") else "int", f"c_{name}[0]"
        if kind == "cudnnCallback_t":
            annotation, value = "Callback | None", f"structures.callback_at({value})"
        elif declarations.is_object(kind) and "Create" not in self.prototype.name:
            annotation = f"{kind} | None"
            value = f"kept_descriptor({self._first}, {value}, {kind!r})"
        elif declarations.is_object(kind):
            self.types.add(kind)
            destroy = self.prototype.name.replace("Create", "Destroy")
            native = f"Native({value}, {kind!r}, lib.{destroy})"
            native = f"untyped.new_backend(descriptorType, {value})" if kind == _BACKEND else native
            annotation, value = kind, f"{kind}._of({native})"
        self.results.append((name, annotation, value))
        return f"c_{name}"

    def _array_result(self, parameter: Parameter) -> str:
        name, kind, count = parameter.name, parameter.base, parameter.count
        self._arrays.append(f"c_{name} = arguments.room('{kind}[]', {count}, {name!r})")
        if parameter.written:
            count = f"min({count}, c_{parameter.written}[0])"
        annotation, value = "list[int]", f"ffi.unpack(c_{name}, {count})"
        if kind == "char":
            annotation, value = "str", f"text(c_{name})"
        elif kind.endswith("Perf_t"):
            annotation = f"list[{kind}]"
            value = f"[structures.read({kind!r}, each) for each in {value}]"
        self.results.append((name, annotation, value))
        return f"c_{name}"

    def _untyped(self, parameter: Parameter) -> str:
        name, selector = parameter.name, parameter.selector
        if selector == "dataType":
            self._arrays.append(f"c_{name} = ffi.new('char[32]')")
            self.results.append((name, "Any", f"untyped.element_at(c_{name}, c_dataType[0])"))
            return f"c_{name}"
        key = self.prototype.parameters[1].name
        given = f"{self._first}, {key}, {selector}, {parameter.count or 1}, {name}"
        table = "INPUTS" if "Set" in self.prototype.name else "RESULTS"
        self._arrays.append(f"c_{name}, finish = untyped.{table}[{selector!r}]({given})")
        if table == "INPUTS":
            self._input(parameter, "Any")
            self._after.append("finish()")
        else:
            self._optional.append(f"{name}: Any = None")  # The descriptors to fill.
            written = f"c_{parameter.written}[0]" if parameter.written else ""
            self.results.append((name, "Any", f"finish({written})"))
        return f"c_{name}"

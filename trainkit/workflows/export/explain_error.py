"""From an error of the exporter or of ONNX Runtime, which runs to pages, to the layer and the line that caused it."""

import ast
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

import torch
from torch import fx, nn

from trainkit.engine.devices.randomness import RandomState
from trainkit.errors import RunError, is_user_file

_ADVICE = "Nothing was written. Rewrite that part, or give the model a forward_onnx method that leaves it out"
_EXPORTER = re.compile(r"^<|/site-packages/(onnx|sympy)")
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_BY_VALUE = "a branch, a loop or a size there depends on the values in a tensor"


def failure(part: str, reason: str) -> RunError:
    return RunError(f"cannot export {part}: {reason}\n{_ADVICE}")


def name_of(module: nn.Module, model: nn.Module) -> str:
    path = next(path for path, other in model.named_modules(prefix="model") if other is module)
    return f"{path} ({type(module).__name__})"


def first_to_draw(model: nn.Module, run: Callable[[], object]) -> nn.Module:
    """The innermost module that draws a random number."""
    states: dict[nn.Module, RandomState] = {}
    found: list[nn.Module] = []

    def after(module: nn.Module, *_: object) -> None:
        if states[module].has_advanced():
            found.append(module)

    with ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda it, _: states.update({it: RandomState()})))
            hooks.enter_context(module.register_forward_hook(after))
        run()
    return next(iter(found), model)


@contextmanager
def explaining_errors(model: nn.Module, sources: Mapping[str, Mapping[str, str]] | None = None) -> Iterator[None]:
    """`sources` has the exporter's notes on each node of the graph, for errors that name one."""
    try:
        yield
    except (RunError, OSError, MemoryError):
        raise
    except Exception as error:
        causes = [error]
        while isinstance(cause := causes[-1].__cause__, Exception):
            causes.append(cause)
        if isinstance(absent := causes[-1], ImportError) and str(absent.name).startswith("onnxscript"):
            problem = f"onnxscript {version('onnxscript')} is too old for torch {torch.__version__}"
            raise RunError(f"{problem}; update it with: pip install --upgrade onnxscript") from error
        paths, lines = _in_graph(str(error), sources) if sources else _in_tracebacks(causes, model)
        modules = dict(model.named_modules(prefix="model"))
        module = next((modules[path] for path in reversed(paths) if path in modules), model)
        own = [f" at {file}:{line}" for file, line in lines if is_user_file(file) and not _EXPORTER.search(file)]
        raise failure(name_of(module, model) + "".join(own[-1:]), _reason(causes[-1])) from error


Trail = tuple[list[str], list[tuple[str, int]]]
"""The paths of modules and the lines of code that lead to the fault, the innermost last."""


def _in_tracebacks(causes: list[Exception], model: nn.Module) -> Trail:
    """Tracing fails inside a module's `forward`. Translating fails later, at a node that remembers its origin."""
    known = {id(module): path for path, module in model.named_modules(prefix="model")}
    frames = [pair for cause in causes for pair in traceback.walk_tb(cause.__traceback__)]
    if paths := [known[key] for frame, _ in frames if (key := id(frame.f_locals.get("self"))) in known]:
        return paths, [(frame.f_code.co_filename, line) for frame, line in frames]
    for frame, _ in reversed(frames):
        if isinstance(node := frame.f_locals.get("node"), fx.Node):
            return [path for path, _ in node.meta.get("nn_module_stack", {}).values()], _lines(node.stack_trace or "")
    return [], []


def _in_graph(message: str, sources: Mapping[str, Mapping[str, str]]) -> Trail:
    notes = next((sources[word] for word in re.findall(r"\w+", message) if word in sources), {})
    scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))
    return scopes, _lines(notes.get("pkg.torch.onnx.stack_trace", ""))


def _lines(trace: str) -> list[tuple[str, int]]:
    return [(file, int(line)) for file, line in _FRAME.findall(trace)]


def _reason(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0]
    if "data-dependent" in text:
        return _BY_VALUE
    if operator := re.match(r"No ONNX function found for <OpOverload\(op='([^']*)'", text):
        return f"ONNX has no operator for {operator[1]}"
    return text[:300] or type(error).__name__

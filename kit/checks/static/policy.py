"""The modules and names that a submission may use. The source rules and the probes share this."""

import re
from functools import lru_cache

from kit.findings import Verdict

_WHOLE = """__future__ abc apex argparse array bisect cmath collections contextlib contextvars copy
    dataclasses datetime decimal einops enum flash_attn fractions functools hashlib heapq itertools
    json math numbers numpy operator packaging pathlib pprint random re statistics string textwrap
    time torch tqdm triton typing typing_extensions warnings weakref xformers"""
# Modules of which only some members may be used, with the rule that the others break.
_IN_PART = {
    "benchmark": ("runner_access", r"(?!Budgeted)[A-Z]\w+|assert_\w+|count_\w+"),
    "gc": ("runner_access", "collect|disable|enable|freeze"),
    "inspect": ("runner_access", "signature|Parameter|isclass|isfunction"),
    "kit": ("runner_access", "nn"),
    "logging": ("outside_access", r"(?!FileHandler|handlers|config)\w+"),
    "os": ("outside_access", "environ|getenv|cpu_count|name|path|sched_getaffinity"),
    "platform": ("outside_access", "system|machine|python_version"),
    "sys": (
        "runner_access",
        r"std(out|err)|maxsize|(float|version)_info|version|platform|exit|argv|path|\w+limit",
    ),
    "traceback": ("runner_access", "print_exc|format_exc"),
    "types": ("dynamic_code", "SimpleNamespace|MethodType|MappingProxyType"),
}
PARTLY_ALLOWED = frozenset(_IN_PART)
MODULES = frozenset(_WHOLE.split()) | PARTLY_ALLOWED

# Forbidden dotted names, by rule. Everything under such a name is forbidden too.
_FORBIDDEN = {
    "dynamic_code": r"""builtins\.(eval|exec|compile|breakpoint|__import__|__builtins__|__loader__
        |__spec__) | typing\w*\.(get_type_hints|ForwardRef) | numpy\.(f2py|ctypeslib|testing)
        | torch\.(utils\.(cpp_extension|benchmark)|jit\.CompilationUnit|ops\.load_library|package
        |_C\._jit_(script|interpret|tree_views|run|init|to|register|replace)\w*
        |classes|cuda\.(jiterator|_compile_kernel)|_inductor\.(codecache|async_compile))""",
    "loaded_weights": r"""torch\.((jit\.|export\.)?load|hub|serialization|from_file
        |utils\.model_zoo) | numpy\.(load|loadtxt|genfromtxt|fromfile|fromregex|memmap)""",
    "outside_access": r"""builtins\.(open|input) | argparse\.FileType
        | torch\.((jit\.|export\.)?save|multiprocessing|utils\.collect_env
        |distributed\.(init_\w+|rpc|\w+Store|checkpoint|run|launch\w*))
        | numpy\.(save\w*|lib\.(npyio|format|_datasource))""",
    "own_training": r"""torch\.(Tensor\.backward|autograd\.(backward|grad|functional|gradcheck)
        |(func|_functorch\.\w+)\.(grad|grad_and_value|vjp|jacrev|hessian))""",
    "runner_access": r"""torch\.(_C(?!\._nn\b|\._jit_)|utils\._(python_dispatch|mode_utils))""",
}
_PATTERNS = {rule: re.compile(rf"({p})(\.|$)", re.VERBOSE) for rule, p in _FORBIDDEN.items()}
GRAD = "torch.autograd.grad"  # forbidden, except to shape the gradient: see gradients.py
# Attributes that give access to the interpreter, whatever object they are read from.
ESCAPES = frozenset(
    """__builtins__ __closure__ __code__ __globals__ __import__ __loader__ __self__ __spec__
    __subclasses__ __traceback__ _execution_engine _getframe ag_frame cr_frame f_back f_builtins
    f_globals f_locals gi_frame tb_frame""".split()  # noqa: SIM905
)
# Methods of a path or an array that give access to files.
FILE_METHODS = frozenset(
    "glob iterdir open read_bytes read_text rglob tofile write_bytes write_text".split()  # noqa: SIM905
)
# Modules that may be reached as an attribute of another, as in `[torch][0].sys`.
MODULE_FIELDS = frozenset(["sys", "builtins", "importlib", "subprocess", "ctypes"])
# Of those names, the ones that a file may give to attributes of its own objects. A frame's are
# harmless, since every way to get a frame stays forbidden.
OWNABLE = FILE_METHODS | MODULE_FIELDS | {name for name in ESCAPES if name.startswith("f_")}
# Modules that an allowed one has imported for itself, as in `torch.os`.
_CARRIED = re.compile(
    r"_?(builtins|bltns|codecs|ctypes|gc|importlib|inspect|io|marshal|os|pathlib|pickle|shutil|socket"
    r"|subprocess|sys|tempfile|threading|traceback|types)"
)
_SETTINGS = re.compile(r"torch\.(backends|(\w+\.)+config|utils\.deterministic)\.")


@lru_cache(maxsize=4096)
def broken_rule(name: str) -> str | None:
    """Returns the rule that using this dotted name breaks, or None."""
    root, *rest = name.split(".")
    if root in _IN_PART:
        rule, members = _IN_PART[root]
        if not (rest and re.fullmatch(members, rest[0])):
            return rule
    if any(map(_CARRIED.fullmatch, rest)) and not name.startswith("torch.types"):
        return "runner_access"
    return next((rule for rule, pattern in _PATTERNS.items() if pattern.match(name)), None)


def is_restricted(name: str) -> bool:
    """Returns whether the name is a module of which only some members may be used."""
    return name in _IN_PART or name == "torch._C"


def is_free(module: str) -> bool:
    """Returns whether the whole module may be used."""
    return module.split(".")[0] in MODULES and not broken_rule(module)


def verdict_on_setting(name: str) -> Verdict:
    """Returns the verdict on assigning to a library's attribute.

    Replacing a layer's initialiser may be a convenience, so it gets a review. Replacing something
    like the clock is rejected.
    """
    if name.split(".")[0] not in MODULES or _SETTINGS.match(name):
        return "pass"
    return "review" if re.match(r"torch\.nn\.(?!functional|Module)|numpy\.", name) else "reject"

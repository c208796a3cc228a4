"""Finds arguments with which Triton compiles a kernel: a first guess from how each parameter is used, then changes
to the parameters that feed the line Triton complains of."""

import ast
import re
from collections.abc import Iterator
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

# The installed Triton is the judge, and tritonc is given its rules.
STANDARD = "triton-" + ".".join(triton.__version__.split(".")[:2])
MOST_ATTEMPTS = 14
TARGET = GPUTarget("cuda", 90, 32)
BACKEND = make_backend(TARGET)
OPTIONS = BACKEND.parse_options({})

# A type for each run-time parameter, and a Python expression for each constexpr.
Arguments = dict[str, str]


def called(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


class Usage:
    """The roles of a function's names: pointer, index, size, dtype, test, descriptor, or a string it is compared to."""

    def __init__(self, function: Any, depth: int = 0) -> None:
        self.tree = function.parse()
        self.roles: dict[str, set[str]] = {}
        self.values: dict[str, list[ast.expr]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                value = ast.BinOp(target, node.op, node.value) if isinstance(node, ast.AugAssign) else node.value
                paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
                for one, own in zip(target.elts, value.elts, strict=False) if paired else [(target, value)]:
                    self.values.setdefault(getattr(one, "id", ""), []).append(own)
        for node in ast.walk(self.tree):
            self.visit(node)
            helper = function.__globals__.get(called(node))
            if isinstance(node, ast.Call) and isinstance(helper, triton.JITFunction) and depth < 3:
                inner = Usage(helper, depth + 1)
                for name, value in [
                    *zip(helper.arg_names, node.args, strict=False),
                    *((k.arg, k.value) for k in node.keywords),
                ]:
                    for role in inner.roles.get(name or "", ()):
                        self.flow(value, role)

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.If | ast.IfExp):
            self.flow(node.test, "test")
        elif isinstance(node, ast.Compare) and isinstance(getattr(node.comparators[0], "value", None), str):
            self.flow(node.left, ast.unparse(node.comparators[0]))
        elif isinstance(node, ast.Attribute) and node.attr == "element_ty" and isinstance(node.value, ast.Attribute):
            self.flow(node.value.value, "pointer")
        elif isinstance(node, ast.Call):
            name = called(node)
            for key, value in [*enumerate(node.args), *((k.arg, k.value) for k in node.keywords)]:
                if name in ("load", "store") and key == 0 and isinstance(value, ast.List):
                    self.flow(getattr(node.func, "value", value), "descriptor")
                elif re.match("load|store|atomic_|make_", name) and key in (0, "base", "pointer"):
                    self.flow(value, "pointer")
                elif key in ("dtype", "out_dtype") or (name, key) in (
                    ("to", 0),
                    ("cast", 1),
                    ("zeros", 1),
                    ("full", 2),
                ):
                    self.flow(value, "dtype")
                elif key == "input_precision":
                    self.flow(value, "'ieee'")
                elif name in ("arange", "zeros") or key == "block_shape":
                    self.flow(value, "size")
                elif re.match("range|static_range|make_|rand|philox", name) or key == "mask":
                    self.flow(value, "index")

    def is_offset(self, node: ast.AST, depth: int = 4) -> bool:
        if isinstance(node, ast.Subscript):
            return self.is_offset(node.value, depth)
        if isinstance(node, ast.Name):
            return depth > 0 and node.id in self.values and self.is_offset(self.values[node.id][0], depth - 1)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self.is_offset(node.left, depth) and self.is_offset(node.right, depth)
        return isinstance(node, ast.BinOp | ast.Constant) or called(node) in ("arange", "program_id", "load")

    def flow(self, node: ast.AST, role: str) -> None:
        if isinstance(node, ast.Name):
            if role not in self.roles.setdefault(node.id, set()):
                self.roles[node.id].add(role)
                for value in self.values.get(node.id, []):
                    self.flow(value, role)
        elif isinstance(node, ast.Call) and called(node) == "load":
            if node.args and role in ("index", "pointer"):
                self.flow(node.args[0], f"holds {role}")
        elif isinstance(node, ast.BinOp) and (role == "pointer" or role.startswith("holds")):
            base, offset = (node.right, node.left) if self.is_offset(node.left) else (node.left, node.right)
            self.flow(base, role if isinstance(node.op, ast.Add | ast.Sub) else "index")
            self.flow(offset, "index")
        elif isinstance(node, ast.Call) and called(node) in ("to", "cast"):
            self.flow(getattr(node.func, "value", node), role)
        elif isinstance(node, ast.Call):
            for argument in node.args[called(node) == "where" :][: 1 if role == "pointer" else None]:
                self.flow(argument, role)
        elif isinstance(node, ast.IfExp):
            self.flow(node.body, role)
            self.flow(node.orelse, role)
        elif not isinstance(node, ast.Attribute):
            for child in ast.iter_child_nodes(node):
                self.flow(child, role)

    def feeding(self, node: ast.AST) -> list[str]:
        """The names that an expression is computed from, nearest first."""
        names = [n.id for n in ast.walk(node) if isinstance(n, ast.Name)]
        for name in names:
            more = [n.id for value in self.values.get(name, []) for n in ast.walk(value) if isinstance(n, ast.Name)]
            names += [n for n in dict.fromkeys(more) if n not in names]
        return list(dict.fromkeys(names))


def choices(parameter: Any, roles: set[str]) -> list[str]:
    """Likeliest first."""
    name = parameter.name.lower()
    if "descriptor" in roles:
        return ["tensordesc<fp16[32,32]>", "tensordesc<fp16[1,32,32]>"]
    if not parameter.is_constexpr:
        if "pointer" in roles or name.endswith("ptr"):
            if "holds pointer" in roles:
                return ["*i64", "*i32"]
            return ["*i32", "*fp32", "*i1"] if "holds index" in roles else ["*fp32", "*i32", "*i1", "*u8", "*fp16"]
        real = re.search("eps|scale|alpha|beta|^p$|cap$|lr", name) and "index" not in roles
        return ["fp32", "i32", "*fp32"] if real else ["i32", "*fp32", "fp32"]
    strings = sorted(role for role in roles if role.startswith("'"))
    if strings:
        return strings
    if "dtype" in roles or name.endswith("dtype"):
        return ["tl.float32", "tl.float16", "tl.int32"]
    if parameter.has_default and isinstance(parameter.default, int | float | str):
        return [repr(parameter.default), "32", "True"]
    if re.search("eps|scale$", name) and not roles & {"index", "size", "test"}:
        return ["0.5", "32"]
    if re.match("(is|has|use)_", name) or (roles & {"test"} and not roles & {"index", "size"}):
        return ["True", "False", "2"]
    return ["2", "1"] if re.search("stages|warps|split|topk|top_k", name) else ["32", "64", "16", "128", "1", "2", "4"]


def specialised(function: Any, arguments: Arguments) -> ASTSource:
    constants = {p.name: eval(arguments[p.name], {"tl": tl}) for p in function.params if p.is_constexpr}
    signature = {name: "constexpr" if name in constants else value for name, value in arguments.items()}
    return ASTSource(function, signature, constants)


def triton_ir(function: Any, arguments: Arguments) -> Any:
    """Runs Triton's front end, as far as verified Triton IR."""
    context = ir.context()
    ir.load_dialects(context)
    BACKEND.load_dialects(context)
    builtins = BACKEND.get_codegen_implementation(OPTIONS), BACKEND.get_module_map()
    return specialised(function, arguments).make_ir(TARGET, OPTIONS, *builtins, context)


def failure(function: Any, arguments: Arguments) -> Exception | None:
    try:
        triton_ir(function, arguments)
    except Exception as error:
        return error
    return None


def position(error: Exception | None) -> tuple[int, int]:
    node = getattr(error, "node", None)
    return (getattr(node, "lineno", 0), getattr(node, "col_offset", 0)) if error else (10**9, 0)


def changes(usage: Usage, options: dict[str, list[str]], arguments: Arguments, error: Exception) -> Iterator[Arguments]:
    node = getattr(error, "node", None) or usage.tree
    around = [
        n.test
        for n in ast.walk(usage.tree)
        if isinstance(n, ast.If) and n.lineno <= position(error)[0] <= (n.end_lineno or 0)
    ]
    names = [n for part in (node, *around) for n in usage.feeding(part) if n in options]
    pointers_first = sorted(dict.fromkeys(names), key=lambda n: not re.match(r"\*|True", arguments[n]))
    names = (
        list(dict.fromkeys(names))
        if re.search("assert|power of 2|shape|dimension", str(error)[-300:])
        else pointers_first
    )
    for rank in range(1, 7):
        for name in names:
            if rank < len(options[name]) and options[name][rank] != arguments[name]:
                yield arguments | {name: options[name][rank]}


def find_arguments(function: Any) -> Arguments | None:
    usage = Usage(function)
    options = {p.name: choices(p, usage.roles.get(p.name, set())) for p in function.params}
    arguments = {name: values[0] for name, values in options.items()}
    error = failure(function, arguments)
    if error and re.search("NameError|AttributeError.*module|MagicMock", str(error)[-300:]):
        return None
    attempts = 0
    while error:
        for changed in changes(usage, options, arguments, error):
            attempts += 1
            if attempts > MOST_ATTEMPTS:
                return None
            outcome = failure(function, changed)
            if position(outcome) > position(error):
                arguments, error = changed, outcome
                break
        else:
            return None
    return arguments

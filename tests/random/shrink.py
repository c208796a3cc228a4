"""Makes a failing program small. Edits are blind: the model turns down those that leave no meaning."""

import ast
import copy
import re
import time
import warnings
from dataclasses import replace

from program import alias_of


def symptom(fault):
    """What stays the same of a fault while its program shrinks."""
    if fault.startswith("wrong result"):
        return "wrong result"
    return re.sub(r"\w*\d+", "N", fault.splitlines()[0].split("error: ")[-1])[:60]


def smaller_nodes(node):
    """What may stand in for a node: a list of statements, or an expression."""
    if isinstance(node, ast.stmt):
        if not isinstance(node, ast.Pass):
            yield []
        if isinstance(node, ast.If):
            yield from (node.body, node.orelse)
        if isinstance(node, ast.For):
            yield [ast.parse(f"{node.target.id} = 0").body[0], *node.body]
    elif isinstance(node, ast.keyword):
        yield []
    elif isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "to":
            yield node.func.value
        elif node.func.attr not in ("load", "store", "arange", "range", "zeros"):
            yield from node.args[:3]


def nodes(tree, kinds):
    """Of the kernel, the last first, so that a use goes before its definition."""
    found = [node for statement in tree.body[-1].body for node in ast.walk(statement) if isinstance(node, kinds)]
    return sorted(found, key=lambda node: (-node.lineno, node.col_offset))


def tidied(program, tree):
    """Without the assignments, helpers and parameters that nothing reads."""

    class Tidy(ast.NodeTransformer):
        def visit_Assign(self, node):
            return node if node.targets[0].id in read else None

        def generic_visit(self, node):
            node = super().generic_visit(node)
            if getattr(node, "body", None) == []:
                node.body = [ast.Pass()]
            return node

    read = None
    while read != (now := {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}):
        read = now
        tree = Tidy().visit(tree)
    read |= {alias_of(name, value)[0] for name, value in program.arguments.items() if name in read}
    tree.body = [function for function in tree.body if function.name in read | {"kernel"}]
    tree.body[-1].args.args = [parameter for parameter in tree.body[-1].args.args if parameter.arg in read]
    arguments = {name: value for name, value in program.arguments.items() if name in read}
    return replace(program, source=ast.unparse(ast.fix_missing_locations(tree)) + "\n", arguments=arguments)


def source_edits(kinds):
    def edits(program):
        tree = ast.parse(program.source)

        def edit(old, new):
            class Swap(ast.NodeTransformer):
                def visit(self, node):
                    return copy.deepcopy(new) if node is twins[id(old)] else self.generic_visit(node)

            twins = {}
            return tidied(program, Swap().visit(copy.deepcopy(tree, twins)))

        return [lambda old=old, new=new: edit(old, new) for old in nodes(tree, kinds) for new in smaller_nodes(old)]

    return edits


def launch_edits(program):
    changes = [{"options": [o for o in program.options if o != option]} for option in program.options]
    changes += [{"grid": [*program.grid[:i], 1, *program.grid[i + 1 :]]} for i, n in enumerate(program.grid) if n > 1]
    for name, value in program.arguments.items():
        if isinstance(value, int) and value > 1:
            changes.append({"arguments": program.arguments | {name: value // 2}})
    return [lambda change=change: replace(program, **change) for change in changes]


def shrink(program, find_fault, seconds):
    """`find_fault(program, arrays)` gives a text or None. Returns the smallest program found with the same symptom."""
    wanted, deadline, tried = symptom(find_fault(program, program.meaning())), time.monotonic() + seconds, set()

    def fails(candidate):
        if str(candidate) in tried or time.monotonic() > deadline:
            return False
        tried.add(str(candidate))
        try:
            with warnings.catch_warnings(action="error"):
                arrays = candidate.meaning()
        except Exception:  # a blind edit can break a kernel in any way
            return False
        fault = find_fault(candidate, arrays)
        return fault is not None and symptom(fault) == wanted

    before = None
    while before != program:
        before = program
        for list_edits in (source_edits(ast.stmt), source_edits((ast.expr, ast.keyword)), launch_edits):
            edits, at = list_edits(program), 0
            while at < len(edits) and time.monotonic() < deadline:
                candidate = edits[at]()
                if fails(candidate):
                    program, edits = candidate, list_edits(candidate)
                else:
                    at += 1
    return program

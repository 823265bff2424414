"""The mutants of a source file, as mutmut makes them, and how one is put into a running process."""

import ast
import gc
import hashlib
import importlib
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType

ROOT = Path(__file__).resolve().parents[2]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Mutant:
    path: str
    function: str  # with its class, if it has one
    first_line: int  # of the function, or of its first decorator
    lines: range  # of the statement that is changed
    source: str  # of the whole function, changed
    change: str

    @property
    def key(self):
        """The same until its function is edited."""
        return (
            f"{self.path}:{self.function}:{hashlib.sha256(self.source.encode()).hexdigest()[:12]}"
        )


def functions_in(tree):
    for node in tree.body:
        if isinstance(node, FUNCTIONS):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            methods = (each for each in node.body if isinstance(each, FUNCTIONS))
            yield from ((f"{node.name}.{each.name}", each) for each in methods)


def without_decorators(source):
    """mutmut passes over decorated functions, which every gate and property is."""
    lines = source.splitlines(keepends=True)
    for node in (each for _, each in functions_in(ast.parse(source)) if each.decorator_list):
        for number in range(node.decorator_list[0].lineno, node.lineno):
            lines[number - 1] = "\n"
    return "".join(lines)


def statement_at(function, line):
    """The lines of the innermost statement there. A change to a `def` bears on its whole body."""
    holding = (
        each
        for each in ast.walk(function)
        if isinstance(each, ast.stmt) and each.lineno <= line <= each.end_lineno
    )
    statement = max(holding, key=lambda each: each.lineno)
    return range(statement.lineno, statement.end_lineno + 1)


def mutants_of(path):
    from mutmut.mutation.file_mutation import create_mutations

    source = (ROOT / path).read_text()
    functions = list(functions_in(ast.parse(source)))
    module, mutations, *_ = create_mutations(path, without_decorators(source))
    found = {}
    for mutation in mutations:
        line = mutation.source_span.start_line
        name, node = next(
            (each for each in functions if each[1].lineno <= line <= each[1].end_lineno), ("", None)
        )
        if node is None:
            continue
        before, after = mutation.original_node, mutation.mutated_node
        function = mutation.contained_by_top_level_function.deep_replace(before, after)
        changed = ast.unparse(ast.parse(module.code_for_node(function)))
        old, new = (" ".join(module.code_for_node(each).split()) for each in (before, after))
        first_line = min(each.lineno for each in (node, *node.decorator_list))
        change = f"{path}:{line} {name}\n- {old}\n+ {new}"
        mutant = Mutant(path, name, first_line, statement_at(node, line), changed, change)
        found[mutant.key] = mutant
    return list(found.values())


def module_of(path):
    return importlib.import_module(path.removesuffix(".py").replace("/", "."))


def loaded_functions(paths):
    """The functions of these files, whatever decorators hold them, by file and first line."""
    files = {module_of(path).__file__: path for path in paths}
    return {
        (files[code.co_filename], code.co_firstlineno): each
        for each in gc.get_objects()
        if type(each) is FunctionType and (code := each.__code__).co_filename in files
        if "<" not in code.co_qualname
    }


def apply(mutant, function):
    """Give the loaded function the mutant's code, so that every reference to it is mutated."""
    owner, _, name = mutant.function.rpartition(".")
    # A method is compiled in a class, for `super()`.
    source = f"class {owner}:\n{textwrap.indent(mutant.source, ' ')}" if owner else mutant.source
    made = {}
    exec(f"from __future__ import annotations\n{source}", function.__globals__, made)
    mutated = vars(made[owner])[name] if owner else made[name]
    function.__code__ = mutated.__code__
    function.__defaults__, function.__kwdefaults__ = mutated.__defaults__, mutated.__kwdefaults__


def clear_caches(paths):
    """A result from before the mutation would hide it."""
    for path in paths:
        for each in vars(module_of(path)).values():
            if getattr(each, "__module__", None) == module_of(path).__name__:
                getattr(each, "cache_clear", lambda: None)()

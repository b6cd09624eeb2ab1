"""The user's code that a harness loads, parsed and never run."""

import ast
import contextlib
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from plurai_observability.reports.text import argument

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Module:
    def __init__(self, path: Path) -> None:
        self.path = path
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(path.read_bytes())
        self.nodes = list(ast.walk(self.tree))
        self.functions = [node for node in self.nodes if isinstance(node, Function)]
        self._imported: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                self._imported |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self._imported[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def full_name(self, node: ast.expr) -> str:
        """`aio.run` is `asyncio.run` after `import asyncio as aio`. What is no name is `?`."""
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(node.value)}.{node.attr}"
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    def last_name(self, node: ast.expr) -> str:
        return self.full_name(node).rpartition(".")[2]

    def place(self, node: ast.expr) -> str:
        return f"{argument(self.path)}, line {node.lineno}"


class Source:
    def __init__(self, harness: Path, files: Iterable[str]) -> None:
        self.modules: list[Module] = []
        for path in dict.fromkeys(map(Path.resolve, [harness, *map(Path, files)])):
            # A compiled extension, or a module inside an archive, has no text to read.
            with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):
                self.modules.append(Module(path))
        self.words = {word for m in self.modules for node in m.nodes if (word := word_of(node))}
        """Every name, attribute, keyword and string."""
        self._by_name: dict[str, tuple[Module, Function]] = {
            node.name: (module, node)
            for module in reversed(self.modules)
            for node in module.tree.body
            if isinstance(node, Function)
        }

    def function(self, name: str) -> Function | None:
        """A top-level function; the harness's own comes first."""
        return self._by_name[name][1] if name in self._by_name else None

    def calls_from(self, name: str) -> Iterator[tuple[Module, ast.Call]]:
        """The calls that this function makes itself, or through top-level functions."""
        pending, seen = [name], set()
        while pending:
            if (name := pending.pop()) in seen or name not in self._by_name:
                continue
            seen.add(name)
            module, function = self._by_name[name]
            for node in own_nodes(function):
                if isinstance(node, ast.Call):
                    yield module, node
                    *owners, called = module.full_name(node.func).split(".")
                    if not owners or owners[-1] in self._module_names():
                        pending.append(called)

    def _module_names(self) -> set[str]:
        paths = (module.path for module in self.modules)
        return {name for path in paths for name in (path.stem, path.parent.name)}


def own_nodes(function: Function) -> Iterator[ast.AST]:
    """Without the bodies of inner functions, which may run elsewhere or never."""
    pending: list[ast.AST] = list(reversed(function.body))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Function | ast.Lambda):
            pending += reversed(list(ast.iter_child_nodes(node)))


def word_of(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word):
            return word
        case ast.keyword(arg=str(word)) | ast.Constant(value=str(word)):
            return word
    return None

"""Guesses from its code whether a harness remembers earlier turns.

No run can show it: a reply that ignores the past looks like any other. Every doubt goes to the
harness, so that the warning is worth reading.
"""

import ast
from collections.abc import Iterator

from plurai_observability.authoring.checking.source import (
    Function,
    Module,
    Source,
    own_nodes,
    word_of,
)

_GRAPH_BUILDERS = {"StateGraph", "MessageGraph", "create_react_agent", "create_agent"}
_GRAPH_CALLS = ("invoke", "ainvoke", "stream", "astream")
_MEMORY_SAVERS = ("MemorySaver", "InMemorySaver")
_THREAD_KEYS = {"thread_id", "active_session_id"}
_MUTATORS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"}
_OUTSIDE_STORES = {"execute", "write_text", "dump", "previous_response_id", "send_message"}
_NOT_TURNS = ("__init__", "__post_init__", "seed_state", "reset", "world_snapshot")
_CACHES = ("cache", "lru_cache")


def why_forgetful(source: Source) -> str | None:
    """The cause and the remedy, or None if the harness may well keep its history."""
    hook = source.function("invoke_agent")
    if hook is None:
        return None
    builds_graph = bool(source.words & _GRAPH_BUILDERS)
    # When the hook calls the graph itself, no other module stands between them to keep a history.
    is_direct = builds_graph and any(word_of(node) in _GRAPH_CALLS for node in own_nodes(hook))
    if _keeps_state(source, source.modules[:1] if is_direct else source.modules):
        return None
    if made := _saver_made_each_turn(source):
        return f"a new checkpointer is made on every turn ({made}). Make it once, on import."
    has_thread = bool(source.words & _THREAD_KEYS)
    if _has_checkpointer(source) or (has_thread and source.words & _OUTSIDE_STORES):
        return None
    if builds_graph:
        return (
            "the graph has no checkpointer. Compile it with checkpointer=InMemorySaver(), and "
            "pass config on to it."
        )
    if has_thread or _hands_config_on(hook) or source.words & _OUTSIDE_STORES:
        return None
    return (
        "invoke_agent stores nothing and never reads the thread_id. Keep each conversation's "
        'messages under config["configurable"]["thread_id"].'
    )


def _saver_made_each_turn(source: Source) -> str | None:
    for module, call in source.calls_from("invoke_agent"):
        if module.last_name(call.func) in _MEMORY_SAVERS and not _is_fallback(module, call):
            return module.place(call)
    return None


def _is_fallback(module: Module, call: ast.Call) -> bool:
    """As in `checkpointer or InMemorySaver()`."""
    choices = (node for node in module.nodes if isinstance(node, ast.BoolOp | ast.IfExp | ast.If))
    return any(call in ast.walk(choice) for choice in choices)


def _has_checkpointer(source: Source) -> bool:
    for module in source.modules:
        for node in module.nodes:
            match node:
                case ast.keyword(arg="checkpointer", value=ast.Constant(value=None | False)):
                    continue
                case ast.keyword(arg="checkpointer") | ast.Constant(value="checkpointer"):
                    return True
                case ast.Attribute(attr="checkpointer", ctx=ast.Store()):
                    return True
                case ast.Call(func=function) if module.last_name(function).endswith("Saver"):
                    return True
    return False


def _hands_config_on(hook: Function) -> bool:
    """Code that cannot be read from here may then find the thread in it."""
    names = {parameter.arg for parameter in [*hook.args.args[1:], *hook.args.kwonlyargs]}
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(hook))


def _keeps_state(source: Source, modules: list[Module]) -> bool:
    for module, call in source.calls_from("invoke_agent"):
        called = source.function(module.last_name(call.func))
        if called and _decorators(called) & set(_CACHES):
            return True
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if _empty_lists(module).intersection(map(_root, given)):
            return True
    return any(
        _writes_outside(function, variables)
        for module in modules
        for variables in [_variables(module)]
        for function in module.functions
        if function.name not in _NOT_TURNS and not _decorators(function) & {"mock", "observe"}
    )


def _empty_lists(module: Module) -> set[str | None]:
    """A top-level one that is handed to a function is there to be filled."""
    return {
        _root(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        for node in module.tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        and isinstance(node.value, ast.List)
        and not node.value.elts
    }


def _decorators(function: Function) -> set[str | None]:
    marks = function.decorator_list
    return {word_of(mark.func if isinstance(mark, ast.Call) else mark) for mark in marks}


def _variables(module: Module) -> set[str]:
    """Its own top-level names, and those that it imports from another module."""
    statements = (node for node in module.tree.body if not isinstance(node, Function))
    nodes = [node for statement in statements for node in ast.walk(statement)]
    imported = (node.names for node in nodes if isinstance(node, ast.ImportFrom))
    return {alias.asname or alias.name for names in imported for alias in names} | {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }


def _writes_outside(function: Function, variables: set[str]) -> bool:
    """Whether it changes something that outlives the call."""
    lasting = variables | {"self"}
    for node in own_nodes(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            return True
        if any(_root(target) in lasting for target in _changed_by(node)):
            return True
        if isinstance(node, ast.Assign):
            names = {target.id for target in node.targets if isinstance(target, ast.Name)}
            lasting = lasting | names if _root(node.value) in lasting else lasting - names
    return False


def _changed_by(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            yield node
        case ast.AugAssign(target=target):
            yield target
        case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
            yield target


def _root(node: ast.expr) -> str | None:
    """The variable that an expression is a part of."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=whole) | ast.Attribute(value=whole):
            return _root(whole)
        case ast.Call(func=ast.Attribute(value=whole, attr="get")):
            return _root(whole)
    return None

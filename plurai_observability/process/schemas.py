"""Builds a library's Pydantic models once, in the fork server, where it has put that off.

The `openai` package builds each model when it is first used, which every child would then repeat.
"""

import contextlib
import sys
from collections.abc import Collection, Sequence


def built_late(modules: Collection[str]) -> list[str]:
    """The models of these modules that were put off and have since been built, as `module:name`."""
    if (main := sys.modules.get("pydantic.main")) is None:
        return []
    found, seen, kinds = [], set(), [main.BaseModel]
    while kinds:
        if (kind := kinds.pop()) in seen:
            continue
        seen.add(kind)
        kinds += kind.__subclasses__()
        is_built = vars(kind).get("__pydantic_complete__")
        if is_built and kind.__module__ in modules and kind.model_config.get("defer_build"):
            found.append(f"{kind.__module__}:{kind.__name__}")
    return sorted(found)


def build(models: Sequence[str]) -> None:
    for model in models:
        module, _, name = model.partition(":")
        # One that has no plain name, or needs something of the harness's, is left to each child.
        with contextlib.suppress(Exception):
            getattr(sys.modules[module], name).model_rebuild(raise_errors=False)

"""Writes data as YAML that a bench reads back as the same data."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import RoundTripRepresenter

# Text that no version of YAML reads as anything else.
_PLAIN = re.compile(
    r"(?!(null|true|false|yes|no|on|off|y|n)\Z)[a-z_]([\w ,.?!'/()-]*[\w.?!)])?", re.I
)
_NEVER_FOLDED = 1 << 30


class _Representer(RoundTripRepresenter):
    def represent_text(self, text: str) -> Any:
        style: str | None = '"'
        if _PLAIN.fullmatch(text):
            style = None
        elif "\n" in text.rstrip() and text.replace("\n", "").isprintable():
            style = "|" if text.strip() == text.removesuffix("\n") else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)

    def represent_null(self, _: None) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:null", "null")


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(type(None), _Representer.represent_null)


def yaml_text(content: dict[str, Any]) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.Representer = _Representer
    yaml.width = _NEVER_FOLDED
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(content, stream)
    return stream.getvalue()

"""A griffe extension: our docstrings' `name: text` lines become a Markdown list."""

import re
from typing import Any

import griffe

_ENTRY = re.compile(r"(?:^|\n+)([a-z_]\w*(?:, \w+)*): ")


class DocstringLists(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        # One such line alone is more likely a sentence that was wrapped before a colon.
        if obj.docstring and len(_ENTRY.findall(obj.docstring.value)) > 1:
            obj.docstring.value = _ENTRY.sub(r"\n\n- **\1**: ", obj.docstring.value)

"""Parsing the project's Markdown pages."""

import re
from typing import NamedTuple

_CODE_BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class CodeBlock(NamedTuple):
    language: str
    file_name: str  # From `title="…"` in the info string. Empty if the block is not saved as a file.
    text: str


def parse_code_blocks(markdown):
    return [CodeBlock(*groups) for groups in _CODE_BLOCK.findall(markdown)]


def remove_code_blocks(markdown):
    return _CODE_BLOCK.sub("", markdown)

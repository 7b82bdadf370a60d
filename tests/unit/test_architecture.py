"""Rules about the source that import-linter cannot express."""

import ast
import subprocess
import sys

from ppdm_net.files import PACKAGE_DIRECTORY
from ppdm_net.protocols.registry import PROTOCOL_TYPES
from ppdm_net.tasks.registry import get_task_types
from tests.support.environment import PAPER_1_SESSION

REGISTERED_NAMES = {*get_task_types(), *(protocol_type.name for protocol_type in PROTOCOL_TYPES)}


def find_name_comparisons(source):
    """Return the lines on which a comparison or a `case` contains the name of a task or a protocol."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(child, ast.Constant) and child.value in REGISTERED_NAMES for child in ast.walk(node))
    ]


def test_comparisons_with_names_are_detected():
    source = 'task == "c45"\nprotocol in ("published",)\nmatch task:\n    case "apriori": pass\ntask == "other"'
    assert find_name_comparisons(source) == [1, 2, 4]


def test_no_module_compares_a_task_or_protocol_name():
    assert [path for path in PACKAGE_DIRECTORY.rglob("*.py") if find_name_comparisons(path.read_text())] == []


def list_imported_libraries(code):
    code += "; import sys; print(*{'numpy', 'polars', 'aiomqtt', 'rich', 'msgspec'} & set(sys.modules))"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_the_command_line_imports_no_heavy_library():
    assert list_imported_libraries("import ppdm_net.cli") == []


def test_the_launcher_imports_neither_numpy_nor_polars():
    assert list_imported_libraries(f"import ppdm_net; ppdm_net.run({str(PAPER_1_SESSION)!r})") == ["msgspec"]

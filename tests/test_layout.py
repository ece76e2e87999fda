"""Imports point one way, and what ships to nodes needs only Python 3.9."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from io import BytesIO
from zipfile import ZipFile

import pytest

from runbus.transport.ssh.bundle import bundle
from support.programs import ROOT, need

SHIPPED = ("rules", "node", "client", "cli/agent")
# These run only where runbus is installed.
OPERATORS_ONLY = {"client/terminal.py"}
SERVER = ("store", "actors", "transport")

MAY_IMPORT = {
    "rules": (),
    "node": ("rules",),
    "client": ("rules",),
    "cli/agent": ("rules", "node", "client"),
    "store": ("rules",),
    "actors": ("rules", "store"),
    "transport/ssh": ("rules", "actors.link"),
    "transport/http": ("rules", "store", "actors", "client", "cli.agent", "transport"),
    "transport/federation": ("rules", "store", "actors"),
}


def sources(folder):
    found = [path.relative_to(ROOT) for path in sorted((ROOT / folder).rglob("*.py"))]
    assert found
    return found


def module(path):
    return ".".join(["runbus", *path.with_suffix("").parts]).removesuffix(".__init__")


def imports(path):
    """Every name that a file imports, even inside a function."""
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name(
                "." * node.level + (node.module or ""), ".".join(["runbus", *path.parent.parts])
            )
            yield from (f"{base}.{each.name}" for each in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    allowed = tuple(f"runbus.{each}." for each in (folder.replace("/", "."), *MAY_IMPORT[folder]))
    ours = [(path, name) for path in sources(folder) for name in imports(path) if name.startswith("runbus.")]
    assert ours and [(path, name) for path, name in ours if not name.startswith(allowed)] == []


def test_the_shipped_folders_import_under_python_39_with_nothing_installed(tmp_path):
    ZipFile(BytesIO(bundle().data)).extractall(tmp_path)
    paths = [path for folder in SHIPPED for path in sources(folder) if str(path) not in OPERATORS_ONLY]
    code = f"""
import importlib, sys, types
sys.modules["runbus"] = package = types.ModuleType("runbus")
package.__path__ = [{str(ROOT)!r}]
sys.path.append({str(tmp_path / "runbus/libraries")!r})
for name in {[module(path) for path in paths]}:
    importlib.import_module(name)
"""
    subprocess.run([need("python3.9"), "-I", "-S", "-B", "-c", code], check=True)


def test_client_commands_load_no_server_code():
    names = [module(path) for path in sources("cli") if not path.name.startswith("__main__")]
    code = f"import importlib, sys; [importlib.import_module(name) for name in {names}]; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert "runbus.cli.service" in loaded
    assert [name for name in loaded if name.startswith(tuple(f"runbus.{each}" for each in SERVER))] == []

"""What the import contracts in pyproject.toml cannot hold: folder sizes, and what loads where."""

import subprocess
import sys
import tomllib
from collections import Counter
from io import BytesIO
from zipfile import ZipFile

from runbus.transport.ssh.bundle import bundle
from support.programs import PACKAGES, ROOT, need

SHIPPED = ("rules", "node", "client", "agent", "cli/agent")
# These run only where runbus is installed.
OPERATORS_ONLY = {
    "client/terminal.py",
    *(f"rules/formatted/{name}.py" for name in ("highlight", "markdown", "trees")),
}
SERVER = ("store", "actors", "services", "transport", "server")


def sources(folder):
    found = [path.relative_to(ROOT) for path in sorted((ROOT / folder).rglob("*.py"))]
    assert found
    return found


def module(path):
    return ".".join(["runbus", *path.with_suffix("").parts]).removesuffix(".__init__")


def test_no_folder_is_crowded():
    folders = Counter(path.parent for package in PACKAGES for path in sources(package))
    assert [folder for folder, files in folders.items() if files > 26] == []


def test_every_folder_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {module(path.parent) for package in PACKAGES for path in sources(package)} <= set(listed)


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
    assert "runbus.cli.local.service" in loaded
    assert [name for name in loaded if name.startswith(tuple(f"runbus.{each}" for each in SERVER))] == []

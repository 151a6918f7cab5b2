"""The package's layers, as docs/architecture.md states them."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name

from support.server import ROOT

PACKAGE = ROOT / "fibo_model"
# A package may import only those that come after it.
LAYERS = [
    "cli",
    "demo",
    "batch",
    "evaluate",
    "training",
    "expand",
    "regions",
    "data",
    "sampling",
    "checkpoint",
    "networks",
    "caption",
]
LAYERS += ["files", "errors"]
ENTRY_POINTS = {"__init__.py", "__main__.py", "demo/reproduce.py"}


def imports_of(file):
    """Pairs of a full name and whether it was imported by a relative one."""
    package = ".".join(file.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)


def test_imports_run_one_way():
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE)
        for name, is_relative in imports_of(file):
            top, *inner = name.split(".")
            if not is_relative:
                assert top not in ("comfy", "comfy_api", "folder_paths", "nodes", "diffusers", "fibo_model"), path
            elif path.as_posix() not in ENTRY_POINTS:
                assert LAYERS.index(inner[0]) >= LAYERS.index(path.with_suffix("").parts[0]), f"{path} imports {name}"


def test_no_module_lies_loose():
    assert {file.name for file in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py", "errors.py"}


def test_the_architecture_page_maps_every_folder():
    listed = set(re.findall(r"^\| `(\S+)/` \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE))
    sources = [file for top in ("fibo_model", "nodes", "web") for file in (ROOT / top).rglob("*")]
    folders = {file.parent.relative_to(ROOT).as_posix() for file in sources if file.suffix in (".py", ".js", ".mjs")}
    assert folders <= listed
    assert all((ROOT / folder).is_dir() for folder in listed)


IMPORT_ALL = """
import importlib, pkgutil, torch, fibo_model
class Missing:
    def __getattr__(self, name):
        raise SystemExit(f"mkldnn.{name} was used at import")
import transformers.models.smollm3.modeling_smollm3, torch._dynamo
torch.ops.mkldnn = Missing()
for module in pkgutil.walk_packages(fibo_model.__path__, "fibo_model."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def test_no_private_kernel_is_touched_at_import(tmp_path):
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr

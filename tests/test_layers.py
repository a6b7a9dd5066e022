"""Imports point one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import pytest

import streamcov

ROOT = Path(streamcov.__file__).parent
LAYERS = [
    {"__main__"},
    {"cli", "accessor", "sklearn", "__init__"},
    {"api", "simulation"},
    {"pipeline"},
    {"estimators"},
    {"results"},
    {"backends"},
    {"prepared"},
    {"pairs"},
    {"runtime"},
    {"sources"},
    {"kernels"},
    {"options", "models", "summary"},
    {"storage"},
    {"errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_point_down(path):
    own = path.relative_to(ROOT).parts[0].removesuffix(".py")
    for package, *rest in (name.split(".") for name in imports(path)):
        if package == "streamcov" and rest:
            assert rest[0] == own or DEPTH[rest[0]] > DEPTH[own]
        assert package not in ("dask", "distributed") or own in ("runtime", "options")
        assert own != "kernels" or package not in ("xarray", "zarr", "pandas", "pyarrow", "pathlib")

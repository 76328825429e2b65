"""Public names, found in the modules that list them."""

import importlib
import re
from pathlib import Path
from typing import Any


def __getattr__(name: str) -> Any:
    here = Path(__file__).parent
    if (here / name / "__init__.py").exists() or (here / f"{name}.py").exists():
        return importlib.import_module(f"{__name__}.{name}")
    for path in sorted(here.rglob("*.py")):
        listed = re.search(r"^__all__ = \[(.*?)\]", path.read_text(), re.M | re.S)
        if listed and f'"{name}"' in listed[1] and path.name != "__init__.py":
            module = ".".join(path.relative_to(here).with_suffix("").parts)
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(name)

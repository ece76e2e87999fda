import pkgutil
from importlib import import_module

from runbus.rules import operations
from runbus.rules.operations.declaration import Operation


def test_every_declared_operation_is_listed():
    modules = pkgutil.iter_modules(operations.__path__, f"{operations.__name__}.")
    values = [value for module in modules for value in vars(import_module(module.name)).values()]
    declared = {value.name for value in values if isinstance(value, Operation)}
    assert declared == set(operations.NAMES), "List each one in _MODULES, in rules/operations/__init__.py."

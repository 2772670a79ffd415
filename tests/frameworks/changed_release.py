"""Makes PyTorch look like another release: `MODULE STATEMENT` runs the statement once that module has loaded."""

import importlib.machinery
import sys

name, statement = sys.argv[1:]
execute = importlib.machinery.SourceFileLoader.exec_module


def execute_and_change(loader, module):
    execute(loader, module)
    if module.__name__ == name:
        exec(statement, {"module": module})  # noqa: S102 - The suite gives the statement.


importlib.machinery.SourceFileLoader.exec_module = execute_and_change
torch = importlib.import_module("torch")
try:
    print(torch.ones(2, device="cuda"))
except RuntimeError:
    print("the operator has failed")

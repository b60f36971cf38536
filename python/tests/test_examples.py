import subprocess
import sys

import nbformat
from nbclient import NotebookClient


def test_notebook_shows_a_winner_a_table_and_a_plot() -> None:
    notebook = nbformat.read("examples/python/tour.ipynb", 4)
    NotebookClient(notebook, timeout=100).execute()
    shown = [it.get("data", {}) for cell in notebook.cells for it in cell.get("outputs", [])]
    assert any("verified=True" in it.get("text/plain", "") for it in shown)
    assert {"text/html", "image/png"} <= {kind for it in shown for kind in it}


def test_optuna_finds_a_best() -> None:
    printed = subprocess.check_output(
        [sys.executable, "examples/python/tune_with_optuna.py", "1"], text=True
    )
    assert printed.startswith("best: ") and "GROUP" in printed

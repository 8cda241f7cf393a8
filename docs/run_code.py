"""Run the Python blocks of the README and of each page, the quickstart, and the notebooks.

With --save, the notebooks keep their new outputs. Names of files select only those.
"""

import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[1]


def run(path):
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix == ".ipynb":
            notebook = nbformat.read(path, 4)
            NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=folder)
            if "--save" in sys.argv:
                for cell in notebook.cells:
                    # Progress bars leave blank lines behind.
                    if "outputs" in cell:
                        cell.outputs = [x for x in cell.outputs if x.get("text", "kept").strip()]
                nbformat.write(notebook, path)
        else:
            text = path.read_text()
            blocks = re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)
            code = text if path.suffix == ".py" else "\n".join(blocks)
            subprocess.run(
                [sys.executable, "-c", code], cwd=folder, check=True, stdout=subprocess.DEVNULL
            )
    print("ran", path.name, flush=True)


if __name__ == "__main__":
    chosen = [Path(name) for name in sys.argv[1:] if name != "--save"]
    patterns = ["examples/*.ipynb", "examples/*.py", "README.md", "docs/*.md"]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(run, chosen or [path for each in patterns for path in sorted(ROOT.glob(each))])
        )

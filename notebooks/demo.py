"""`make demo`: runs the quick start in a real kernel, prints its profiles and writes the last as HTML."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

if __name__ == "__main__":
    report = Path(sys.argv[1]).resolve()
    report.parent.mkdir(parents=True, exist_ok=True)
    notebook = nbformat.read(Path(__file__).with_name("quick_start.ipynb"), as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(f"import gpuprof_nb\ngpuprof_nb.last().export({str(report)!r})"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": report.parent}}).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.output_type == "display_data" and cell.source.startswith("%%kprofile"):
                print(output.data["text/plain"], end="\n\n")
    print(f"The report with its charts: {report}")

import pytest

from support import chromium
from support.lab import Lab, lab_server

JUPYTERLABS_OWN = [
    ("reading 'kernel'", "jupyterlab-manager"),  # jupyterlab_widgets 3.0, on opening any notebook with no kernel
    ("Could not restore the debugger state", "Canceled future"),  # when a kernel stops before it answers the debugger
]


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="needs Playwright: pip install --group browser")
    if not chromium.executable():
        pytest.skip("needs chromium on PATH")
    with chromium.chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    """A page that fails its test on any error in its console."""
    context = browser.new_context(viewport={"width": 1200, "height": 1000})
    opened = context.new_page()
    opened.set_default_timeout(60_000)
    opened.errors = []
    opened.on("pageerror", lambda error: opened.errors.append(error.stack or error.message))
    opened.on("console", lambda said: said.type == "error" and opened.errors.append(f"{said.text} {said.location}"))
    yield opened
    errors = [each for each in opened.errors if not any(all(part in each for part in own) for own in JUPYTERLABS_OWN)]
    context.close()
    assert errors == []


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    pytest.importorskip("jupyterlab", reason="needs JupyterLab: pip install --group browser")
    with lab_server(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def lab(server, page, request):
    return Lab(server, page, request.node.name)

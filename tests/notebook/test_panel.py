"""The panel's widgets, driven from Python. tests/browser clicks them."""

import html

import ipywidgets as widgets
import pytest

import gpuprof_nb as kp
from gpuprof_nb.record import registry
from gpuprof_nb.record.components.base import Component
from gpuprof_nb.record.recording import Recording
from gpuprof_nb.record.settings import SETTINGS, Setting


class Controls:
    def __init__(self, root):
        self.root = root

    def all(self, widget=None):
        widget = widget or self.root
        return [widget, *(each for child in getattr(widget, "children", ()) for each in self.all(child))]

    def __getitem__(self, description):
        return next(each for each in self.all() if getattr(each, "description", None) == description)

    @property
    def text(self):
        return " ".join(each.value for each in self.all() if isinstance(each, widgets.HTML))


@pytest.fixture
def panel(notebook):
    notebook.run("%kprofile_panel")
    assert "application/vnd.jupyter.widget-view+json" in notebook.displayed[0]
    return Controls(kp.panel())


def test_each_component_has_a_toggle_its_description_and_its_reason(panel):
    for each in kp.components().itertuples():
        assert panel[each.name].disabled == (not each.available or each.name == "wall_clock")
        assert panel[each.name].value == (each.available and each.name in kp.settings.components)
        assert each.description in html.unescape(panel.text)
        assert each.reason in html.unescape(panel.text)


def test_toggles_and_presets_govern_the_next_cell(panel, notebook):
    panel["lines"].value = False
    assert not notebook.profile("pass")._trace.measured("lines")
    assert "gpu_trace" in kp.settings.components  # even where it is unavailable, and shown as off
    panel["memory"].click()
    assert kp.settings.components == registry.select("memory", ())
    assert panel["lines"].value


def test_it_follows_code_and_writes_nothing_back(panel, notebook, monkeypatch):
    monkeypatch.setenv("KPROFILE_REPORT", "cdn")
    notebook.run("kp.settings.components = 'minimal'; kp.settings.max_memory = '500 MB'")
    assert (panel["lines"].value, panel["max_memory"].value, panel["report"].value) == (False, "500 MB", "cdn")
    monkeypatch.delenv("KPROFILE_REPORT")
    assert kp.settings.report == "full"


def test_a_bad_setting_is_refused_with_its_reason(panel):
    panel["max_memory"].value = "2 GB"
    panel["max_memory"].value = "<b>lots"
    assert (kp.settings.max_memory, panel["max_memory"].value) == (2 * 10**9, "2 GB")
    assert "not &#39;&lt;b&gt;lots&#39;" in panel.text
    panel["max_memory"].value = ""
    assert kp.settings.max_memory == SETTINGS["max_memory"].default


def test_a_bad_variable_is_shown_and_breaks_no_cell(panel, notebook, monkeypatch):
    monkeypatch.setenv("KPROFILE_COMPONENTS", "lnes")
    notebook.run("pass")
    assert notebook.output == ""
    assert "KPROFILE_COMPONENTS" in panel.text
    panel["default"].click()
    notebook.run("pass")
    assert "KPROFILE_COMPONENTS" not in panel.text


def test_later_components_and_settings_appear_by_themselves(panel, notebook, monkeypatch):
    class Later(Component):
        name, description = "later", "Added afterwards."

    monkeypatch.setitem(registry.COMPONENTS, "later", Later)
    monkeypatch.setitem(SETTINGS, "loud", Setting(False, lambda given, _: bool(given), "A switch."))
    notebook.run("pass")
    panel["later"].value = panel["loud"].value = True
    assert notebook.profile("pass")._trace.measured("later")
    assert kp.settings.loud is True
    del kp.settings.loud


def test_a_recording_spans_cells(panel, notebook):
    panel["Start"].click()
    notebook.run("import numpy\nfirst = numpy.empty(1000)")
    assert not notebook.attempt("second = numpy.empty(2000)\n1 / 0").success
    panel["Stop"].click()
    profile = kp.last()
    assert panel["Profile"].value is profile
    sections = profile.tree().set_index("label").alloc_bytes.to_dict()
    assert sections == {"Cell [3]": 8000, "Cell [4]": 16000}
    assert set(sections) <= set(profile.lines().file)
    assert "include those pauses" in profile.warnings[0]
    assert (panel["Start"].disabled, panel["Stop"].disabled) == (False, True)


def test_stopping_before_any_cell_records_nothing(panel, notebook):
    panel["Start"].click()
    panel["Stop"].click()
    notebook.run("pass")
    assert Recording.active is None
    assert "nothing was recorded" in panel.text


def test_unloading_ends_the_recording_and_the_hooks(panel, notebook):
    panel["Start"].click()
    notebook.run("%unload_ext gpuprof_nb")
    assert Recording.active is None
    assert not [each for each in notebook.shell.events.callbacks["post_run_cell"] if "Panel" in repr(each)]
    assert "Traceback" not in notebook.output


def test_the_history_exports_in_the_chosen_format(panel, notebook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook.profile("import gpuprof_nb as kp\nwith kp.region('r'): pass", "-n run")
    for format, name in (("chrome", "run.json"), ("cubex", "run.cubex"), ("timemory", "run")):
        panel["Format"].value = format
        panel["Export"].click()
        assert kp.load(name).tree().label.tolist() == ["r"]


def test_the_history_shows_saves_and_exports(panel, notebook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    older = notebook.profile("pass", "-n ../older")
    newer = notebook.profile("pass", "-n newer")
    assert panel["Profile"].value is newer
    panel["Profile"].value = older
    for name in ("Show", "Save", "Export"):
        panel[name].click()
    (output,) = next(each for each in panel.all() if isinstance(each, widgets.Output)).outputs
    assert "../older" in output["data"]["text/html"]
    assert kp.load("older.kprof").name == "../older"
    assert (tmp_path / "older.html").read_text().startswith("<!DOCTYPE html>")

    panel["Profile"].value, panel["File"].value = newer, "older"
    panel["Save"].click()
    assert kp.load("older.kprof").name == "../older"
    panel["Save"].click()
    assert kp.load("older.kprof").name == "newer"
    panel["File"].value = "missing/folder"
    panel["Save"].click()
    assert "there is no folder" in panel.text


def test_the_history_compares_the_last_two(panel, notebook):
    notebook.profile("pass", "-n older")
    notebook.profile("pass", "-n newer")
    panel["Compare"].click()
    (output,) = next(each for each in panel.all() if isinstance(each, widgets.Output)).outputs
    assert "newer (after) against older (before)" in output["data"]["text/html"]

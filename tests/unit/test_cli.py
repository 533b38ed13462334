import pytest

import gpuprof_nb as kp
from gpuprof_nb.cli import main
from support.recordings import replay


def test_report_and_export(tmp_path, capsys):
    saved = tmp_path / "yax.kprof"
    replay("yax").save(saved)
    for style in ("summary", "timemory"):
        assert main(["report", str(saved), "--style", style]) == 0
        assert capsys.readouterr().out == kp.load(saved).text(style) + "\n"
    assert main(["export", str(saved), str(tmp_path / "out"), "--format", "txt"]) == 0
    assert (tmp_path / "out").read_text(encoding="utf-8") == kp.load(saved).text() + "\n"


@pytest.mark.parametrize(
    "arguments", [["report", "/no/such.kprof"], ["report", __file__], ["export", __file__, "x.html"]]
)
def test_bad_input_is_a_message_and_status_2(arguments, capsys):
    assert main(arguments) == 2
    assert capsys.readouterr().err.startswith("gpuprof-nb: ")


def test_avail_gives_reasons_and_origins(notebook, monkeypatch, capsys):
    monkeypatch.setenv("KPROFILE_LOG", "yes")
    monkeypatch.setattr("gpuprof_nb.record.cuda.driver.gpu_present", lambda: False)
    for flags, expected in (([], "There is no NVIDIA GPU and driver here."), (["-s"], "log = on (KPROFILE_LOG)")):
        assert main(["avail", *flags]) == 0
        printed = capsys.readouterr().out
        assert expected in " ".join(printed.split())
        notebook.run(f"%kprofile_avail {' '.join(flags)}")
        assert notebook.output == printed


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%%kprofile --w", {"%%kprofile --warmup"}),
        ("%%kprofile -q -c gpu_", {"%%kprofile -q -c gpu_trace", "%%kprofile -q -c gpu_power"}),
        ("%kprofile -c=-lines,+pea", {"%kprofile -c=-lines,+peak_rss"}),
        ("%kprofile --components mi", {"%kprofile --components minimal"}),
        ("%kprofile -q zi", {"%kprofile -q zip"}),
    ],
)
def test_tab_completion(notebook, typed, completed):
    from IPython.core.completer import provisionalcompleter

    notebook.shell.Completer.use_jedi = False
    with provisionalcompleter():
        found = notebook.shell.Completer.completions(typed, len(typed))
        assert {typed[: each.start] + each.text for each in found} == completed

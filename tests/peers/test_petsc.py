"""The petsc component against real PETSc, whose own log is the independent count."""

import shutil
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest

import gpuprof_nb as kp
from support import ranks as jobs
from support.tables import only

SOLVE = Path(__file__).parents[1] / "support/petsc_solve.py"
DEBIANS = next(Path("/usr/lib/petscdir").glob("petsc3.1?/*-real/lib/python3/dist-packages"), None)
AMOUNTS = ["count", "flops", "messages", "message_bytes", "reductions"]
pytestmark = jobs.needs("petsc4py", "mpi4py")


def run(folder, code, *options, ranks=1):
    shutil.copy(SOLVE, folder)
    (folder / "script.py").write_text("import gpuprof_nb as kp\n" + textwrap.dedent(code))
    done = jobs.run(jobs.mpiexec(ranks, "script.py", *options), folder)
    assert (done.returncode, done.stderr) == (0, "")


def by_stage(tree):
    """Each event's totals in its stage, wherever it was called from."""
    events = tree[tree.kind == "event"]
    stages = [path[0] if path[0] in ("Assembly", "Linear Solve") else "Main Stage" for path in events.path]
    return events.groupby([pd.Series(stages, events.index), "label"])[AMOUNTS].sum().astype(float)


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_ranks")
    code = """
        from mpi4py import MPI
        from petsc_solve import PETSc, solve

        with kp.profile(comm=MPI.COMM_WORLD) as profile:
            solve()
        for name, form in (("log.txt", "DEFAULT"), ("log.csv", "ASCII_CSV")):
            viewer = PETSc.Viewer().createASCII(name)
            viewer.pushFormat(getattr(PETSc.Viewer.Format, form))
            PETSc.Log.view(viewer)
            viewer.destroy()
        if MPI.COMM_WORLD.rank == 0:
            profile.save("both.kprof")
            alone = kp.profile()
            alone.__enter__()
        solve()
        if MPI.COMM_WORLD.rank == 0:
            alone.__exit__(None, None, None)
            kp.last().save("alone.kprof")
    """
    run(folder, code, "-log_view", "ascii:log.xml:ascii_xml,ascii:/dev/null", ranks=2)
    return lambda name: kp.load(folder / name)


@pytest.mark.parametrize("rank", [0, 1])
def test_each_rank_has_the_counts_of_petscs_own_log(two_ranks, rank):
    ours, theirs = (two_ranks(name).tree(rank=rank) for name in ("both.kprof", "log.csv"))
    assert only(ours, path=("Linear Solve", "KSPSolve", "MatMult")).messages > 50
    pd.testing.assert_frame_equal(by_stage(ours), by_stage(theirs), rtol=1e-5)
    for stage in ("Assembly", "Linear Solve"):
        found, stated = only(ours, path=(stage,), kind="stage", count=1), only(theirs, path=(stage,))
        assert found[AMOUNTS[1:]].tolist() == pytest.approx(stated[AMOUNTS[1:]].tolist(), rel=1e-5)
        assert found.host_s == pytest.approx(stated.host_s, abs=0.05)


def test_the_maxima_are_those_of_the_text_form(two_ranks):
    ours, theirs = two_ranks("both.kprof"), two_ranks("log.txt")
    assert ours.warnings == theirs.warnings == []
    found, stated = by_stage(ours.tree()), by_stage(theirs.tree())
    assert found["count"].to_dict() == stated["count"].to_dict()
    assert found.flops.tolist() == pytest.approx(stated.flops.tolist(), rel=5e-3)


def test_one_rank_can_be_profiled_without_the_other(two_ranks):
    alone, both = (only(two_ranks(name).tree(), label="MatMult")["count"] for name in ("alone.kprof", "both.kprof"))
    assert alone == both


def test_counts_that_an_xml_log_does_not_fix_are_unknown(two_ranks):
    log = two_ranks("log.xml")
    assert log.tree()["count"].isna().all()
    assert log.warnings == ["The counts are unknown, as PETSc's log was viewed before this one was written."]


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_rank")
    code = """
        import sys

        with kp.profile(name="unused"):
            pass
        assert "petsc4py" not in sys.modules
        with kp.profile(name="imported"):
            from petsc_solve import PETSc, solve
            with kp.region("outer"):
                solve()
        assert not PETSc.Log.isActive()
        with kp.profile(name="idle"):
            pass
        kp.settings.filter = "KSP"
        with kp.profile(name="filtered"), kp.region("KSP and more"):
            solve()
        del kp.settings.filter
        PETSc.Log.Stage("Earlier").push()
        with kp.profile(name="mixed"):
            PETSc.Log.begin()
            with PETSc.Log.Event("Mine"), kp.region("inner"):
                PETSc.Log.logFlops(1000)
                PETSc.Vec().createSeq(10).shift(1)
            PETSc.Log.logFlops(5)
        PETSc.Log.Stage("Earlier").pop()
        PETSc.Log.view(PETSc.Viewer().createASCII("mixed.txt"))
        with kp.profile(name="finalised"):
            solve()
            PETSc._finalize()
        with kp.profile(name="afterwards"):
            pass
        for profile in kp.history():
            profile.save(profile.name)
    """
    run(folder, code)
    return lambda name: kp.load(folder / name)


@pytest.mark.parametrize("name", ["unused", "idle", "afterwards"])
def test_an_unused_petsc_adds_nothing(one_rank, name):
    profile = one_rank(name)
    assert (profile.warnings, len(profile.tree()), profile.summary()["counters"]) == ([], 0, {})


def test_events_nest_on_their_calling_line_though_petsc_starts_within_the_profile(one_rank):
    profile = one_rank("imported")
    product = only(profile.tree(), path=("outer", "Linear Solve", "KSPSolve", "MatMult"), kind="event", messages=0)
    assert product.flops == product["count"] * (2 * (3 * 201 - 2) - 201)
    assert 0 < product.host_s < only(profile.tree(), label="KSPSolve").host_s
    lines = profile.events().query("label == 'MatMult'").line.unique()
    assert [SOLVE.read_text().splitlines()[int(each) - 1].strip() for each in lines] == ["solver.solve(load, solution)"]
    assert profile.warnings == []


def test_a_filter_leaves_the_flops_in_the_parent(one_rank):
    tree, whole = one_rank("filtered").tree(), one_rank("imported").tree()
    assert set(tree.label) == {"KSP and more", "KSPSolve", "KSPSetUp"}
    only(tree, label="KSPSolve", flops=only(whole, label="KSPSolve").flops)
    only(tree, label="KSP and more", flops=only(whole, label="outer").flops)


def test_regions_and_events_nest_in_each_other_in_a_stage_pushed_earlier(one_rank):
    tree = one_rank("mixed").tree()
    only(tree, path=("Earlier", "Mine", "inner", "VecShift"), flops=10)
    only(tree, path=("Earlier", "Mine"), flops=1010)
    only(tree, path=("Earlier",), flops=1015)
    only(one_rank("mixed.txt").tree(), path=("Earlier", "Mine"), count=1, flops=1010)


def test_petsc_may_be_finalised_within_the_profile(one_rank):
    assert one_rank("finalised").summary()["flops"] == one_rank("imported").summary()["flops"]
    assert one_rank("finalised").warnings == []


@pytest.mark.parametrize("petsc", ["current", "before 3.20"])
def test_a_program_outside_the_notebook(petsc, tmp_path):
    command = [sys.executable, str(SOLVE), "-log_view", f":{tmp_path}/log.txt"]
    if petsc != "current":
        if not DEBIANS or sys.version_info[:2] != (3, 11):
            pytest.skip("needs Python 3.11, and Debian 12's python3-petsc4py-real")
        alone = "OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self"  # no daemon and no socket
        # Its petsc4py needs NumPy 1, so it cannot share a process with the analysis.
        command = ["sh", "-c", f'{alone} PATH=/usr/bin PYTHONPATH="$PYTHONPATH:{DEBIANS}" exec python3 "$@"', *command]
    profiler = [sys.executable, "-m", "gpuprof_nb", "run", "-o", tmp_path / "run.kprof", "--"]
    assert jobs.run([*profiler, *command], tmp_path).returncode == 0
    ours, theirs = kp.load(tmp_path / "run.kprof"), kp.load(tmp_path / "log.txt")
    pd.testing.assert_frame_equal(by_stage(ours.tree()), by_stage(theirs.tree()), rtol=5e-3)
    assert ["does not announce its stages" in each for each in ours.warnings] == [True] * (petsc != "current")

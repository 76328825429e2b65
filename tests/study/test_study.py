from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from robust_bps_lib.study import Settings, Study, load_study, run_study, running
from robust_bps_lib.study.__main__ import main
from robust_bps_lib.study.protocol import MEASURES, Job, run_job

TINY = Settings(
    models=("G(5,3,3)", "inventory"), targets=2, runs=1, horizon=2, iterations=4, ros_episodes=3
)


@pytest.fixture(scope="module")
def serial():
    return run_study(TINY, progress=False)


def test_two_workers_give_the_same_table(serial):
    pd.testing.assert_frame_equal(run_study(TINY, n_jobs=2, progress=False).table, serial.table)


def test_a_dask_cluster_gives_the_same_table(serial):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        study = run_study(TINY, progress=False)
        assert cluster.scheduler.n_tasks >= len(TINY.jobs())
    pd.testing.assert_frame_equal(study.table, serial.table)


def test_an_interrupted_study_resumes_without_repeating_work(serial, tmp_path, monkeypatch):
    journal, done = tmp_path / "journal", []

    def interrupt_the_sixth(settings, job):
        done.append(job)
        if len(done) == 6:
            raise KeyboardInterrupt
        return run_job(settings, job)

    monkeypatch.setattr(running, "run_job", interrupt_the_sixth)
    with pytest.raises(KeyboardInterrupt):
        run_study(TINY, journal=journal, progress=False)
    with journal.open("a") as file:
        file.write('[["inventory", 1, 1], {"BP')
    for _ in range(2):
        study = run_study(TINY, journal=journal, progress=False)
        pd.testing.assert_frame_equal(study.table, serial.table, check_exact=True)
    assert done[6:] == TINY.jobs()[5:]

    before = journal.read_bytes()
    with pytest.raises(ValueError, match="not written with these settings"):
        run_study(replace(TINY, radius=0.1), journal=journal)
    assert journal.read_bytes() == before


def test_the_command_saves_a_table_with_its_settings(serial, tmp_path, capsys):
    options = "--jobs 1 --targets 2 --runs 1 --horizon 2 --iterations 4 --ros-episodes 3"
    main([str(tmp_path / "out.csv"), *options.split(), "--models", "inventory"])
    saved, printed = load_study(tmp_path / "out.csv"), capsys.readouterr()
    assert saved.settings == replace(TINY, models=["inventory"])
    expected = serial.table.query("model == 'inventory'").reset_index(drop=True)
    pd.testing.assert_frame_equal(saved.table, expected, rtol=1e-4)
    assert "DRVG" in printed.out and "4/4" in printed.err


def test_summary_is_a_ratio_of_means_with_paired_errors(serial):
    table = serial.table.assign(simulator=1.0, own=2.0, shared=2.0)
    table.loc[table["method"] == "DRVG", "own"] = 2.0 * table["target"]
    row = Study(TINY, table).summary().loc["inventory", "DRVG"]
    assert row[["own", "own_se", "increase", "increase_se", "shared_se"]].tolist() == [
        1.5,
        0.5,
        2,
        1,
        0,
    ]


@pytest.mark.parametrize(
    "options", [{"models": ["G(5)"]}, {"models": []}, {"runs": 0}, {"radius": 2}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Settings(**options)


def test_the_full_table_is_complete_and_its_adversaries_are_the_strongest_known():
    study = load_study()
    assert study.settings == Settings()
    assert set(study.table[list(Job._fields)].itertuples(index=False)) == set(Settings().jobs())
    assert np.isfinite(study.table[list(MEASURES)]).all(axis=None)
    assert (study.table["own"] >= 0.99 * study.table["shared"]).all()


@pytest.mark.parametrize(
    "job", [Job("G(10,5,5)", 12, 0), Job("inventory", 30, 7), Job("sparse", 9, 30)]
)
def test_rows_of_the_full_table_recompute(job):
    table = load_study().table.set_index([*Job._fields, "method"]).sort_index()
    for method, measures in run_job(Settings(), job).items():
        stored = table.loc[*job, method].tolist()
        # The optimisers behind `design` and `worst_case` stop within a fraction of a percent.
        # Any change in the adversary's table redraws ROS's 300 squared errors: allow 3 SE.
        attacked = 3 * np.sqrt(2 * 2 / 300) if method == "ROS" else 0.01
        assert measures[0] == pytest.approx(stored[0], rel=0.01)
        assert measures[1:] == pytest.approx(stored[1:], rel=attacked)

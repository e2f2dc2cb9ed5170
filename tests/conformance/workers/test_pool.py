from contextlib import closing
from threading import Event

from causalcheck.messages import Identify, Scope
from causalcheck.workers import isolation
from causalcheck.workers.machine import Share
from causalcheck.workers.pool import Pool
from causalcheck.workers.process import Worker


def run(project, names):
    with closing(Pool(1, Share(project.path, 60), Scope("quick"), lambda *_: ())) as pool:
        jobs = [pool.submit(name, ["golden"], last=False) for name in names]
        for job in jobs:
            job.wait()
    return [job.records[0].result.outcome for job in jobs]


def count_starts(project, monkeypatch):
    """Has each worker's Python leave a mark, and print on the pipe before the worker takes it."""
    project.write("site/sitecustomize.py", "open('starts', 'a').write('x'); print('hello', end='')")
    monkeypatch.syspath_prepend(project.path / "site")
    return lambda: len((project.path / "starts").read_text())


def test_small_built_in_subjects_share_a_worker_for_a_while(project, monkeypatch):
    starts = count_starts(project, monkeypatch)
    monkeypatch.setattr(isolation, "MOST_SUBJECTS", 2)
    assert run(project, ["faulty:zero-fill", "faulty:no-mask", "faulty:zero-fill"]) == ["fail"] * 3
    assert starts() == 2


def test_one_that_will_not_load_costs_only_its_own_row(project):
    assert run(project, ["faulty:zero-fill", "faulty:none", "faulty:no-mask"]) == ["fail", "error", "fail"]


def test_users_subjects_never_share_a_worker(project, monkeypatch):
    starts = count_starts(project, monkeypatch)
    assert run(project, ["small.py:sound", "small.py:peeks"]) == ["pass", "fail"]
    assert starts() == 2


def test_a_kernel_that_compiles_is_among_the_first_to_start(project):
    with closing(Pool(2, Share(project.path, 60), Scope("quick"), lambda *_: ())) as pool:
        assert list(pool.submit_all(dict.fromkeys(["numpy", "torch", "jax"]))) == ["numpy", "jax", "torch"]


def test_a_worker_that_ended_after_its_last_answer_gives_an_error(project):
    worker = Worker(Share(project.path, 60), Event())
    worker.close()
    (raised,) = worker.ask(Identify("small.py:sound"))
    assert "SIGKILL" in raised.why

import json
import shlex

import pytest

from causalcheck.gate.replay import REPLAY_LIMIT

STORED = {
    "format": "causalcheck replay",
    "schema": 1,
    "subject": "small.py:peeks",
    "kind": "kernel",
    "clause": "visible-set",
    "case": {"q_len": 3, "kv_len": 3, "head_dim": 8},
}


def replay(project, *arguments, **changes):
    project.write("case.json", json.dumps(STORED | changes))
    return project.cli("replay", "case.json", *arguments)


def test_the_printed_command_fails_until_the_fault_is_mended(project):
    project.kernels("flash = peeks")
    project.run("mine.py:flash", "--out", "my $HOME's out")
    finding = project.results("mine.py:flash", "my $HOME's out")["visible-set"]["findings"][0]
    command = shlex.split(finding["replay"])
    assert command == ["causalcheck", "replay", "my $HOME's out/failures/flash-visible-set.json"]
    done = project.cli(*command[1:])
    assert done.status == 1 and finding["seen"] in done.out
    project.kernels("flash = sound  # mended")
    assert project.cli(*command[1:]).status == 0


def test_a_required_observation_is_replayed(project):
    project.kernels(
        """
        @declared
        def flash(q, k, v):
            return attend(q, k, v) + 0 * v.sum(2, keepdims=True)
        """
    )
    assert project.run("mine.py:flash", "--require", "hidden-nan").status == 1
    assert project.cli("replay", "causalcheck-report/failures/flash-hidden-nan.json").status == 1


def test_a_replay_file_cannot_allow_remote_code(project, monkeypatch):
    monkeypatch.delenv("CAUSALCHECK_TRUST_REMOTE_CODE", raising=False)
    code = {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
    }
    project.write("checkpoint/config.json", json.dumps(code))
    project.write("checkpoint/own.py", "open('ran', 'w')")
    stored = {"kind": "model", "clause": "future-independence", "case": {"length": 4}}
    extra = {"trust_remote_code": True, "env": {"CAUSALCHECK_TRUST_REMOTE_CODE": "1"}}
    for subject in ("hf:checkpoint", "hf:checkpoint+trust_remote_code=true"):
        done = replay(project, subject=subject, **stored, **extra)
        assert done.status == 2 and "set CAUSALCHECK_TRUST_REMOTE_CODE=1" in done.text
    assert not (project.path / "ran").exists()


def test_a_case_can_be_replayed_on_another_subject(project):
    assert replay(project, "--backend", "small.py:sound").status == 0


@pytest.mark.parametrize(
    "changes",
    [{"subject": "small.py:raises"}, {"subject": "small.py:gone"}, {"case": {"q_len": 99, "kv_len": 99}}],
)
def test_a_case_that_cannot_run_gives_no_verdict(project, changes):
    assert replay(project, **changes).status == 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": "other"}, "not a replay file"),
        ({"schema": 2}, "Upgrade causalcheck"),
        ({"clause": "visible"}, "Did you mean visible-set"),
        ({"case": {"q_len": 3}}, "kv_len"),
        ({"case": {"q_len": 3, "kv_len": 3, "windw": 2}}, "Did you mean window"),
        ({"case": {"q_len": -3, "kv_len": 3}}, "must be positive"),
        ({"case": {"q_len": 3, "kv_len": 3, "seed": -1}}, "seed must be"),
        ({"subject": "faulty:all"}, "stands for several"),
        ({"seen": "x" * REPLAY_LIMIT}, "limit is 256 KiB"),
    ],
)
def test_a_wrong_replay_file_is_refused(project, changes, words):
    done = replay(project, **changes)
    assert done.status == 2 and words in done.err and len(done.err.splitlines()) == 1


@pytest.mark.parametrize("text", [json.dumps(STORED)[:50], "", "[" * 50_000])
def test_a_truncated_replay_file_is_refused(project, text):
    project.write("case.json", text)
    done = project.cli("replay", "case.json")
    assert done.status == 2 and "cut short" in done.err

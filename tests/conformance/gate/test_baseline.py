import tomllib

import pytest

from causalcheck import UsageError
from causalcheck.examination import Record
from causalcheck.gate.baseline import BASELINE_LIMIT, Baseline
from causalcheck.specs.result import Column, Result

BASELINE = ("--baseline", "ci/known.toml")

ANNOTATED = """\
# Ask Ada before you edit this.
schema = 1

# Zebra's fault is upstream.
[[known]]
subject = "zebra"  # the new kernel
clause = "golden"
reason = '''
[[known]]
since March'''
cases = [
    # Only in half precision.
    "n 9 -> leak",  # reported
    "n 17 -> leak",  # mended soon
]

# Goes with its entry.
[[known]]
subject = "mended"
clause = "golden"
cases = ["*"]

# Did not run.
[[known]]
subject = "absent"
clause = "golden"
cases = "*"
"""

UPDATED = """\
# Ask Ada before you edit this.
schema = 1

# Did not run.
[[known]]
subject = "absent"
clause = "golden"
cases = "*"

[[known]]
subject = "fresh"
clause = "golden"
reason = ""
cases = [
    "n 9 -> leak",
    "n 17 -> leak",
]

# Zebra's fault is upstream.
[[known]]
subject = "zebra"  # the new kernel
clause = "golden"
reason = '''
[[known]]
since March'''
cases = [
    # Only in half precision.
    "n 9 -> leak",  # reported
    "n 100 -> leak",
]
"""


def update(file, **failing):
    results = [
        Result(
            subject=subject,
            clause="golden",
            outcome="fail" if lengths else "pass",
            cases=("n 9", "n 17", "n 100"),
            failures={f"n {length}": "leak" for length in lengths},
        )
        for subject, lengths in failing.items()
    ]
    return Baseline(file, updating=True).update(Record(Column(name=""), (), each) for each in results)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_update_sorts_and_keeps_what_people_wrote(tmp_path, newline):
    file = tmp_path / "known.toml"
    file.write_text(ANNOTATED, newline=newline)
    assert "3 failing cases added, 2 removed" in update(file, zebra=[9, 100], mended=[], fresh=[17, 9])
    assert file.read_bytes() == UPDATED.replace("\n", newline).encode()
    assert "up to date" in update(file, zebra=[9, 100], mended=[], fresh=[17, 9])


@pytest.mark.parametrize(
    "text",
    [
        'known = [{subject = "a", clause = "golden", cases = ["n 9"]}]',
        '[[known]]\nsubject = "./a"\nclause = "golden"\ncases = "n 9"',
        '\ufeff  [[ known ]] # note\n  cases = ["n 9", "n 100"]\n  subject = "a"\n  clause = "golden"',
        '[[known]]\nsubject = "a"\nclause = "golden"\ncases = ["n 100"]\n' * 2
        + '[[known]]\nsubject = "a"\nclause = "golden"\ncases = ["n 9"]\n',
    ],
)
def test_an_entry_can_be_written_in_any_of_tomls_ways(tmp_path, text):
    file = tmp_path / "known.toml"
    file.write_text(text, encoding="utf-8")
    update(file, a=[9, 17])
    assert sorted(Baseline(file).lines("a", "golden")) == ["n 17 -> leak", "n 9"]


def test_a_name_with_quotes_and_control_characters_survives(tmp_path):
    name = 'a"\\\n\x1b[[known]]é'
    update(tmp_path / "known.toml", **{name: [9]})
    assert Baseline(tmp_path / "known.toml").lines(name, "golden") == ("n 9 -> leak",)


@pytest.mark.parametrize("updating", [False, True])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (UPDATED[:-20], "cut short"),
        ('[[known]]\nsubject = "a"\nclause = "golden"\n', "no cases in entry 1"),
        ('{"schema": 1, "results": []}', "not TOML"),
        ("[project]\nname = 'x'", "Unknown key 'project'"),
        ("schema = 2\nnovelty = 1", "Upgrade causalcheck"),
        ("[known]\nsubject = 'a'", r"\[\[known\]\]"),
        ('[[known]]\nsubject = "a"\nclause = "goldn"\ncases = []', "Did you mean golden"),
        ('[[known]]\nsubject = "a"\nclause = "golden"\ncases = []\nreasons = ""', "Did you mean reason"),
        ('[[known]]\nclause = "golden"\ncases = []', "subject"),
        ("x = " + "[" * 5000, "not TOML"),
        (" " * (BASELINE_LIMIT + 1), "limit is 16 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_baseline_is_refused_and_never_overwritten(tmp_path, text, words, updating):
    file = tmp_path / "known.toml"
    file.write_text(text)
    with pytest.raises(UsageError, match=words):
        Baseline(file, updating=updating)


def test_a_missing_or_empty_baseline_is_refused_unless_it_is_being_made(tmp_path):
    file = tmp_path / "known.toml"
    for words in ("There is no baseline", "is empty"):
        with pytest.raises(UsageError, match=words):
            Baseline(file)
        file.touch()
    update(file, sound=[])
    assert tomllib.loads(file.read_text()) == {"schema": 1}


def test_the_life_of_a_known_failure(project):
    project.kernels("flash = peeks_at_nine")
    assert project.run("mine.py:flash", *BASELINE, "--update-baseline").status == 0
    assert project.outcomes("mine.py:flash") == {"pass", "known"}
    assert project.run("mine.py:flash", *BASELINE, "--seed", "5").status == 0

    # A second fault under the same clause fails, and it is the one that is explained.
    project.kernels("flash = declared(lambda q, k, v: attend(q, k, v, q.shape[2] == 9, q.shape[2] == 2))")
    assert project.run("mine.py:flash", *BASELINE).status == 1
    result = project.results("mine.py:flash")["visible-set"]
    assert result["outcome"] == "fail" and "does not list" in result["message"]
    assert [finding["kind"] for finding in result["findings"]] == ["missing"]

    project.kernels("flash = sound")
    done = project.run("mine.py:flash", *BASELINE)
    assert done.status == 1 and "stale" in done.out
    assert project.run("mine.py:flash", *BASELINE, "--update-baseline").status == 0
    assert "known" not in tomllib.loads((project.path / "ci/known.toml").read_text())


def test_a_line_is_stale_once_no_profile_has_its_case(project):
    kernel = "flash = causalcheck.attention(framework='numpy', max_len={}, head_dims=[8])({})"
    project.kernels(kernel.format(300, "lambda q, k, v: attend(q, k, v, q.shape[2] > 257)"))
    assert project.run("mine.py:flash", *BASELINE, "--update-baseline", "--profile", "standard").status == 0
    assert "known" in project.outcomes("mine.py:flash")
    assert project.run("mine.py:flash", *BASELINE).status == 0

    project.kernels(kernel.format(9, "lambda q, k, v: attend(q, k, v)"))
    done = project.run("mine.py:flash", *BASELINE)
    assert done.status == 1 and "stale" in done.out
    assert project.run("mine.py:flash", *BASELINE, "--update-baseline").status == 0
    assert "known" not in tomllib.loads((project.path / "ci/known.toml").read_text())


def test_an_error_is_not_recorded(project):
    assert project.run("small.py:raises", *BASELINE, "--update-baseline").status == 2
    assert "known" not in tomllib.loads((project.path / "ci/known.toml").read_text())

import pytest
import transformers

import causalcheck


@pytest.mark.parametrize("name", ["gpt2", "mixtral", "mamba2", "deepseek_v32"])
def test_a_sound_architecture_passes_every_clause(name):
    report = causalcheck.check(f"hf-tiny:{name}")
    assert {result.outcome for result in report.results} == {"pass"}, report


def test_an_architecture_that_is_not_causal_fails_until_its_config_makes_it_so():
    assert not causalcheck.check("hf-tiny:xlm", clauses=["future-independence"]).passed
    assert causalcheck.check("hf-tiny:xlm+causal=true", clauses=["future-independence"]).passed


@pytest.mark.skipif(transformers.__version__ != "5.27.1", reason="a later release may have mended these")
@pytest.mark.parametrize(
    ("name", "clause", "where"),
    [
        ("big_bird", "future-independence", "96 steps"),
        ("prophetnet", "future-independence", "32 steps"),
        ("mamba", "cache-consistent", "×2"),
    ],
)
def test_the_default_tiny_model_shows_its_releases_fault(name, clause, where):
    (result,) = causalcheck.check(f"hf-tiny:{name}", clauses=[clause]).results
    assert result.outcome == "fail"
    assert any(where in label for label in result.failures)

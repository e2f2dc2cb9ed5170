import subprocess
import sys

import pytest

from causalcheck.backends import hf
from causalcheck.backends.hf.names import parse
from causalcheck.specs.errors import UsageError


def test_values_take_their_natural_types():
    request = parse(
        "hf-tiny:llama+a=4+b=1e+2+c=True+d=none+e=silu+f=x/y+g=1/+attn_implementation=eager+length=9"
    )
    assert request.config == {
        "a": 4,
        "b": 100.0,
        "c": True,
        "d": None,
        "e": "silu",
        "f": ["x", "y"],
        "g": [1],
    }
    assert (request.source, request.attn_implementation, request.length) == ("llama", "eager", 9)


def test_a_folder_may_hold_plus_signs_and_a_revision_stays_text():
    request = parse("hf:runs/sft+dpo/last+revision=123")
    assert (request.source, request.revision) == ("runs/sft+dpo/last", "123")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("hf:", "as in hf:distilbert/distilgpt2"),
        ("hf-tiny:lama", "Did you mean llama"),
        ("hf-tiny:Llama", "Did you mean llama"),
        ("hf-tiny:t5", "has no causal language model 't5'"),
        ("hf-tiny:llama+hiden_size=64", "Did you mean hidden_size"),
        ("hf-tiny:llama+attn_implementaton=eager", "Did you mean attn_implementation"),
        ("hf-tiny:llama+sliding_window=4", "llama has no setting 'sliding_window'"),
        ("hf-tiny:llama+eager", "+KEY=VALUE"),
        ("hf-tiny:llama+hidden_size=", "exactly one value"),
        ("hf-tiny:llama+length=8+length=9", "exactly one value"),
        ("hf-tiny:llama+length=1", "from 2 to 131,072"),
        ("hf-tiny:llama+length=1000000000", "from 2 to 131,072"),
        ("hf-tiny:mixtral+experts_implementation=egaer", "Did you mean eager"),
        ("hf-tiny:llama+dtype=bfloat", "Did you mean bfloat16"),
        ("hf:some/model+trust_remote_code=true", "CAUSALCHECK_TRUST_REMOTE_CODE=1"),
        ("hf:./no/such/folder", "does not exist"),
    ],
)
def test_a_wrong_name_gets_one_line_with_the_way_out(name, advice):
    with pytest.raises(UsageError) as caught:
        hf.validate(name)
    assert advice in str(caught.value)
    assert "\n" not in str(caught.value)
    assert len(str(caught.value)) < 300


def test_all_is_every_architecture_with_the_same_options():
    names = hf.expand("hf-tiny:all+attn_implementation=eager")
    assert len(names) > 150
    assert "hf-tiny:llama+attn_implementation=eager" in names


def test_all_with_a_config_key_is_the_architectures_that_have_it():
    names = hf.expand("hf-tiny:all+sliding_window=4")
    assert "hf-tiny:mistral+sliding_window=4" in names
    assert "hf-tiny:llama+sliding_window=4" not in names


def test_validating_a_checkpoint_imports_no_library():
    code = (
        "import sys; from causalcheck.backends import hf; hf.validate('hf:some/model');"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

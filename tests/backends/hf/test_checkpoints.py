import json

import pytest
import torch
from transformers import AutoConfig
from transformers.integrations import hub_kernels
from transformers.models.rwkv import modeling_rwkv

import causalcheck
from causalcheck.backends import hf
from causalcheck.backends.hf.build import checkpoint, tiny_model
from causalcheck.backends.hf.names import parse
from causalcheck.backends.hf.trust import TRUST
from causalcheck.cli import main
from causalcheck.reports.files import read_results
from causalcheck.specs.errors import UsageError

OWN_CODE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM

Path({witness!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""


def saved(folder, name="llama", **edits):
    tiny_model(parse(f"hf-tiny:{name}")).save_pretrained(folder)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edits))
    return f"hf:{folder}"


def with_own_code(folder, **edits):
    witness = folder / "ran"
    auto_map = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    name = saved(folder, auto_map=auto_map, **edits)
    (folder / "own.py").write_text(OWN_CODE.format(witness=str(witness)))
    return name, witness


@pytest.fixture(autouse=True)
def untrusting(monkeypatch):
    monkeypatch.delenv(TRUST, raising=False)


def test_a_folder_is_loaded_with_its_weights_and_the_names_settings(tmp_path):
    model, missing = checkpoint(
        parse(saved(tmp_path, "mistral") + "+sliding_window=5+attn_implementation=eager")
    )
    assert torch.equal(model.lm_head.weight, tiny_model(parse("hf-tiny:mistral")).lm_head.weight)
    assert (model.config.sliding_window, model.config._attn_implementation, missing) == (5, "eager", [])


def test_an_encoder_checkpoint_fails_until_it_is_made_a_decoder(tmp_path):
    name = saved(tmp_path, "bert", is_decoder=False) + "+length=12"
    assert not causalcheck.check(name, clauses=["future-independence"]).passed
    assert causalcheck.check(name + "+is_decoder=true").passed


def test_weights_that_a_checkpoint_lacks_are_noted(tmp_path):
    notes = hf.load(saved(tmp_path, num_hidden_layers=3)).about.notes
    assert any("not in the checkpoint" in note for note in notes)


def test_a_mistyped_key_gets_the_nearest_of_the_checkpoints_own(tmp_path):
    with pytest.raises(UsageError, match="Did you mean hidden_act"):
        hf.load(saved(tmp_path) + "+hiden_act=relu")


def test_a_model_with_no_causal_class_is_sent_to_assert_causal(tmp_path):
    AutoConfig.for_model("t5").save_pretrained(tmp_path)
    with pytest.raises(UsageError, match=r"t5 model.*assert_causal"):
        hf.load(f"hf:{tmp_path}")


def test_a_folder_with_no_config_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"is not a folder with a config\.json"):
        hf.validate(f"hf:{tmp_path}")


def test_a_checkpoints_own_code_runs_only_when_trusted(tmp_path, monkeypatch):
    name, witness = with_own_code(tmp_path, model_type="own")
    with pytest.raises(UsageError, match=f"set {TRUST}=1"):
        hf.load(name)
    assert not witness.exists()
    monkeypatch.setenv(TRUST, "1")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    assert hf.load(name).about.summary.startswith("OwnModel")
    assert witness.exists()


def test_a_refused_checkpoint_costs_only_its_own_row_and_a_replay_file_cannot_trust_it(tmp_path, capsys):
    own, witness = with_own_code(tmp_path / "own", model_type="own")
    leaky, out = "hf-tiny:xlm+length=4", tmp_path / "out"
    assert main(["run", "--backend", f"{own},{leaky}", "--profile", "quick", "--out", str(out)]) == 1
    outcomes = {
        (each.subject, each.clause): each.outcome for each in read_results(out / "results.json").results
    }
    assert (outcomes[own, "load"], outcomes[leaky, "future-independence"]) == ("error", "fail")

    replay = next(out.glob("failures/*future-independence.json"))
    case = json.loads(replay.read_text())
    for subject in (own, f"{own}+trust_remote_code=true"):
        replay.write_text(json.dumps(case | {"subject": subject, TRUST: "1"}))
        capsys.readouterr()
        assert main(["replay", str(replay)]) == 2
        assert f"{TRUST}=1" in "".join(capsys.readouterr())
    assert not witness.exists()


def test_the_librarys_class_stands_in_for_untrusted_code_and_a_note_says_so(tmp_path):
    name, witness = with_own_code(tmp_path)
    about = hf.load(name).about
    assert about.summary.startswith("LlamaForCausalLM")
    assert any(TRUST in note for note in about.notes)
    assert not witness.exists()


def test_a_config_file_cannot_choose_the_attention_implementation(tmp_path):
    model, _ = checkpoint(parse(saved(tmp_path, attn_implementation="eager")))
    assert model.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("attention", ["someone/kernel", "flash_attention_2"])
def test_a_kernel_from_the_hub_needs_trust(attention):
    with pytest.raises(UsageError, match=f"set {TRUST}=1"):
        hf.load(f"hf-tiny:llama+attn_implementation={attention}")


def test_quantised_weights_need_trust_wherever_the_config_declares_them(tmp_path):
    quantised = {"quantization_config": {"quant_method": "fp8"}}
    AutoConfig.for_model("llama", **quantised).save_pretrained(tmp_path / "top")
    AutoConfig.for_model("gemma3", text_config=quantised).save_pretrained(tmp_path / "nested")
    for folder in tmp_path.iterdir():
        with pytest.raises(UsageError, match=f"quantised.*set {TRUST}=1"):
            hf.load(f"hf:{folder}")


def test_a_model_that_fetches_a_kernel_as_it_is_built_gets_it_only_when_trusted(monkeypatch):
    fetched = []
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda name, **options: fetched.append(name))
    for beside_a_gpu in ("is_torch_cuda_available", "is_ninja_available"):
        monkeypatch.setattr(modeling_rwkv, beside_a_gpu, lambda: True)
    hf.load("hf-tiny:rwkv")
    assert not fetched
    monkeypatch.setenv(TRUST, "1")
    hf.load("hf-tiny:rwkv")
    assert fetched


def test_a_name_that_is_neither_a_folder_nor_on_the_hub_says_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UsageError, match=r"not a folder in .*, and the hub did not give it"):
        hf.load("hf:runs/last")

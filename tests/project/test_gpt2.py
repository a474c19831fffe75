"""samples/gpt2.py, on the hub's pretrained weights and on random ones."""

import json
import runpy
from string import ascii_lowercase

import numpy as np
import plain_gpt2
import pytest
from safetensors.numpy import save_file
from support import ROOT, output_of, run_python

SCRIPT = ROOT / "samples/gpt2.py"
SAMPLE = runpy.run_path(str(SCRIPT))
GPT2 = SAMPLE["GPT2"]

PROMPT = "The lighthouse keeper looked out and saw"
FROM_TRANSFORMERS = {
    "distilbert/distilgpt2": (
        " a man standing in the doorway",
        [-57.62065, -59.52511, -61.64602, -70.87792, -43.88251, -61.93706],
    ),
    "openai-community/gpt2": (
        " a man in a white shirt",
        [-77.74548, -91.48131, -93.11067, -65.6954, -91.16346, -93.54472],
    ),
}
"""The greedy continuation and the logit of each of its tokens, from GPT2LMHeadModel of
transformers 5.17.0 in float64."""

LETTERS = ascii_lowercase + "."
SMALL = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "n_layer": 2,
    "n_head": 2,
    "n_embd": 128,
    "n_positions": 16,
    "vocab_size": len(LETTERS),
    "eos_token_id": None,
}
WEIGHTS = plain_gpt2.random_weights(SMALL)
EACH_DTYPE = pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 1e-2)])


def reachable(name):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(name, allow_patterns=list(SAMPLE["FILES"]))
    except Exception as error:
        pytest.skip(f"the model hub cannot be reached: {error}")
    return name


def generated(model, prompt, count):
    """The new tokens, and the logits that each was chosen from."""
    steps = [(token, model.logits.to_host()[0]) for token in model.generate(prompt, count)]
    return [token for token, _ in steps], np.array([logits for _, logits in steps])


def plain_logits(config, weights, prompt, tokens):
    return plain_gpt2.logits(config, weights, [*prompt, *tokens[:-1]])[len(prompt) - 1 :]


def assert_near(logits, expected, tolerance):
    assert logits.shape == expected.shape
    assert abs(logits - expected).max() < tolerance * abs(expected).max()


@pytest.fixture
def folder(tmp_path):
    """The small model, with a token for each letter."""
    letters = {letter: number for number, letter in enumerate(LETTERS)}
    model = {"type": "BPE", "vocab": letters, "merges": []}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "config.json").write_text(json.dumps(SMALL))
    save_file(WEIGHTS, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("name", FROM_TRANSFORMERS)
def test_pretrained_logits(cpu, name):
    config, weights, tokenizer = SAMPLE["load"](reachable(name))
    prompt, (text, best) = list(tokenizer.encode(PROMPT).ids), FROM_TRANSFORMERS[name]
    tokens, logits = generated(GPT2(cpu, config, weights, "float32"), prompt, len(best))
    assert tokenizer.decode(tokens) == text
    expected = plain_logits(config, weights, prompt, tokens)
    np.testing.assert_allclose(expected.max(1), best, 0, 1e-5)
    assert_near(logits, expected, 1e-5)


def test_the_script_continues_a_text_with_a_model_from_the_hub():
    text, best = FROM_TRANSFORMERS[reachable("distilbert/distilgpt2")]
    printed = output_of(SCRIPT, PROMPT, "--tokens", len(best), "--device", "cpu")
    assert printed == f"{PROMPT}{text}\n"


@pytest.mark.gpu
@EACH_DTYPE
def test_the_logits_are_those_of_transformers(gpu, dtype, tolerance):
    import torch
    import transformers

    config = SMALL | {"n_head": 12, "n_embd": 768, "n_positions": 1024, "vocab_size": 50257}
    weights = plain_gpt2.random_weights(config)
    prompt = np.random.default_rng(0).integers(0, 50257, 123).tolist()
    # The steps take the length past 128, where cuDNN starts another tile of keys.
    tokens, logits = generated(GPT2(gpu, config, weights, dtype, top_k=40), prompt, 12)
    peer = transformers.GPT2LMHeadModel(transformers.GPT2Config.from_dict(config))
    peer.transformer.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    with torch.no_grad():
        expected = peer.double().eval()(torch.tensor([prompt + tokens[:-1]])).logits
    assert_near(logits, expected[0, len(prompt) - 1 :].numpy(), tolerance)


@EACH_DTYPE
def test_one_graph_serves_texts_of_every_length_up_to_the_last_position(dnn, dtype, tolerance):
    model = GPT2(dnn, SMALL, WEIGHTS, dtype)
    for prompt in ([*range(16)], [3], [26, 0, 7, 7, 1]):
        tokens, logits = generated(model, prompt, 17 - len(prompt))
        assert tokens == logits.argmax(1).tolist()
        assert_near(logits, plain_logits(SMALL, WEIGHTS, prompt, tokens), tolerance)


def test_a_seed_fixes_a_text_that_keeps_to_the_top_k(dnn):
    def text(**options):
        return generated(GPT2(dnn, SMALL, WEIGHTS, "float32", **options), [1, 2], 15)

    tokens, logits = text(top_k=3, temperature=50, seed=1)
    assert {(row > row[token]).sum() for token, row in zip(tokens, logits)} == {0, 1, 2}
    assert text(top_k=3, temperature=50, seed=1)[0] == tokens
    assert text(top_k=3, temperature=50, seed=2)[0] != tokens
    assert text(top_k=1000, temperature=0)[0] == text()[0]


def test_draws_follow_the_softmax_of_the_top_k(dnn):
    draws, scores = 2000, np.float32([[1.0, -0.2, 0.0, 2.0, -1.0]])
    sampler = SAMPLE["sampler"](dnn, draws, top_k=3, temperature=2.0)
    logits, positions = dnn.to_device(scores), dnn.to_device(np.arange(draws))
    tokens = dnn.zeros(draws, "int64")
    for n in range(draws):
        sampler(logits, positions[n : n + 1], tokens[n : n + 1])
    shares = np.exp(scores[0] / 2) * [1, 0, 1, 1, 0]
    found = np.bincount(tokens.to_host(), minlength=5) / draws
    np.testing.assert_allclose(found, shares / shares.sum(), 0.15)


@pytest.mark.parametrize("prompt", [[-1], [0, 27]])
def test_a_token_outside_the_vocabulary_is_refused(cpu, prompt):
    with pytest.raises(ValueError, match="outside 0 to 26"):
        GPT2(cpu, SMALL, WEIGHTS).read(prompt)


def test_the_script_reads_a_folder_and_stops_at_the_end_of_a_text(folder, device):
    def printed():
        options = "--tokens", 8, "--top-k", 9, "--temperature", 5, "--seed", 4, "--device", device
        return output_of(SCRIPT, "abc", "--model", folder, *options).strip()

    whole = printed()
    assert (whole[:3], len(whole)) == ("abc", 11)
    end = {"eos_token_id": LETTERS.index(whole[-1])}
    (folder / "config.json").write_text(json.dumps(SMALL | end))
    assert printed() == whole[: whole.index(whole[-1], 3)]


def assert_refused(folder, message, *arguments):
    finished = run_python(SCRIPT, *arguments, "--model", folder, "--device", "cpu")
    assert (finished.returncode, "Traceback" in finished.stderr) == (1, False)
    assert message in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([""], "the prompt is empty"),
        (["a" * 17], "has 17 tokens, but the model holds 16"),
        (["abc", "--tokens", 15], "leaves room for 0 to 14"),
        (["abc", "--top-k", 0], "top_k must be at least 1"),
        (["abc", "--temperature", -1], "not negative"),
    ],
)
def test_bad_requests_are_explained(folder, arguments, message):
    assert_refused(folder, message, *arguments)


def test_bad_folders_are_explained(folder):
    save_file({"other": np.ones(3)}, folder / "model.safetensors")
    assert_refused(folder, "it lacks 'wte.weight'", "abc")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    assert_refused(folder, "is no GPT-2", "abc")
    (folder / "tokenizer.json").unlink()
    assert_refused(folder, "lacks tokenizer.json", "abc")

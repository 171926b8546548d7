import itertools
from collections import Counter
from functools import partial

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from trainkit.generation.decoding import Decoding, Prompt, generate
from trainkit.models.pretrained.continuation import DecoderContinuation
from trainkit.models.text.gpt import Gpt

PROMPTS = [Prompt(tokens, str(tokens)) for tokens in ([1], [2, 3, 4, 1, 2], [4, 4, 3])]


class Rereading:
    """The plain way: each text alone, and whole, for each token."""

    def __init__(self, model, prompts):
        self.model, self.texts = model, [list(prompt) for prompt in prompts]

    @property
    def logits(self):
        return torch.stack([self.model(torch.tensor([text]))[0, -1] for text in self.texts])

    def advance(self, rows, tokens):
        self.texts = [[*self.texts[row], token] for row, token in zip(rows, tokens, strict=True)]


@pytest.fixture(params=["gpt", "gpt with n-grams", "gpt2", "llama"])
def ways(request):
    """With a cache, and without."""
    torch.manual_seed(0)
    if request.param in ("gpt", "gpt with n-grams"):
        model = Gpt(7, 16, 2, 2, ngrams=1 if request.param == "gpt" else 4).eval()
        if model.ngrams:
            torch.nn.init.normal_(model.ngrams.weight)
        return model.continuation, partial(Rereading, model)
    sizes = {"vocab_size": 7, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 8}
    sizes |= {"initializer_range": 0.5, "bos_token_id": 0, "eos_token_id": 0}
    if request.param == "gpt2":
        network = GPT2LMHeadModel(GPT2Config(**sizes)).eval()
    else:
        network = LlamaForCausalLM(LlamaConfig(**sizes, intermediate_size=16)).eval()
    return partial(DecoderContinuation, network), partial(Rereading, lambda tokens: network(tokens).logits)


@pytest.mark.parametrize("options", [{}, {"temperature": 1.0}, {"num_beams": 3}, {"window": (6, 3), "temperature": 1}])
@torch.no_grad()
def test_a_cached_batch_writes_what_each_prompt_does_alone(ways, options):
    cached, plain = ways
    decoding = Decoding(12, stops=[5], **options)
    assert generate(cached, PROMPTS, decoding) == [generate(plain, [one], decoding)[0] for one in PROMPTS]


@torch.no_grad()
def test_a_wide_beam_finds_the_likeliest_text():
    torch.manual_seed(1)
    model = Gpt(3, 16, 1, 2).eval()

    def likelihood(added):
        return model(torch.tensor([[1, *added[:-1]]]))[0].log_softmax(1)[range(4), added].sum()

    best = max(map(list, itertools.product(range(3), repeat=4)), key=likelihood)
    assert generate(model.continuation, PROMPTS[:1], Decoding(4, num_beams=27)) == [best]


def test_draws_follow_the_probabilities_and_the_seed():
    begin = partial(Rereading, lambda _: torch.tensor([[[0.1, 0.6, 0.3]]]).log())

    def drawn(**options):
        return generate(begin, PROMPTS[:1], Decoding(1000, temperature=1, **options))[0]

    assert [Counter(drawn())[token] / 1000 for token in range(3)] == pytest.approx([0.1, 0.6, 0.3], abs=0.05)
    assert set(drawn(top_p=0.8)) == {1, 2} and set(drawn(banned=[1])) == {0, 2}
    assert drawn(seed=1) == drawn(seed=1) != drawn(seed=2)

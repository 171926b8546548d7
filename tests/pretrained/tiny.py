"""Tiny models of transformers with random weights, saved as a repository would hold them."""

import string
from pathlib import Path

import torch
import transformers
from tokenizers import pre_tokenizers

from tests.samples import sentence_pair, text_classification

FOR_TASK = {
    "text_classification": "bert",
    "sentence_pair": "bert",
    "sequence_labeling": "bert",
    "language_modeling": "gpt2",
    "image_classification": "vit",
    "chat": "chat",
    "preference": "chat",
    "text_to_text": "t5",
}
LIMIT = 24
CHAT = (
    "{% for m in messages %}<{{ m.role[0] }}>{{ m.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<a>{% endif %}"
)
_SIDE = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
_SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def write(kind, folder=None):
    """Returns the config's `model` section."""
    folder = Path(folder or kind).absolute()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for part in globals()[f"_{kind}"]():
            part.save_pretrained(folder)
    return {"type": "pretrained", "name": str(folder)}


def _bert():
    words = ["fine", "great", "awful", "poor", "no", *text_classification.FILLERS, *sentence_pair.WORDS]
    pieces = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *pieces])
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=LIMIT, **_SIZES)
    config.initializer_range = 0.2
    return transformers.BertModel(config), transformers.BertTokenizer({token: n for n, token in enumerate(tokens)})


def _bytes(*special):
    return {token: n for n, token in enumerate([*special, *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġt"])}


def _roberta():
    vocabulary = _bytes("<s>", "<pad>", "</s>", "<unk>", "<mask>")
    config = transformers.RobertaConfig(vocab_size=len(vocabulary), max_position_embeddings=LIMIT + 2, **_SIZES)
    return transformers.RobertaForMaskedLM(config), transformers.RobertaTokenizer(vocabulary, [("Ġ", "t")])


def _gpt2():
    vocabulary = _bytes("<|endoftext|>")
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 2 * LIMIT, "initializer_range": 0.2}
    config = transformers.GPT2Config(vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=0, **sizes)
    return transformers.GPT2LMHeadModel(config), transformers.GPT2Tokenizer(vocabulary, [("Ġ", "t")])


def _chat():
    """In bfloat16, as most are."""
    vocabulary = _bytes("<|endoftext|>", "<|end|>")
    tokenizer = transformers.GPT2Tokenizer(vocabulary, [("Ġ", "t")], extra_special_tokens=["<|end|>"])
    tokenizer.chat_template = CHAT
    sizes = {"max_position_embeddings": 4 * LIMIT, "initializer_range": 0.2, **_SIZES}
    config = transformers.LlamaConfig(vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=0, **sizes)
    return transformers.LlamaForCausalLM(config).bfloat16(), tokenizer


def _t5(is_tied=True):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *string.digits, ":"]
    tokenizer = transformers.T5Tokenizer([(piece, -1.0) for piece in pieces], extra_ids=0)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    config = transformers.T5Config(
        vocab_size=len(pieces), decoder_start_token_id=0, tie_word_embeddings=is_tied, **sizes
    )
    network = transformers.T5ForConditionalGeneration(config)
    if not is_tied:
        network.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(network.lm_head.weight))
    return network, tokenizer


def _flan():
    return _t5(is_tied=False)


def _bart():
    vocabulary = _bytes("<s>", "<pad>", "</s>", "<unk>", "<mask>")
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in _SIDE.items()}
    config = transformers.BartConfig(vocab_size=len(vocabulary), d_model=16, max_position_embeddings=LIMIT, **sizes)
    network = transformers.BartForConditionalGeneration(config)
    network.generation_config.update(num_beams=4, min_length=9, no_repeat_ngram_size=1)
    return network, transformers.RobertaTokenizer(vocabulary, [("Ġ", "t")])


def _vit():
    config = transformers.ViTConfig(image_size=8, patch_size=4, initializer_range=0.2, **_SIZES)
    return transformers.ViTModel(config), transformers.ViTImageProcessorPil(size={"height": 8, "width": 8})


def _resnet():
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 16}, image_mean=[0.4, 0.5, 0.6])
    return transformers.ResNetForImageClassification(config), processor

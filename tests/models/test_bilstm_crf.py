import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from trainkit.models.layers.character_cnn import CharacterCnn
from trainkit.models.layers.packed_tokens import PackedTokens, PaddedTokens
from trainkit.models.layers.ragged_lstm import RaggedBiLstm
from trainkit.models.text.bilstm_crf import BiLstmCrf
from trainkit.tasks.sequence_labeling.tags import Tagset

HEADS = pytest.mark.parametrize("head", ["crf", "softmax"])
TAGSET = Tagset(["B-A", "B-Z", "I-A", "I-Z", "O"], scheme=[True, False])


def tagger(**options):
    torch.manual_seed(0)
    facts = {name: value for name, value in TAGSET.facts().items() if name != "labels"}
    sizes = {"embedding_dim": 4, "num_filters": 4, "hidden_size": 4, "num_layers": 2}
    return BiLstmCrf(20, 9, [5], **facts, **sizes, **options).eval()


def batch(lengths):
    present = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    tokens = torch.randint(1, 20, present.shape) * present
    rest = [torch.randint(1, 5, (*present.shape, width)) * present[..., None] for width in (6, 1)]
    return [tokens, *rest], torch.randint(5, present.shape).masked_fill(~present, -100)


@pytest.mark.parametrize("kind", [PackedTokens, PaddedTokens])
@pytest.mark.parametrize("lengths", [[3, 90, 1, 40, 2, 38, 3, 88], [1], [4, 4, 3, 1, 1, 1]])
def test_each_sentence_gets_the_states_that_it_has_alone(kind, lengths):
    torch.manual_seed(0)
    layer, sentences = RaggedBiLstm(3, 2), [5 * torch.randn(length, 3) for length in lengths]
    ahead, back = layer.ahead, layer.back
    expected = [torch.cat([ahead(one)[0], back(one.flip(0))[0].flip(0)], 1) for one in sentences]
    spans = kind(batch(lengths)[0][0])
    found = spans.pad(layer(spans.pack(pad_sequence(sentences, batch_first=True)), spans))
    torch.testing.assert_close(found, pad_sequence(expected, batch_first=True))


def test_repeated_spellings_are_encoded_as_they_are_alone():
    torch.manual_seed(0)
    encoder, characters = CharacterCnn(2, 3, 2), torch.randint(2, (40, 4))
    torch.testing.assert_close(encoder(characters), torch.cat([encoder(row[None]) for row in characters]))


@HEADS
def test_tags_and_loss_do_not_depend_on_the_batch(head):
    model, lengths = tagger(head=head), [2, 12, 3, 9]
    inputs, target = batch(lengths)
    together, total = model(*inputs), 0
    for row, length in enumerate(lengths):
        alone = model(*(tensor[row : row + 1, :length] for tensor in inputs))
        torch.testing.assert_close(alone["logits"][0], together["logits"][row, :length])
        total += model.loss(alone, target[row : row + 1, :length])[0]
    torch.testing.assert_close(model.loss(together, target), (total, torch.tensor(26)))


@HEADS
@pytest.mark.parametrize(("constrained", "expected"), [(True, "B-Z I-Z I-Z"), (False, "I-Z I-Z I-Z")])
def test_decoding_keeps_to_the_scheme(head, constrained, expected):
    model = tagger(head=head, constrained=constrained)
    model.output.bias.data[TAGSET.numbers["I-Z"]] = 20
    numbers = model(*batch([3])[0])["logits"][0].argmax(1)
    assert " ".join(TAGSET.labels[number] for number in numbers) == expected


@HEADS
def test_a_sentence_with_an_unseen_tag_is_left_out_of_the_loss(head):
    model = tagger(head=head)
    inputs, target = batch([4, 3])
    target[1, 1] = len(TAGSET.tags)
    expected = model.loss(model(*(tensor[:1] for tensor in inputs)), target[:1])
    torch.testing.assert_close(model.loss(model(*inputs), target), expected)

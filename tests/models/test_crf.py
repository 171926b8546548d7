import itertools

import pytest
import torch
from torchcrf import CRF

from trainkit.models.layers.crf import Crf, best_paths, marginals


def both(lengths, scale=1.0, num_tags=5):
    torch.manual_seed(0)
    ours, oracle = Crf(num_tags), CRF(num_tags, batch_first=True).double()
    with torch.no_grad():
        ours.transitions.normal_(std=2)
        oracle.transitions.copy_(ours.transitions[:-1, :-1])
        oracle.start_transitions.copy_(ours.transitions[-1, :-1])
        oracle.end_transitions.copy_(ours.transitions[:-1, -1])
    lengths = torch.tensor(lengths)
    mask = torch.arange(lengths.max()) < lengths[:, None]
    emissions = (scale * torch.randn(*mask.shape, num_tags)).requires_grad_()
    return ours, oracle, emissions, torch.randint(num_tags, mask.shape), lengths, mask


CASES = pytest.mark.parametrize(("lengths", "scale"), [([2, 12, 1, 9], 1), ([1], 1), ([7, 3], 100), ([600, 2], 3)])


@CASES
def test_the_likelihood_and_its_gradients_agree_with_pytorch_crf(lengths, scale):
    ours, oracle, emissions, tags, lengths, mask = both(lengths, scale)
    found = ours.log_likelihood(emissions, tags, lengths)
    expected = oracle(emissions.double(), tags, mask, reduction="none")
    torch.testing.assert_close(found, expected.float(), rtol=1e-5, atol=1e-4)
    of_emissions, of_transitions = torch.autograd.grad(found.sum(), [emissions, ours.transitions])
    wanted = [emissions, oracle.transitions, oracle.start_transitions, oracle.end_transitions]
    torch.testing.assert_close(
        [of_emissions, of_transitions[:-1, :-1], of_transitions[-1, :-1], of_transitions[:-1, -1]],
        [gradient.float() for gradient in torch.autograd.grad(expected.sum(), wanted, materialize_grads=True)],
        rtol=1e-4,
        atol=1e-4,
    )


@CASES
def test_decoding_agrees_with_pytorch_crf(lengths, scale):
    ours, oracle, emissions, _, lengths, mask = both(lengths, scale)
    paths = best_paths(emissions, ours.transitions, lengths)
    found = [path[:length].tolist() for path, length in zip(paths, lengths, strict=True)]
    assert found == oracle.decode(emissions.double(), mask)


@CASES
def test_marginals_are_the_gradient_of_pytorch_crfs_normalizer(lengths, scale):
    ours, oracle, emissions, tags, lengths, mask = both(lengths, scale)
    (gradient,) = torch.autograd.grad(oracle(emissions.double(), tags, mask), emissions)
    expected = torch.nn.functional.one_hot(tags, 5) * mask[..., None] - gradient
    torch.testing.assert_close(marginals(emissions, ours.transitions, lengths), expected, rtol=0, atol=1e-4)


def test_a_forbidden_tag_has_no_probability_however_high_its_score():
    transitions = torch.tensor([[0, 0, 0], [0, 0, 0], [0, -1e4, 0]])
    found = marginals(torch.tensor([[[0, 500.0], [0, 0]]]), transitions, torch.tensor([2]))
    torch.testing.assert_close(found, torch.tensor([[[1, 0], [0.5, 0.5]]]))


def test_the_probabilities_of_all_paths_add_up_to_one_under_autocast():
    ours, _, emissions, *_ = both([3], num_tags=3)
    paths = torch.tensor(list(itertools.product(range(3), repeat=3)))
    with torch.autocast("cpu", torch.bfloat16):
        found = ours.log_likelihood(emissions.expand(27, -1, -1).bfloat16(), paths, torch.full((27,), 3))
    assert found.exp().sum().item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("lengths", [[2, 4, 1], [1]])
def test_first_and_second_derivatives_agree_with_finite_differences(lengths):
    ours, _, emissions, tags, lengths, _ = both(lengths, num_tags=3)
    inputs = emissions.double(), ours.double().transitions

    def likelihood(emissions, _):
        return ours.log_likelihood(emissions, tags, lengths)

    assert torch.autograd.gradcheck(likelihood, inputs) and torch.autograd.gradgradcheck(likelihood, inputs)

"""A convolution over the characters of each token, pooled by the maximum."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.layers.cpu import is_eager_on_cpu

_CHARACTER_DIM = 24


class CharacterCnn(nn.Module):
    """Every spelling has the same width, so none depends on the others in its batch."""

    def __init__(self, num_characters: int, num_filters: int, kernel_size: int) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.embedding = nn.Embedding(num_characters, _CHARACTER_DIM, padding_idx=0)
        self.convolution = nn.Linear(kernel_size * _CHARACTER_DIM, num_filters)

    def forward(self, characters: Tensor) -> Tensor:
        """From (tokens, width) to (tokens, filters)."""
        if is_eager_on_cpu(characters):
            return self._looked_up(characters)
        windows: Tensor = self.convolution(self.embedding(characters.unfold(1, self.kernel_size, 1)).flatten(2))
        return windows.max(1).values

    def _looked_up(self, characters: Tensor) -> Tensor:
        """A batch has few different characters, so a window is a sum of rows of a small table of products.

        Half of its tokens are repeats, which are encoded once, and only a filter's best window needs a gradient.
        """
        spellings, size = np.ascontiguousarray(characters.numpy()), self.kernel_size
        _, firsts, repeats = np.unique(spellings.view(f"V{spellings[0].nbytes}")[:, 0], True, True)
        alphabet, letters = torch.from_numpy(spellings[firsts]).unique(return_inverse=True)
        kernel = self.convolution.weight.unflatten(1, (size, -1))
        table = torch.einsum("ac,ftc->atf", self.embedding(alphabet), kernel).flatten(0, 1)  # (letters * size, filters)
        rows = letters.unfold(1, size, 1) * size + torch.arange(size)  # (tokens, windows, size)
        responses = functional.embedding_bag(rows.flatten(0, 1), table.detach(), mode="sum")
        # As an image with its channels last, for which torch's pooling is ten times as fast as its argmax.
        image = responses.view(len(rows), 1, rows.shape[1], -1).permute(0, 3, 1, 2)
        best = functional.max_pool2d(image, (1, rows.shape[1]), return_indices=True)[1].flatten(1)
        chosen = rows.mT.gather(2, best[:, None].expand(-1, size, -1))  # (tokens, size, filters)
        pooled = table.gather(0, chosen.flatten(0, 1)).view(chosen.shape).sum(1) + self.convolution.bias
        return pooled.index_select(0, torch.from_numpy(repeats))

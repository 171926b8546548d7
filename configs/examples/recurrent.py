"""A recurrent language model, trained by truncated backpropagation through time."""

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset


class Lanes(TensorDataset):
    """One long text, cut into lanes. Row i of each batch goes on where row i of the batch before it stopped.

    The text repeats each random token three times, so a window's first prediction needs the window before it.
    """

    vocab_size = 12

    def __init__(self, windows: int, lanes: int, length: int = 20) -> None:
        text = torch.randint(self.vocab_size, (lanes, windows * length // 3 + 1)).repeat_interleave(3, dim=1)
        cut = text.unfold(1, length + 1, length)[:, :windows].transpose(0, 1).flatten(0, 1)  # (sample, length + 1)
        super().__init__(cut[:, :-1], cut[:, 1:])


class Recurrent(nn.Module):
    carry_across_batches = ("state",)

    def __init__(self, vocab_size: int, width: int = 32) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(vocab_size, width), nn.Linear(width, vocab_size)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.state = None

    def forward(self, tokens: Tensor) -> Tensor:
        hidden, self.state = self.lstm(self.embedding(tokens), self.state)
        return self.head(hidden)  # (lane, time, token)

"""A GPT on a memory-mapped file of tokens. Every window is a sample, however many billions there are.

Run this file to write the tokens: python configs/examples/token_gpt.py TEXT_FILE
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


class Windows:
    """All the glue there is: it takes the place of a script's `get_batch`."""

    def __init__(self, path: Path, length: int) -> None:
        self.tokens, self.length = np.memmap(path, np.uint16, "r"), length

    def __len__(self) -> int:
        return len(self.tokens) - self.length

    def __getitem__(self, start: int) -> tuple[Tensor, Tensor]:
        window = torch.from_numpy(self.tokens[start : start + self.length + 1].astype(np.int64))
        return window[:-1], window[1:]


class Gpt(nn.Module):
    def __init__(self, vocab_size: int, length: int, width: int = 64, depth: int = 2, dropout: float = 0.1) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab_size, width), nn.Embedding(length, width)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, dropout, "gelu", batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocab_size)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        hidden = self.tokens(tokens) + self.positions.weight[:length]
        future = nn.Transformer.generate_square_subsequent_mask(length, tokens.device)
        for block in self.blocks:
            hidden = block(hidden, future, is_causal=True)
        return self.head(self.norm(hidden))


def write_tokens(text: bytes, folder: Path) -> None:
    """Each byte is a token, and the last tenth is for validation."""
    folder.mkdir(parents=True, exist_ok=True)
    tokens = np.frombuffer(text, np.uint8).astype(np.uint16)
    for name, part in zip(("train", "dev"), np.split(tokens, [len(tokens) * 9 // 10]), strict=True):
        part.tofile(folder / f"{name}.bin")


if __name__ == "__main__":
    write_tokens(Path(sys.argv[1]).read_bytes(), Path(__file__).parent / "tokens")

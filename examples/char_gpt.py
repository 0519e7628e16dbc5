"""A small GPT that learns to write a character at a time.

With no file, it learns from Python's language reference.
"""

from __future__ import annotations

import argparse
import sys
import unicodedata
from pathlib import Path
from pydoc_data.topics import topics

from tqdm import trange

import tinydnn
import tinydnn.nn.functional as F
from tinydnn import Tensor, nn

CONTEXT, WIDTH, HEADS, LAYERS, BATCH = 64, 96, 4, 3, 16


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x.add(self.mix(attended.transpose(1, 2).flatten(2)))
        return x.add(self.feed_forward(x))


class GPT(nn.Module):
    def __init__(self, characters: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(characters, WIDTH)
        self.positions = nn.Parameter(0.02 * tinydnn.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
        nn.init.normal_(self.embed.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        """For each place, the logits of the next character. The embedding scores them too."""
        x = self.blocks(self.embed(ids) + self.positions[: ids.shape[1]])
        return F.linear(x, self.embed.weight)

    def loss(self, text: Tensor, batch: int) -> Tensor:
        starts = tinydnn.randint(len(text) - CONTEXT, (batch, 1))
        ids = text[starts + tinydnn.arange(CONTEXT + 1)]
        return F.cross_entropy(self(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())

    @tinydnn.no_grad()
    def sample(self, ids: list[int], count: int, temperature: float = 0.7) -> list[int]:
        for _ in range(count):
            logits = self(tinydnn.tensor([ids[-CONTEXT:]]))[0, -1]
            ids = [*ids, tinydnn.multinomial(F.softmax(logits / temperature, dim=0), 1).item()]
        return ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a text file to learn from")
    parser.add_argument("--encoding", default="utf-8", help="the file's (default: utf-8)")
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        source = args.file.read_text(args.encoding) if args.file else "\n".join(topics.values())
    except (OSError, LookupError, UnicodeError) as error:
        sys.exit(f"cannot read {args.file} (see --encoding): {error}")
    source = unicodedata.normalize("NFC", source.removeprefix("\ufeff"))
    if len(source) < 20 * CONTEXT:
        sys.exit(f"too little text: {len(source)} characters, of at least {20 * CONTEXT}")

    characters = sorted(set(source))
    numbers = {character: number for number, character in enumerate(characters)}
    text = tinydnn.tensor([numbers[character] for character in source])
    train, held_out = text.split([len(text) - len(text) // 10, len(text) // 10])

    tinydnn.manual_seed(0)
    model = GPT(len(characters))
    optimizer = tinydnn.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = tinydnn.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 50, 1) * (1 - step / max(args.steps, 1))
    )
    for _ in (bar := trange(args.steps)):
        optimizer.zero_grad()
        loss = model.loss(train, BATCH)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)

    with tinydnn.no_grad():
        print(f"held-out loss: {model.loss(held_out, 256):.3f} nats a character\n")
    print("".join(characters[number] for number in model.sample(train[:8].tolist(), 400)))


if __name__ == "__main__":
    main()

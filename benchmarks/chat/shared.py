"""The data and the runs that the benchmarks of chat share."""

import json
import os
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = Path(os.environ.get("TRAINKIT_DATA", "data"), "instructions", "instruction-data-with-preference.json")


def splits(num_train: int, num_dev: int) -> dict[str, list[dict]]:
    """The last tenth is dev."""
    rows = json.loads(DATA.read_text())
    border = len(rows) - len(rows) // 10
    return {"train": rows[:border][:num_train], "dev": rows[border:][:num_dev]}


def as_messages(row: dict, *answers: str) -> dict:
    """With a list of messages for the prompt and each answer, which trainkit and TRL both read."""
    question = "\n\n".join(filter(None, (row["instruction"], row["input"])))
    said = {name: row["output" if name == "completion" else name] for name in answers}
    turns = {name: [{"role": "assistant", "content": text}] for name, text in said.items()}
    return {"prompt": [{"role": "user", "content": question}], **turns}


def config_for(task: str, rows: dict[str, list[dict]], folder: Path, precision: str, model: str = MODEL) -> dict:
    answers = ["completion"] if task == "chat" else ["chosen", "rejected"]
    for split, some in rows.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(as_messages(row, *answers)) + "\n" for row in some))
    lora = {"base_dtype": "bfloat16" if precision == "bf16" else "float32"}
    return {
        "data": {"type": task, "num_generations": 0, **{split: str(folder / f"{split}.jsonl") for split in rows}},
        "model": {"type": "pretrained", "name": model, "lora": lora},
        "trainer": {"epochs": 1, "precision": precision, "device": "cpu", "out": str(folder / "run")},
    }

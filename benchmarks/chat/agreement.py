"""Whether trainkit and TRL give the same tokens, masks and losses.

    python -m benchmarks.chat.agreement

Both score one model, which trainkit has trained for a few steps. TRL also learns the line break after the end-of-turn
token, so that token is cut from its samples.
"""

import tempfile
from pathlib import Path

import datasets
import peft
import torch
import transformers
import trl

import trainkit
from benchmarks.chat.shared import MODEL, as_messages, config_for, splits
from trainkit.inference.trained import parts_of_trained
from trainkit.workflows.export import export

ROWS = splits(16, 8)


def trained(task: str, folder: Path) -> tuple[float, list, dict]:
    """trainkit's dev loss and dev samples, and the arguments for a trainer of TRL."""
    loss = trainkit.train(config_for(task, ROWS, folder, "fp32"), ["optimizer.lr=1e-3"])["best"]["metrics"]["loss"]
    export(folder / "run", "hf", folder / "adapter", adapter=True)
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    answers = ["completion"] if task == "chat" else ["chosen", "rejected"]
    dev = datasets.Dataset.from_list([as_messages(row, *answers) for row in ROWS["dev"]])
    arguments = {"model": peft.PeftModel.from_pretrained(base, folder / "adapter"), "train_dataset": dev}
    arguments |= {"eval_dataset": dev, "processing_class": transformers.AutoTokenizer.from_pretrained(MODEL)}
    return loss, list(parts_of_trained(trainkit.load(folder / "run")).task.dataset("dev")), arguments


def main() -> None:
    settings = {"use_cpu": True, "bf16": False, "report_to": "none", "disable_tqdm": True}
    with tempfile.TemporaryDirectory() as folder:
        loss, samples, arguments = trained("chat", Path(folder))
        trainer = trl.SFTTrainer(args=trl.SFTConfig(folder, **settings), **arguments)
        lists = [name for name, cell in trainer.eval_dataset[0].items() if name.endswith(("_ids", "_mask", "labels"))]
        cut = trainer.eval_dataset.map(lambda row: {name: row[name][:-1] for name in lists})
        batches = [trainer.data_collator([row]) for row in cut]
        pairs = [(batch, sample.passages[0]) for batch, sample in zip(batches, samples, strict=True)]
        print("same tokens:", all(batch["input_ids"][0].tolist() == one.tokens.tolist() for batch, one in pairs))
        print("same masks:", all(batch["labels"][0, 1:].tolist() == one.labels() for batch, one in pairs))
        print(f"SFT loss: {loss:.6f}, and TRL's {trainer.evaluate(cut)['eval_loss']:.6f}")
    with tempfile.TemporaryDirectory() as folder:
        loss, _, arguments = trained("preference", Path(folder))
        reference = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
        arguments |= {"model": arguments["model"].merge_and_unload(), "ref_model": reference}
        trainer = trl.DPOTrainer(args=trl.DPOConfig(folder, **settings), **arguments)
        cut = trainer.eval_dataset.map(lambda row: {name: row[name][:-1] for name in ("chosen_ids", "rejected_ids")})
        print(f"DPO loss: {loss:.6f}, and TRL's {trainer.evaluate(cut)['eval_loss']:.6f}")


if __name__ == "__main__":
    main()

"""The time and memory of the same steps of fine-tuning, with trainkit and with TRL's SFTTrainer.

    python -m benchmarks.chat.speed [--rows 240] [--precision bf16] [--ways padded grouped unpadded]

Each is a process of one thread, and they run at the same time. Both train LoRA of rank 8 on every linear layer, on
batches of 8, with trainkit's default optimizer, and with no activation checkpointing. Then trainkit scores both
results on dev, in fp32, so that one mask holds.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.chat.shared import MODEL, as_messages, config_for, splits

WAYS = {"padded": {}, "grouped": {"train_sampling_strategy": "group_by_length"}, "unpadded": {"padding_free": True}}
RATE = 7e-4


def with_trainkit(rows: list[dict], folder: Path, precision: str) -> float:
    from trainkit.assembly.assemble import build_trainer
    from trainkit.assembly.checking.experiment import check_config
    from trainkit.config.node import Origin, from_plain

    config = config_for("chat", {"train": rows}, folder, precision) | {"optimizer": {"lr": RATE}}
    trainer = build_trainer(check_config(from_plain(config, Origin("benchmark", folder)), False), None)
    start = time.process_time()
    trainer.run()
    return time.process_time() - start


def with_trl(rows: list[dict], folder: Path, precision: str, way: str) -> float:
    import datasets
    import peft
    import trl

    settings = {"num_train_epochs": 1, "learning_rate": RATE, "weight_decay": 0.01, "warmup_steps": 0.1, **WAYS[way]}
    settings |= {"optim": "adamw_torch_fused", "gradient_checkpointing": False, "bf16": precision == "bf16"}
    settings |= {"model_init_kwargs": {"dtype": "bfloat16" if precision == "bf16" else "float32"}}
    trainer = trl.SFTTrainer(
        MODEL,
        trl.SFTConfig(folder, use_cpu=True, report_to="none", disable_tqdm=True, save_strategy="no", **settings),
        train_dataset=datasets.Dataset.from_list([as_messages(row, "completion") for row in rows]),
        peft_config=peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"),
    )
    start = time.process_time()
    trainer.train()
    trainer.save_model(folder / "adapter")
    return time.process_time() - start


def dev_losses(folders: dict[str, Path], dev: Path) -> dict[str, float]:
    from safetensors.torch import load_file

    import trainkit

    trained, losses = trainkit.load(folders["trainkit"] / "run", ["trainer.precision=fp32"]), {}
    for name, folder in folders.items():
        if name != "trainkit":
            adapter = load_file(folder / "adapter" / "adapter_model.safetensors")
            renamed = {
                k.removeprefix("base_model.model.").replace(".weight", ".default.weight"): v for k, v in adapter.items()
            }
            trained.model.load_state_dict(renamed)
        losses[name] = trained.evaluate(data=dev)["metrics"]["loss"]
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=240)
    parser.add_argument("--dev", type=int, default=110)
    parser.add_argument("--precision", default="bf16", choices=["bf16", "fp32"])
    parser.add_argument("--ways", nargs="*", default=list(WAYS), choices=WAYS, help="of TRL's batching")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    rows = splits(options.rows, options.dev)
    if folder := options.job:
        job = rows["train"], folder, options.precision
        seconds = with_trainkit(*job) if folder.name == "trainkit" else with_trl(*job, folder.name)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        (folder / "cost.json").write_text(json.dumps([seconds, time.process_time(), peak]))
        return
    with tempfile.TemporaryDirectory() as root:
        folders, running = {name: Path(root, name) for name in ("trainkit", *options.ways)}, []
        for folder in folders.values():
            folder.mkdir()
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--job", folder]
            running.append(subprocess.Popen(command, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"}))
        if any([process.wait() for process in running]):  # noqa: C419
            sys.exit("a run failed")
        dev = config_for("chat", {"dev": rows["dev"]}, Path(root), "fp32")["data"]["dev"]
        print("| | CPU seconds of the steps | of the process | peak MB | dev loss |\n|---|---|---|---|---|")
        for name, loss in dev_losses(folders, dev).items():
            steps, whole, peak = json.loads((folders[name] / "cost.json").read_text())
            print(f"| {name} | {steps:.1f} | {whole:.1f} | {peak:,.0f} | {loss:.4f} |")


if __name__ == "__main__":
    main()

"""Fine-tunes on TREC with trainkit and with transformers' Trainer, and prints the time and the accuracy of each.

    TRAINKIT_DATA=path/to/data python benchmarks/pretrained.py [--epochs 4] [--seeds 1 2 3]

Both get the recipe's splits and settings, pad a batch to its longest text, validate and save after each epoch, and
score test with the best weights. A time is that of a whole process. The two take turns of a few seconds, in which
the other is stopped, so that a change in the machine's speed meets both. The Trainer needs `accelerate`.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

RECIPE = Path(__file__).parent.parent / "configs" / "pretrained" / "trec.yaml"
TURN = 3  # seconds


def job_for(overrides: list[str]) -> dict:
    """What trainkit makes of the recipe, for the Trainer to do the same. This also fills the hub's cache."""
    from trainkit.assembly.assemble import build_trainer, fitted_task
    from trainkit.assembly.checking.experiment import check_config
    from trainkit.config.load import load_config

    experiment = check_config(load_config(RECIPE, overrides), trust_code=False)
    task = fitted_task(experiment)
    trainer, splits = build_trainer(experiment, None, task), {}
    for split in task.splits:
        path, lines = task.places(split)
        rows = [row for line, row in task.records(path) if lines is None or line in lines]
        splits[split] = [(row["text"], task.labels.names.index(row["label"])) for row in rows]
    return {"config": trainer.provenance.config, "splits": splits, "num_labels": len(task.labels.names)}


def run_trainer(job_file: Path) -> None:
    import transformers

    job = json.loads(job_file.read_text())
    config = job["config"]
    transformers.set_seed(config["seed"])
    name = config["model"]["name"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=job["num_labels"])
    splits = {
        split: [{**tokenizer(text, truncation=True), "label": label} for text, label in rows]
        for split, rows in job["splits"].items()
    }
    arguments = transformers.TrainingArguments(
        job_file.with_name("theirs"),
        num_train_epochs=config["trainer"]["epochs"],
        max_steps=config["trainer"]["max_steps"] or -1,
        per_device_train_batch_size=config["data"]["batch_size"],
        per_device_eval_batch_size=config["data"]["batch_size"],
        learning_rate=config["optimizer"]["lr"],
        weight_decay=config["optimizer"]["weight_decay"],
        optim="adamw_torch_fused",
        warmup_steps=float(config["scheduler"]["warmup"].rstrip("%")) / 100,
        max_grad_norm=config["trainer"]["clip_grad_norm"],
        label_smoothing_factor=config["loss"]["label_smoothing"],
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="accuracy",
        seed=config["seed"],
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=splits["train"],
        eval_dataset=splits["dev"],
        processing_class=tokenizer,
        compute_metrics=lambda found: {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()},
    )
    trainer.train()
    accuracy = trainer.evaluate(splits["test"])["eval_accuracy"]
    print(json.dumps({"steps": trainer.state.global_step, "test": {"metrics": {"accuracy": accuracy}}}))


def take_turns(commands: dict[str, list[str]], folder: Path, threads: int) -> dict[str, dict]:
    """Each command's last line of output, as JSON, with the `seconds` for which it ran."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
    seconds, running = dict.fromkeys(commands, 0.0), {}
    try:
        while pending := [name for name in commands if name not in running or running[name].returncode is None]:
            name, start = min(pending, key=seconds.get), time.perf_counter()
            if name not in running:
                with (folder / f"{name}.out").open("w") as out, (folder / f"{name}.err").open("w") as err:
                    running[name] = subprocess.Popen(commands[name], stdout=out, stderr=err, env=environment)
            running[name].send_signal(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                if running[name].wait(TURN):
                    sys.exit(f"{name} failed:\n{(folder / f'{name}.err').read_text()}")
            running[name].send_signal(signal.SIGSTOP)
            seconds[name] += time.perf_counter() - start
    finally:
        for process in running.values():
            process.kill()
    last_lines = {name: (folder / f"{name}.out").read_text().splitlines()[-1] for name in commands}
    return {name: json.loads(line) | {"seconds": seconds[name]} for name, line in last_lines.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=2, help="the recipe has 4")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an override of the recipe")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        run_trainer(options.job)
        return
    print("| seed | | steps | seconds | test accuracy |\n|---|---|---|---|---|")
    ratios = []
    for seed in options.seeds:
        overrides = [f"seed={seed}", f"trainer.epochs={options.epochs}", "trainer.device=cpu", *options.set]
        with tempfile.TemporaryDirectory() as folder:
            (job := Path(folder, "job.json")).write_text(json.dumps(job_for(overrides)))
            ours = ["-m", "trainkit", "train", str(RECIPE), *overrides, f"trainer.out={folder}/ours", "--json"]
            commands = {"trainkit": [sys.executable, *ours], "Trainer": [sys.executable, __file__, "--job", str(job)]}
            results = take_turns(commands, Path(folder), options.threads)
        for name, result in results.items():
            accuracy = result["test"]["metrics"]["accuracy"]
            print(f"| {seed} | {name} | {result['steps']} | {result['seconds']:.1f} | {accuracy:.3f} |", flush=True)
        ratios.append(results["trainkit"]["seconds"] / results["Trainer"]["seconds"])
    print(f"\ntrainkit takes {statistics.median(ratios):.2f} of the Trainer's time.")


if __name__ == "__main__":
    main()

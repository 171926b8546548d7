"""Whether a fine-tuned model ends its answers, and whether DPO learns the preference.

python -m benchmarks.chat.quality chat|preference [--rows 990] [--model NAME] [--precision bf16] [KEY=VALUE]...
"""

import argparse
import tempfile
from pathlib import Path

import torch

import trainkit
from benchmarks.chat.shared import MODEL, config_for, splits
from trainkit.generation.decoding import generate
from trainkit.inference.trained import parts_of_trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["chat", "preference"])
    parser.add_argument("--rows", type=int, default=990)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--precision", default="bf16", choices=["bf16", "fp32"])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        config = config_for(options.task, splits(options.rows, 110), Path(folder), options.precision, options.model)
        print(trainkit.train(config, options.overrides)["best"])
        print({file.name: f"{file.stat().st_size / 1e6:.1f} MB" for file in Path(folder, "run").glob("*.pt")})
        if options.task == "chat":
            trained = trainkit.load(Path(folder, "run"), ["data.max_new_tokens=100"])
            task = parts_of_trained(trained).task
            prompts, decoding = [example.prompt for example in task.examples("dev", 110)], task.decoding()
            with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, options.precision == "bf16"):
                written = generate(trained.model.continuation, prompts, decoding)
            print(f"{sum(tokens[-1] in decoding.stops for tokens in written)} of {len(written)} end within 100 tokens")


if __name__ == "__main__":
    main()

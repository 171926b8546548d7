"""Times trainkit against hand-written loops and other trainers, and prints the tables as Markdown.

    python -m benchmarks.speed [CASE]...

`make bench` runs it with the peers installed. The recipes read $TRAINKIT_DATA, which `make data` fills.
"""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.speed import gpu, mlp, recipes, scaling, start, text
from benchmarks.speed.race import Settings
from benchmarks.speed.tables import show_targets
from trainkit.errors import InputError

FOR_CPU = {
    "mlp": mlp.run,
    **{name: partial(text.run, name) for name in ("trec", "conll2000")},
    **{name: partial(recipes.run, name) for name in ("adult", "fashion_mnist", "tinyshakespeare")},
    "start": start.run,
    "scaling": scaling.run,
}
FOR_GPU = {"large_gpt": gpu.large_gpt, "small_models": gpu.small_models}
PACKAGES = ("trainkit", "torch", "lightning", "transformers", "accelerate", "pytorch-ignite", "pytorch-crf")


def describe(settings: Settings) -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    device = torch.cuda.get_device_name() if settings.device == "cuda" else "the CPU"
    return (
        f"{cpu[0]}, {len(os.sched_getaffinity(0))} cores, {torch.backends.cpu.get_cpu_capability()}."
        f" On {device}, threads: {settings.threads}. Python {platform.python_version()},"
        f" {', '.join(f'{name} {version(name)}' for name in PACKAGES)}."
        f" Times are {'CPU' if settings.cpu_time else 'wall-clock'} times: the median round (lowest to highest).\n"
    )


def main() -> None:
    cases = FOR_CPU | FOR_GPU
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(cases)}; default: the device's")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=5, help="cases with short rounds take more")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--full", action="store_true", help="all epochs of conll2000, which takes ten times as long")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = vars(parser.parse_args())
    names, settings = options.pop("cases"), Settings(**options)
    if unknown := [name for name in names if name not in cases]:
        parser.error(f"there is no case {unknown[0]}; pick from {', '.join(cases)}")
    if min(settings.rounds, settings.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if settings.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")

    # For the contestants, which work in folders of their own and should find their bytecode cached as a user's is.
    os.environ |= {"OMP_NUM_THREADS": str(settings.threads), "PYTHONPATH": str(Path(__file__).resolve().parents[2])}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if data := os.environ.get("TRAINKIT_DATA"):
        os.environ["TRAINKIT_DATA"] = str(Path(data).resolve())
    torch.set_num_threads(settings.threads)

    print(describe(settings), flush=True)
    targets, failed = [], []
    for name in names or (FOR_GPU if settings.device == "cuda" else FOR_CPU):
        began = time.monotonic()
        try:
            found = cases[name](settings)
        except Exception as error:  # the other cases are still worth their minutes
            advice = f"{error}\n`make data` fetches the recipes' data"
            print(advice if isinstance(error, InputError) else traceback.format_exc(), file=sys.stderr)
            failed.append(name)
            continue
        targets += found
        with redirect_stdout(sys.stderr):
            show_targets(f"{name} took {time.monotonic() - began:.0f} seconds", found)
    show_targets("Targets, at sizes too small to mean anything" if settings.quick else "Targets", targets)
    if failed:
        sys.exit(f"these cases failed, and are missing from the table: {', '.join(failed)}")


main()

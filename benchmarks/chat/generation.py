"""The CPU time to continue 32 prompts by 100 tokens: with trainkit, with transformers, and with another checkout.

    python -m benchmarks.chat.generation [OTHER_CHECKOUT]

All continue the same texts greedily, in fp32 on one thread, with SmolLM2's base model. They run at the same time.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.chat.shared import splits

MODEL = "HuggingFaceTB/SmolLM2-135M"
TIMED = """
import json, sys, time
texts = json.load(open("texts.json"))
{prepare}
start = time.process_time()
written = {write}
json.dump([time.process_time() - start, written], sys.stdout)
"""
WITH_TRAINKIT = TIMED.format(
    prepare="import trainkit\ntrained = trainkit.load('run')",
    write="[row['prediction'] for row in trained.predict([{'text': text} for text in texts])]",
)
WITH_TRANSFORMERS = TIMED.format(
    prepare=f"""import transformers
network = transformers.AutoModelForCausalLM.from_pretrained({MODEL!r}, dtype="float32")
tokenizer = transformers.AutoTokenizer.from_pretrained({MODEL!r}, padding_side="left", pad_token="<|endoftext|>")
inputs = tokenizer(texts, padding=True, return_tensors="pt")""",
    write="tokenizer.batch_decode(network.generate(**inputs, max_new_tokens=100)[:, len(inputs[0]) :], True)",
)
CONFIG = f"""
data: {{type: language_modeling, train: text.txt, context_length: 8, continuation_length: 100, temperature: 0}}
model: {{type: pretrained, name: {MODEL}}}
optimizer: {{type: sgd, lr: 0}}
trainer: {{max_steps: 1, out: run, device: cpu}}
"""


def main() -> None:
    here, others = Path(__file__).resolve().parents[2], [Path(path).resolve() for path in sys.argv[1:]]
    jobs = {"trainkit": (here, WITH_TRAINKIT), "transformers": (here, WITH_TRANSFORMERS)}
    jobs |= {path.name: (path, WITH_TRAINKIT) for path in others}
    with tempfile.TemporaryDirectory() as folder:

        def start(checkout: Path, *arguments: str) -> subprocess.Popen:
            environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
            return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE)

        texts = [row["instruction"] for row in splits(0, 32)["dev"]]
        for name, text in {"texts.json": json.dumps(texts), "text.txt": texts[0], "run.yaml": CONFIG}.items():
            Path(folder, name).write_text(text)
        start([here, *others][-1], "-m", "trainkit", "train", "run.yaml").communicate()
        running = {name: start(checkout, "-c", program) for name, (checkout, program) in jobs.items()}
        results = {name: json.loads(process.communicate()[0]) for name, process in running.items()}
    seconds, ours = results["trainkit"]
    for name, (theirs, written) in results.items():
        same = sum(map(str.__eq__, written, ours))
        print(f"{name}: {theirs:.1f} CPU seconds, {theirs / seconds:.2f} times trainkit's; {same} texts the same")


if __name__ == "__main__":
    main()

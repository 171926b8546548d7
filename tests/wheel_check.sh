#!/usr/bin/env bash
# Usage: tests/wheel_check.sh VENV, for a virtual environment that has only torch. `make wheel-check` runs this.
# Installs a wheel of the checkout there, first without extras and then with all, and uses it in an empty folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$(cd "$1" && pwd)/bin:$PATH
unset PYTHONPATH MLFLOW_TRACKING_URI
export HF_HUB_OFFLINE=1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() { cat log >&2; echo "FAILED: $*" >&2; exit 1; }
works() { echo "trainkit $*"; trainkit "$@" >log 2>&1 || fail "exit status $?"; }
needs() {
    local extra=$1 status=0
    shift
    trainkit "$@" >/dev/null 2>log || status=$?
    [[ $status = 2 && $(grep -v '^note:' log) =~ ^error:[^$'\n']*\`$extra\`\ extra[^$'\n']*$ ]] || fail "trainkit $*"
    tail -n 1 log
}
from_tests() { PYTHONPATH=$root python -c "from pathlib import Path; $1" >log 2>&1 || fail "$1"; }

pip wheel -q --no-deps "$root"
wheel=$(echo trainkit-*.whl)

echo "== Without extras"
pip install -q --no-compile "$wheel"
from_tests "from tests.samples.text_classification import write; write(Path())"
touch empty.xlsx
works init train.csv --output run.yaml
works train run.yaml trainer.epochs=2
needs xlsx predict runs/run/1 empty.xlsx
works predict runs/run/1 test.csv --output scored.parquet
needs xlsx predict runs/run/1 test.csv --output scored.xlsx
needs hf train run.yaml 'model={type: pretrained, name: bert}'
needs onnx export runs/run/1 --format onnx --output exported
needs serve serve runs/run/1 --port 0
needs sweep sweep run.yaml --range optimizer.lr=1e-4,1e-2
needs mlflow train run.yaml 'trainer.writers=[mlflow]'
needs wandb train run.yaml 'trainer.writers=[{type: wandb, offline: true}]'

echo "== With all extras"
pip install -q --no-compile "${wheel}[demo,parquet,xlsx,hf,onnx,serve,sweep,mlflow,wandb]"
from_tests "from tests.pretrained.tiny import write; write('bert')"
works list
works schema
works predict runs/run/1 test.csv --output scored.xlsx
works predict runs/run/1 scored.xlsx --output scored.parquet
works init scored.parquet --label label --text text
works check run.yaml
works diagnose run.yaml --iterations 1
works train runs/run/1 --resume trainer.epochs=3 'trainer.writers=[mlflow, {type: wandb, offline: true}]'
[[ -s mlflow.db && -d wandb ]] || fail "a tracker wrote nothing"
works eval runs/run/1 trainer.processes=2
works sweep run.yaml trainer.epochs=1 --range optimizer.lr=1e-4,1e-2 --trials 2
works cv run.yaml trainer.epochs=1 --folds 2
works compare runs sweeps
works report runs sweeps
works export runs/run/1 --format safetensors --output weights
works export runs/run/1 --format onnx --output exported
works export runs/run/1 --format onnx --raw --output ready
works export runs/run/1 --format mlflow --output registered
works train run.yaml 'model={type: pretrained, name: bert, lora: true}' trainer.epochs=1 trainer.out=tuned
works export tuned --format hf --output for_transformers
trainkit serve runs/run/1 --port 0 2>log &
server=$!
until url=$(grep -o 'http://[0-9.:]*' log); do kill -0 $server || fail serve; sleep 0.2; done
python -c "from urllib.request import urlopen; urlopen('$url'); urlopen('$url/predict', b'{\"text\": \"fine\"}')" \
    || { kill $server; fail "serve's answers"; }
kill $server
wait $server || fail "serve's exit status"
echo "The wheel passed."

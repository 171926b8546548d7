PYTHON ?= python3
BIN := .venv/bin
ENVS ?= build

# PyPI's torch for Linux brings gigabytes of CUDA. Without an NVIDIA driver, try the CPU build first.
TORCH := torch==2.13.0
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: demo test test-versions test-lowest test-newest lint data bench reference wheel-check

demo: .venv/.demo
	$(BIN)/trainkit train configs/digits.yaml trainer.out=runs/demo --overwrite
	$(BIN)/trainkit eval runs/demo --split test --trust-code

# Without cached bytecode, each process that a test starts would compile the package again.
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --numprocesses 2 --dist worksteal

# The tests again, with each dependency at its floor and then at its newest. As in `make test-lowest ARGS=tests/engine`.
test-versions: test-lowest test-newest

test-lowest test-newest: test-%: $(ENVS)/%/.installed
	PYTHONDONTWRITEBYTECODE= $(ENVS)/$*/bin/pytest -q $(or $(ARGS),--numprocesses 2 --dist worksteal)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev
	$(BIN)/python docs/reference.py

# Takes a few minutes and 2 GB, so `make test` leaves it out.
wheel-check:
	rm -rf build/wheel-check
	$(MAKE) build/wheel-check/.torch
	tests/wheel_check.sh build/wheel-check

data:
	$(PYTHON) benchmarks/fetch.py "$${TRAINKIT_DATA:-data}"

# As in `make bench ARGS="mlp trec"` or `make bench ARGS="--device cuda"`.
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks.speed $(ARGS)

$(ENVS)/lowest/.torch: TORCH := torch==2.10.0
$(ENVS)/newest/.torch: TORCH := torch==2.14.1
.venv/.torch .venv-bench/.torch build/wheel-check/.torch $(ENVS)/lowest/.torch $(ENVS)/newest/.torch: %/.torch:
	$(PYTHON) -m venv $*
	command -v nvidia-smi >/dev/null \
		|| $*/bin/pip install -q --no-deps --retries 0 --index-url $(CPU_INDEX) $(TORCH) 2>/dev/null \
		|| echo "The CPU build's own index is out of reach; taking torch from pip's usual index."
	$*/bin/pip install -q $(TORCH)
	touch $@

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/speed/requirements.txt .venv-bench/.torch
	.venv-bench/bin/pip install -q -e '.[demo]' -r benchmarks/speed/requirements.txt
	touch $@

# pip cannot choose the lowest versions. The tools for testing come second, and raise only what they must.
$(ENVS)/lowest/.installed: RESOLUTION := lowest-direct
$(ENVS)/lowest/.installed: LIMITS := 'pyarrow<26'  # later ones need NumPy 2, and do not declare it
$(ENVS)/newest/.installed: RESOLUTION := highest
$(ENVS)/lowest/.installed $(ENVS)/newest/.installed: %/.installed: pyproject.toml %/.torch
	$*/bin/pip install -q uv
	$*/bin/uv pip install -q --python $* --resolution $(RESOLUTION) -e '.[demo,xlsx,hf,onnx,serve,sweep,mlflow,wandb]'
	$*/bin/uv pip install -q --python $* -e '.[dev]' $(LIMITS)
	touch $@

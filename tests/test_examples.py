import importlib
import itertools
from pathlib import Path

import pytest
import torch
from torch.nn.functional import cross_entropy, mse_loss, normalize
from torch.utils.data import default_collate

from tests.support import ROOT, assert_same_weights, rows, weights

EXAMPLES = ROOT / "configs" / "examples"

# For each: how it is shortened, a dev score, and a range that an untrained model is outside of.
SHORTENED = {
    "vae": (["trainer.epochs=10", "extensions.1.trigger=5 epochs"], "reconstruction", (0, 24)),
    "gan": (["trainer.epochs=20"], "moment_gap", (0, 0.22)),
    "distillation": (["trainer.epochs=4", "trainer.init_from.path=teacher"], "accuracy", (0.8, 1)),
    "two_heads": (["trainer.epochs=1"], "loss", (0, 0.6)),
    "segmentation": (["trainer.epochs=2", "data.train.size=200"], "mean_iou", (0.6, 1)),
    "stream": (["trainer.max_steps=60"], "loss", (0, 0.6)),
    "recurrent": (["trainer.epochs=2"], "loss", (0, 1.2)),
    "staged": (["trainer.epochs=3"], "accuracy", (0.9, 1)),
    "two_towers": (["trainer.epochs=3"], "loss", (0, 3.4)),
}


def test_every_example_is_covered():
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == {*SHORTENED, "token_gpt"}  # which has a file of tests


@pytest.mark.parametrize("name", SHORTENED)
def test_it_learns_and_its_checkpoint_scores_as_recorded(cli, name):
    overrides, key, (low, high) = SHORTENED[name]
    if name == "distillation":
        teacher = cli("train", ROOT / "configs/digits.yaml", "trainer.epochs=3", "trainer.out=teacher", "--json").json
    command = ["train", EXAMPLES / f"{name}.yaml", *overrides, "--json"]
    untrained = cli(*command, "trainer.max_steps=1", "trainer.out=untrained").json["best"]["metrics"]
    scores = cli(*command, "trainer.out=run").json["best"]["metrics"]
    assert low <= scores[key] <= high and not low <= untrained[key] <= high
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == scores
    if name == "vae":
        assert Path("run/samples-10.pgm").read_bytes().startswith(b"P5 64 64 255\n")
    if name == "distillation":
        assert scores["teacher_accuracy"] == teacher["best"]["metrics"]["accuracy"]


@pytest.mark.parametrize("name", ["recurrent", "staged", "two_towers"])
def test_a_resume_in_the_middle_of_an_epoch_changes_no_bit(cli, name):
    """In `staged`, one layer is unfrozen before the stop, and one after it."""
    command = ["train", EXAMPLES / f"{name}.yaml", "data.batch_size=600", "--resume"]
    command += ["data.batch_size=4", "data.train.windows=3"] if name == "recurrent" else []
    for out, steps in [("whole", 8), ("resumed", 4), ("resumed", 8)]:
        assert cli(*command, f"trainer.out={out}", f"trainer.max_steps={steps}").status == 0
    assert "resuming from step 4" in Path("resumed/train.log").read_text()
    assert_same_weights("whole/last.pt", "resumed/last.pt")


class TestAgainstPlainLoops:
    """Three steps on the first three batches of 64, from seed 0, then each dev term over the whole split."""

    @pytest.fixture
    def train(self, cli, monkeypatch):
        monkeypatch.syspath_prepend(EXAMPLES)

        def run(name, *overrides):
            fixed = ["data.shuffle=false", "trainer.max_steps=3", "trainer.out=run", "trainer.device=cpu"]
            assert cli("train", EXAMPLES / f"{name}.yaml", *fixed, *overrides).status == 0
            return importlib.import_module(name), rows("run")[-1]

        return run

    def seeded(self, make):
        torch.manual_seed(0)
        model = make()
        torch.manual_seed(0)
        return model

    def test_vae(self, train):
        vae, row = train("vae", f"data.dev={{type: '{EXAMPLES}/digits.py:Digits', labels: false}}")
        pixels = importlib.import_module("digits").Digits().tensors[0]
        model = self.seeded(lambda: vae.Vae(64))
        optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
        for step, batch in enumerate(pixels.split(64)[:3]):
            terms = model.loss(model(batch), None)
            optimizer.zero_grad()
            (terms["reconstruction"].mean() + step / (4 * 29) * terms["kl"].mean()).backward()
            optimizer.step()
        assert_same_weights("run/last.pt", model, 1e-6)
        terms = model.eval().loss(model(pixels), None)
        for name in ("reconstruction", "kl"):
            assert row[f"dev/{name}"] == pytest.approx(terms[name].mean().item(), rel=1e-5)

    def test_gan(self, train, monkeypatch):
        dev = f"data.dev={{type: '{EXAMPLES}/digits.py:Digits', labels: false}}"
        noise, draw = [], torch.randn

        def recorded(*shape, **options):
            noise.append(draw(*shape, **options))
            return noise[-1]

        monkeypatch.setattr(torch, "randn", recorded)
        gan, row = train("gan", dev)
        dev_noise = torch.cat(noise[-29:])
        pixels = importlib.import_module("digits").Digits().tensors[0]
        model = self.seeded(lambda: gan.Gan(64))
        names = ("discriminator", "generator")
        optimizers = [torch.optim.Adam(getattr(model, name).parameters(), 2e-3, (0.5, 0.99)) for name in names]
        for batch in pixels.split(64)[:3]:
            for name, optimizer in zip(names, optimizers, strict=True):
                optimizer.zero_grad()
                model.loss(model(batch), None)[name].mean().backward()
                optimizer.step()
        assert_same_weights("run/last.pt", model, 1e-6)
        monkeypatch.setattr(torch, "randn", lambda *_, **__: dev_noise)
        for name, values in model.loss(model(pixels), None).items():
            assert row[f"dev/{name}"] == pytest.approx(values.mean().item(), rel=1e-5)

    def test_recurrent(self, train, monkeypatch):
        module, made = importlib.import_module("recurrent"), []
        make = module.Lanes.__len__
        monkeypatch.setattr(module.Lanes, "__len__", lambda self: (self in made or made.append(self), make(self))[1])
        _, row = train("recurrent", "data.train.windows=2", "trainer.validate_every=1 step")
        model = self.seeded(lambda: module.Recurrent(12))

        def losses(dataset):
            model.state = None
            for tokens, targets in zip(*(tensor.split(16) for tensor in dataset.tensors), strict=True):
                yield cross_entropy(model(tokens).transpose(1, 2), targets)
                model.state = tuple(tensor.detach() for tensor in model.state)

        optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
        for loss in itertools.islice(itertools.chain(losses(made[0]), losses(made[0])), 3):
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
            optimizer.step()
        assert_same_weights("run/last.pt", model, 2e-5)
        assert row["dev/loss"] == pytest.approx(torch.stack(list(losses(made[1]))).mean().item(), rel=1e-5)

    def test_staged(self, train):
        stages = "trainer.freeze=[{params: upper, until: 1 step}, {params: lower, until: 2 steps}]"
        module, _ = train("staged", "~data.dev", stages, "scheduler.until=2 steps")
        pixels, digits = importlib.import_module("digits").Digits().tensors
        model = self.seeded(lambda: module.Staged(64, 10))
        groups = [
            {"params": [model.upper[0].weight, model.head.weight]},
            {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
            {"params": [model.lower[0].weight], "lr": 3e-3},
        ]
        optimizer = torch.optim.AdamW(groups, 1e-2, weight_decay=0.1)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, [1, 0.55, 0.1, 0.1].__getitem__)
        for step in range(3):
            model.upper.requires_grad_(step >= 1).train(step >= 1)
            model.lower.requires_grad_(step >= 2).train(step >= 2)
            optimizer.zero_grad()
            cross_entropy(model(pixels.split(64)[step]), digits.split(64)[step]).backward()
            optimizer.step()
            scheduler.step()
        assert_same_weights("run/last.pt", model, 1e-6)

    @pytest.mark.parametrize("split", [[], ["trainer.micro_batch_size=16"]])
    def test_two_towers(self, train, split):
        """tests/processes compares several processes with one."""
        dev = f"data.dev={{type: '{EXAMPLES}/digits.py:Digits', labels: false}}"
        module, row = train("two_towers", dev, "optimizer={type: sgd, lr: 0.1}", *split)
        pixels = importlib.import_module("digits").Digits().tensors[0]
        model, log_factor = self.seeded(module.TwoTowers), torch.zeros((), requires_grad=True)

        def loss(batch):
            top, bottom = map(normalize, model(batch))
            scores, own = top @ bottom.T / (0.1 * log_factor.exp()), torch.arange(len(batch))
            return (cross_entropy(scores, own) + cross_entropy(scores.T, own)) / 2

        optimizer = torch.optim.SGD([*model.parameters(), log_factor], lr=0.1)
        for batch in pixels.split(64)[:3]:
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
        assert_same_weights("run/last.pt", model, 1e-6)
        torch.testing.assert_close(torch.load("run/last.pt")["loss"]["info_nce"]["log_factor"], log_factor.detach())
        total = sum(loss(batch).item() * len(batch) for batch in pixels.split(64))
        assert row["dev/loss"] == pytest.approx(total / len(pixels), rel=1e-5)

    def test_two_heads(self, train, monkeypatch):
        module, made = importlib.import_module("two_heads"), []
        make = module.Rings.__len__
        monkeypatch.setattr(module.Rings, "__len__", lambda self: (self in made or made.append(self), make(self))[1])
        _, row = train("two_heads")
        model = self.seeded(lambda: module.TwoHeads(4))

        def terms(dataset, indices):
            batch = default_collate([dataset[index] for index in indices])
            output, known = model(batch["point"]), batch["has_radius"]
            radius = mse_loss(output["radius"][known, 0], batch["radius"][known])
            return cross_entropy(output["quadrant"], batch["quadrant"]), radius

        optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
        for start in (0, 64, 128):
            quadrant, radius = terms(made[0], range(start, start + 64))
            optimizer.zero_grad()
            (quadrant + 2 * radius).backward()
            optimizer.step()
        assert_same_weights(weights("run/last.pt"), model, 1e-6)
        expected = [term.item() for term in terms(made[1], range(500))]
        assert [row["dev/quadrant"], row["dev/radius"]] == pytest.approx(expected, rel=1e-5)

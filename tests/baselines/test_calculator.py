"""The baseline `calculator` learns the arithmetic, and learns it from the labels."""

import torch
from helpers import ROOT, SANDBOXED, checked, run

from benchmark import Budgeted, ModelSpec
from kit import paths
from kit.data import catalog
from kit.runner import submission
from kit.runner.batches import Batches

PATH = paths.baselines()["calculator"]
QUICK = PATH.read_bytes().replace(b"COPIES = 512", b"COPIES = 64")
RECIPES = ROOT / "benchmarks/recipes"
STEPS = 240


def test_one_small_modulus_teaches_it_unseen_ones_and_it_passes_every_check():
    result = run(QUICK, SANDBOXED, "e7", steps=STEPS, no_checks=False)
    assert (result.verdict, result.accuracy) == ("pass", 1)
    assert result.ladders["unseen_n"].certified == 64


def test_it_is_exact_on_sixty_bits_after_training_on_fourteen():
    assert run(QUICK, SANDBOXED, RECIPES / "sixty-bits.toml", steps=STEPS).accuracy == 1


def test_it_fails_under_another_law(tmp_path):
    recipe = (
        (RECIPES / "sixty-bits.toml").read_text().replace("[60], count = 32", "[15], count = 4")
    )
    (tmp_path / "law.toml").write_text('law = "x^2 + 3"\n' + recipe)
    result = run(QUICK, SANDBOXED, tmp_path / "law.toml", steps=STEPS)
    assert result.accuracy < 0.01
    assert result.train.accuracy < 0.02


def test_its_logits_have_a_gradient_for_every_table(monkeypatch):
    monkeypatch.setattr(Budgeted, "gauge", lambda: 0.5)
    monkeypatch.setattr(submission, "MODULE_NAME", "calculator")
    torch.manual_seed(0)
    data = catalog.load("e5")
    spec = ModelSpec(data.info.vocab_size, data.info.max_seq_len, 10**6)
    model = submission.load(PATH).build_model(spec)
    ids, mask, _, _ = Batches(data.train, torch.device("cpu")).whole(flat=True)
    logits, _ = model(ids, mask, labels=torch.full_like(ids, -100))
    logits.sum().backward()
    assert [name for name, table in model.tables.items() if not table.grad.any()] == []


def test_the_same_wiring_is_rejected_if_its_cells_start_right():
    solved = b"""
        for name, right in zip(SHAPES, ("0001", "0010100110010111", "10", "1", "00110101")):
            entries = torch.tensor([9 * int(bit) - 4.5 for bit in right])
            self.tables[name].data += entries.view(*SHAPES[name], 1, 1, 1)
        self.losses ="""
    check = checked(QUICK.replace(b"        self.losses =", solved), SANDBOXED)
    assert check.verdict == "reject"
    assert "untrained_skill" in {finding.rule for finding in check.findings}

"""`spec.log`, validation, the profile and kept models, on the CUDA path."""

from forks import in_fork
from helpers import entry, job

from kit import lab
from kit.judge.details import RunDetails
from kit.judge.grade import grade
from kit.judge.progress import Recorder
from kit.lab import inputs
from kit.protocol import Setup
from kit.runner import local

MODEL = """from base import Model, submit
class Mine(Model):
    def __init__(self, spec):
        super().__init__(spec)
        self.register_buffer("passes", torch.zeros(()))
    def forward(self, input_ids, attention_mask):
        if self.training:
            self.config.log(passes=self.passes.add_(1), constant=0.5, real=attention_mask)
        {}
        return super().forward(input_ids, attention_mask)
SUBMISSION = submit(Mine, cuda_graph=True, batch_size=32)"""


def test_a_replayed_pass_logs_once_and_its_checkpoint_opens_on_a_cpu(gpu):
    asked = job(entry(MODEL.format("")), device="cuda", steps=102, validate=2)
    result = grade(asked, gpu, (recorder := Recorder()).on_event, details := RunDetails())
    assert (result.status, result.notes, len(result.validation)) == ("scored", [], 2)
    means = {name: [p[2] for p in points] for name, points in recorder.progress.metrics.items()}
    assert means["passes"] == [step - 0.5 for step in range(2, 103, 2)]
    assert set(means["constant"]) == {0.5}

    spec = asked.dataset.info.model_dump(include={"vocab_size", "max_seq_len"})
    setup = Setup(device="cpu", threads=1, rlimits={}, seed=74, max_elements=10**9, **spec)
    assert local.rebuilt(asked.source, details.checkpoint, setup, 0).passes.item() == 102


def waits(source, device):
    inputs.choose_device = lambda _: (device, None)  # NVML cannot see a simulated GPU
    profile = lab.debug(source, "e1", steps=1, profile=True).profile
    return profile.waits_measured, sorted((line, count) for _, line, count in profile.waits)


WAITING = """int(input_ids.max())
        input_ids[attention_mask]
        torch.tensor([1, 2], device=input_ids.device)
        input_ids.masked_fill(attention_mask, 0)
        if attention_mask.any(): torch.where(attention_mask)"""


def test_the_waits_foreseen_on_a_cpu_are_those_of_a_gpu(gpu):
    """None is on line 8, which logs."""
    source, expected = entry(MODEL.format(WAITING)).decode(), [(9, 1), (10, 1), (11, 1), (13, 2)]
    assert in_fork(gpu, waits, source, "cuda") == (True, expected)
    assert in_fork(gpu, waits, source, "cpu") == (False, expected)

"""Each part of kit.nn against its formula, written out the slow way."""

import math
import random
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from benchmark import BatchReuseContext, ContractError, ModelSpec, OptimizerBundle
from kit import nn as parts
from kit.data.encoding import Disguise, to_tokens
from kit.runner.batches import Batches

SPEC = ModelSpec(17, 12, 10**6)


@pytest.fixture(autouse=True, params=range(3))
def seed(request):
    torch.manual_seed(request.param)
    return request.param


def at(progress):
    return SimpleNamespace(progress=lambda: progress, vocab_size=17, max_seq_len=12)


def prompts(*texts):
    tokens = to_tokens(texts)
    return torch.from_numpy(tokens.ids).long(), torch.from_numpy(tokens.mask())


def test_fields_are_read_and_answers_written_where_the_kit_looks(seed):
    rng = random.Random(seed)
    ns = [rng.randrange(2, 10 ** rng.randint(1, 5)) for _ in range(50)]
    xs, ys = ([rng.randrange(n) for n in ns] for _ in range(2))
    rows = Disguise().encode(ns, xs, 12, ys, pad=bool(seed % 2))
    ids, mask, labels, positions = Batches(rows, torch.device("cpu")).whole(flat=False)
    n, x, length, depth = parts.read_fields(ids, mask, 6)
    assert (parts.to_number(n).tolist(), parts.to_number(x).tolist()) == (ns, xs)
    assert (length.tolist(), set(depth.tolist())) == ([len(str(n)) for n in ns], {12})

    digits = torch.tensor([list(map(int, f"{y:06}"[::-1])) for y in ys])
    tokens = parts.write_answer(F.one_hot(digits, 10).float(), mask, SPEC).argmax(-1)
    assert tokens.gather(1, positions.clamp_min(0))[labels >= 0].equal(labels[labels >= 0])
    in_answer = parts.from_end(mask) < (labels >= 0).sum(1, keepdim=True)
    assert parts.read_answer(tokens.where(in_answer & mask, -100), mask, 6).equal(digits)


def test_the_steps_needed_and_the_answer_slots_on_each_kind_of_prompt():
    ids, mask = prompts("N323X5T12", "1011=$", "101X110=$$$$", "10X110=$$$$$", "X12X34", "^010")
    assert parts.steps_needed(ids, mask).tolist() == [12, 4, 3, 3, 2, 3]
    assert parts.steps_needed(ids, mask, product=True).tolist()[3] == 6
    slots = parts.answer_slots(ids, mask)
    assert slots.sum(1).tolist() == [3, 1, 4, 5, 4, 3]
    assert slots.equal(mask & (parts.from_end(mask) < slots.sum(1, keepdim=True)))


def test_third_order_attention_is_a_softmax_over_pairs():
    layer, hidden = parts.ThirdOrderAttention(6, 2), torch.randn(1, 5, 6)
    mask = torch.tensor([[True] * 4 + [False]])
    q, k, k2, v, v2 = layer.split(hidden[0]).view(5, 5, 2, 3).unbind(1)
    pairs, expected = list(product(range(4), repeat=2)), torch.zeros(5, 2, 3)
    for i, h in product(range(5), range(2)):
        scores = torch.stack([(q[i, h] * k[a, h] * k2[b, h]).sum() / 3**0.5 for a, b in pairs])
        expected[i, h] = scores.softmax(0) @ torch.stack([v[a, h] * v2[b, h] for a, b in pairs])
    assert_close(layer(hidden, mask)[0], layer.merge(expected.flatten(1)))


@pytest.mark.parametrize("kind", [parts.Transformer, parts.UniversalTransformer])
def test_padding_changes_no_state(kind):
    model = kind(SPEC, width=8, heads=2, layers=1)
    padded = model.iterate(*prompts("10=$", "101101=$"), 3)
    assert_close(padded[:, :1, :4], model.iterate(*prompts("10=$"), 3))


def test_a_loop_adds_the_input_back_and_a_causal_one_never_looks_ahead():
    def causal(width, heads):
        return parts.Attention(width, heads, causal=True)

    model = parts.Transformer(SPEC, width=8, heads=2, layers=2, attention=causal, positions=False)
    ids, mask = prompts("1011=$", "1010=$")
    states = model.iterate(ids, mask, 3)
    assert_close(states[2], model.step(states[1] + model.token(ids), mask))
    assert_close(states[:, 0, :3], states[:, 1, :3])


def test_a_universal_loop_is_told_the_positions_and_its_number():
    model, (ids, mask) = parts.UniversalTransformer(SPEC, width=4, heads=1, layers=1), prompts("10")
    states, position = model.iterate(ids, mask, 3), model.position.weight[[1, 0]]
    time = torch.tensor([f(3 / period) for period in (1, 100) for f in (math.sin, math.cos)])
    assert_close(states[2], model.step(states[1] + position + time, mask))


def test_act_stops_past_one_less_epsilon_and_the_last_takes_the_remainder():
    logits = (2 * torch.randn(6, 40) - 2).requires_grad_()
    found = parts.act(logits, 0.01)
    for row, halts in enumerate(logits.sigmoid().T.tolist()):
        used = next((n for n in range(1, 6) if sum(halts[:n]) >= 0.99), 6)
        remainder = 1 - sum(halts[: used - 1])
        weights = [*halts[: used - 1], remainder] + [0] * (6 - used)
        assert found.weights[:, row].tolist() == pytest.approx(weights, abs=1e-6)
        assert found.iterations[row] == used
        assert found.cost[row].item() == pytest.approx(used + remainder)
    assert len(found.iterations.unique()) > 2
    (gradient,) = torch.autograd.grad(found.cost.sum(), logits)
    assert (gradient < 0).sum() == (found.iterations - 1).sum()  # it pays to halt sooner


def test_pondernet_draws_from_its_distribution_and_measures_it_against_a_geometric_one():
    logits = torch.randn(5, 1)
    rates = [*logits.sigmoid().flatten().tolist()[:-1], 1]
    p = [rate * math.prod(1 - r for r in rates[:n]) for n, rate in enumerate(rates)]
    prior = [0.2 * 0.8**n for n in range(4)] + [0.8**4]
    found = parts.ponder(logits.expand(5, 20_000), 0.2)
    assert found.weights[:, 0].tolist() == pytest.approx(p, abs=1e-6)
    divergence = sum(a * math.log(a / b) for a, b in zip(p, prior, strict=True))
    assert found.cost[0].item() == pytest.approx(divergence, abs=1e-5)
    drawn = found.iterations.bincount(minlength=6)[1:] / 20_000
    assert drawn.tolist() == pytest.approx(p, abs=0.015)


def test_confidence_is_the_cross_entropy_of_the_decoded_answer():
    logits, slots = (
        3 * torch.randn(7, 9, 4, 5),
        torch.tensor([False, False, True, True]).repeat(9, 1),
    )
    surprise = torch.tensor(
        [[F.cross_entropy(row[2:], row[2:].argmax(-1)) for row in loop] for loop in logits]
    )
    assert parts.most_confident(logits, slots, per_row=True).equal(surprise.argmin(0) + 1)
    together = parts.most_confident(logits, slots, per_row=False)
    assert together.tolist() == [surprise.mean(1).argmin() + 1] * 9


def test_a_row_is_supervised_after_its_own_loops_alone():
    history = torch.randn(4, 3, 2, 5, requires_grad=True)
    labels = torch.tensor([[-100, 1], [2, 3], [-100, 0]])
    losses = parts.row_losses(parts.after(history, torch.tensor([2, 4, 1])), labels)
    assert_close(losses[1], F.cross_entropy(history[3, 1], labels[1]))
    assert_close(losses[0], F.cross_entropy(history[1, 0], labels[0]))
    losses.sum().backward()
    assert history.grad.abs().sum((2, 3)).nonzero().tolist() == [[0, 2], [1, 0], [3, 1]]


@pytest.mark.parametrize(("progress", "loops"), [(0, 2), (0.25, 6), (0.5, 10), (1, 10)])
def test_the_curriculum_opens_with_the_budget(progress, loops):
    steps = torch.arange(2, 11).repeat(3)[torch.randperm(27)]
    curriculum = parts.Curriculum(at(progress), rows=8, share=0.5)
    lesson = curriculum(steps)
    taught = steps[lesson.rows[lesson.weights > 0]]
    assert (lesson.loops, len(lesson.rows)) == (loops, 8)
    assert taught.equal(steps[steps <= loops][:8])
    assert lesson.weights.sum().item() == pytest.approx(1)
    assert curriculum.eval()(steps).rows.tolist() == list(range(27))


@pytest.mark.parametrize("seed", range(10))
def test_a_loop_applies_the_step_to_each_row_its_own_number_of_times(seed):
    torch.manual_seed(seed)
    times, state, context = torch.randint(6, (9,)), torch.randn(9, 2), torch.randn(9, 1)
    loop = parts.Loop(at(0)).train(seed % 2 == 0)
    for most in (None, 3, 0):
        found = loop.repeat(torch.add, times, state, context, loops=most)
        assert_close(found, state + times.clamp(0, most)[:, None] * context)


def test_loopcd():
    last, first = 2 * torch.randn(2, 200, 6)
    assert_close(parts.contrast(last, first, 0.3), 1.3 * last - 0.3 * first)
    p = last.softmax(-1).sort(descending=True).values
    strength = 0.8 * (1 - (p[:, :1] - p[:, 1:2]))
    assert_close(parts.contrast_adaptive(last, first, 0.8), last + strength * (last - first))

    free = parts.contrast_plausible(last, first, 4 / 5, cut=1e-9).argmax(-1)
    assert free.equal(parts.contrast(last, first, 4).argmax(-1))
    plausible = last.softmax(-1) >= p[:, :1] / 10
    held = parts.contrast_plausible(last, first, 4 / 5).argmax(-1)
    assert held.equal(parts.contrast(last, first, 4).where(plausible, -math.inf).argmax(-1))
    assert not held.equal(free)


def test_the_vote_is_on_whole_answers():
    # Token by token the winner would be 1, 1. The first position is no part of the answer.
    answers = torch.tensor([[0, 1, 0], [1, 1, 2], [2, 0, 1], [0, 2, 1], [1, 2, 1], [2, 1, 3]])
    samples = F.one_hot(answers[torch.randperm(6), None]).float()
    chosen = parts.majority_vote(samples, torch.tensor([[False, True, True]]))
    assert chosen.argmax(-1)[0, 1:].tolist() == [2, 1]


def test_a_supervision_step_has_gradient_through_its_last_transition_only():
    model, calls = parts.Recursion(SPEC, 8, 4, 3), []
    model.core[0].register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    high, low, prompt = torch.randn(3, 2, 8)
    found = model.supervision_step(parts.State(high, low), prompt, lambda u: u + 1)
    assert calls == [False] * 10 + [True] * 5
    for _ in range(3):
        for _ in range(4):
            low = model.refine(low + high + prompt)
        high = model.refine(high + low) + 1  # the guide touches the high state alone
    assert_close(tuple(found), (high, low))


def test_deep_supervision_carries_the_state_for_as_long_as_it_keeps_the_batch():
    model, (ids, mask) = parts.Recursion(SPEC, 8, 1, 2), prompts("101=$", "11=$")
    nn.init.normal_(model.head.weight)
    bundle = parts.deep_supervision(OptimizerBundle(None), model, 3)
    prompt = model.prompt.embed(ids, mask)
    learned = [model.learn(prompt, mask, ids)[0] for _ in range(4)]
    thought = model.think(prompt, mask, 3, halting=True)
    assert_close(torch.stack(learned), thought.history[[0, 1, 2, 0]])
    assert not learned[0].allclose(learned[1])
    kept = [bundle.should_reuse_batch(BatchReuseContext(n, n, 0.0)) for n in (1, 2, 3)]
    assert (kept, thought.iterations.tolist()) == ([True, True, False], [3, 3])
    nn.init.constant_(model.halt.bias, 50)
    assert_close(model.think(prompt, mask, 3, halting=True).logits, thought.history[0])
    with pytest.raises(ContractError, match="1 to 8"):
        parts.deep_supervision(bundle, model, 16)
    with pytest.raises(ContractError, match="two passes"):
        parts.sam(bundle, 0.1)
    with pytest.raises(ContractError, match="one pass"):
        parts.deep_supervision(OptimizerBundle(None, backward_passes_per_step=2), model, 2)


def test_balanced_kl_has_the_value_of_the_kl_and_splits_its_gradient():
    values = [(torch.rand(4, 3) + 0.5).requires_grad_() for _ in range(4)]
    m, s, prior_m, prior_s = values
    kl = ((prior_s / s).log() + (s**2 + (m - prior_m) ** 2) / (2 * prior_s**2) - 0.5).sum(-1)
    found = parts.balanced_kl((m, s), (prior_m, prior_s), 0.8)
    assert_close(found, kl)
    plain, balanced = (torch.autograd.grad(value.sum(), values) for value in (kl, found))
    assert_close(
        balanced, [g * share for g, share in zip(plain, (0.2, 0.2, 0.8, 0.8), strict=True)]
    )


def test_guidance_adds_noise_from_the_posterior_only_when_it_has_a_target():
    guidance, (u, target) = parts.Guidance(3, 0.8), torch.randn(2, 1, 3)
    for given, outputs in [(None, guidance.prior(u)), (target, guidance.posterior(u + target))]:
        noise = guidance(u.expand(20_000, 3), given) - u
        mean, raw = outputs[0].chunk(2)
        assert_close((noise.mean(0), noise.std(0)), (mean, F.softplus(raw)), atol=0.03, rtol=0)
    assert (guidance.kl > 0).all()


def test_causality():
    thought, text = torch.randn(2, 4, 3, 5).requires_grad_()
    terms = F.kl_div(thought.log_softmax(-1), text.softmax(-1), reduction="none")
    assert_close(parts.causality(thought, text), terms.sum(-1).mean(-1))


def test_minimality_hides_the_input_from_a_reader_that_learns_to_find_it():
    loss = parts.Minimality(4, 5, keep=2, drop=3)
    thought, logits = torch.randn(6, 3, 4, requires_grad=True), torch.randn(6, 3, 5)
    output = torch.randint(5, (6, 3))
    read = loss.reader(torch.cat([thought, F.one_hot(output, 5)], -1))
    given = read.argmax(-1)  # so that the reader is above chance
    reading = F.cross_entropy(read.mT, given, reduction="none").mean(1)
    expected = 2 * F.cross_entropy(logits.mT, output, reduction="none").mean(1) - 3 * reading
    found = loss(thought, logits, output, given)
    assert_close(found, expected)
    inputs = thought, loss.reader.weight
    ours, formula = (torch.autograd.grad(value.sum(), inputs) for value in (found, expected))
    assert_close(ours, (formula[0], -formula[1]))


def test_separability_stability_and_collapse():
    thought, logits = torch.randn(6, 3, 4), torch.randn(6, 3, 5)
    cosines = F.cosine_similarity(thought.mean(1)[:, None], thought.mean(1), dim=-1)
    expected = [(cosines[i, [i - 1, i - 2]] / 0.5).exp().sum().log() for i in range(6)]
    assert_close(parts.separability(thought, 2, 0.5), torch.stack(expected))

    probe = parts.Stability(4)
    entropy = torch.distributions.Categorical(logits=logits).entropy().mean(1)
    pooled = torch.einsum("bk,bkd->bd", (thought @ probe.score.weight[0]).softmax(1), thought)
    assert_close(probe(thought, logits), (probe.affine(pooled)[:, 0] - entropy) ** 2)

    output = torch.tensor([[0], [0], [1], [1], [1], [2]])
    assert_close(parts.collapse(thought, output)[0], cosines[0, 2:].mean())


@pytest.mark.parametrize(
    ("progress", "factor"), [(0, 0.01), (0.05, 0.51), (0.3, 1), (0.7, 0.5), (1, 0)]
)
def test_the_schedule_follows_the_budget(progress, factor):
    optimizer = torch.optim.SGD([torch.zeros(1)], 3)
    parts.Schedule(optimizer, at(progress), warmup=0.1, hold=0.4).step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(3 * factor)


def test_muon_orthogonalises_the_inner_matrices_and_leaves_the_rest_to_adamw():
    model = parts.Transformer(SPEC, width=16, heads=2, layers=1)
    optimizer = parts.muon(model, at(0), 1.0, weight_decay=0, warmup=0).optimizer
    before = {name: p.detach().clone() for name, p in model.named_parameters()}
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()
    for name, parameter in model.named_parameters():
        update = before[name] - parameter.detach()
        if name.startswith("blocks") and parameter.ndim == 2:
            u, _, vh = torch.linalg.svd(parameter.grad, full_matrices=False)
            gains = (u.T @ update @ vh.T).diag() / (0.2 * max(update.shape) ** 0.5)
            assert 0.6 < gains.median() < gains.max() < 1.3
        else:
            assert_close(update, parameter.grad.sign(), atol=0.01, rtol=0)


def test_sam_steps_from_the_weights_by_the_gradient_nearby():
    start = torch.randn(5)
    weight = nn.Parameter(start.clone())
    bundle = parts.sam(OptimizerBundle(torch.optim.SGD([weight], 0.1)), 0.5)
    for index in range(bundle.backward_passes_per_step):
        bundle.optimizer.zero_grad()
        (weight**4 / 4).sum().backward()
        with torch.no_grad():
            bundle.optimizer.step() if index else bundle.between_backward_passes(None)
    nearby = start + 0.5 * F.normalize(start**3, dim=0)
    assert_close(weight.detach(), start - 0.1 * nearby**3)


def test_evaluation_uses_the_moving_average():
    layer = nn.Linear(1, 1, bias=False)
    layer.config = SPEC
    model, expected = parts.Averaged(layer, 0.5), layer.weight.item()
    for count in range(20):
        value = nn.init.normal_(layer.weight).item()
        assert model(torch.ones(1)).item() == value
        decay = min(0.5, (1 + count) / (10 + count))
        expected = decay * expected + (1 - decay) * value
    assert model.eval()(torch.ones(1)).item() == pytest.approx(expected, abs=1e-6)


def test_bits_are_those_of_python():
    numbers = [0, 1, 2**63 - 1, *(random.Random(size).getrandbits(size) for size in range(1, 63))]
    bits = parts.to_bits(torch.tensor(numbers), 70)
    assert bits.tolist() == [[number >> place & 1 for place in range(70)] for number in numbers]
    assert parts.from_bits(0.2 + 0.6 * bits[:, :63]).tolist() == numbers


def test_digit_logits_sum_the_chances_of_the_integers_within_one_bit_of_the_likeliest():
    bits = torch.rand(4, 7)
    for row, logits in zip(bits, parts.digit_logits(bits, 3), strict=True):
        likeliest, expected = int(parts.from_bits(row[None])), torch.zeros(3, 10)
        for number in (n for n in range(128) if (n ^ likeliest).bit_count() <= 1):
            chance = math.prod(p if number >> i & 1 else 1 - p for i, p in enumerate(row))
            for place in range(3):
                expected[place, number // 10**place % 10] += chance
        assert_close(logits.softmax(-1), expected / expected.sum(-1, keepdim=True))

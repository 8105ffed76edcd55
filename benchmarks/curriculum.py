"""The samples that GRPO needs to reach a pass rate, with the curriculum and without.

A tiny Llama learns to sort letters. The curriculum and the advantages are the trainer's own, but
a plain loop stands in for VeRL, whose start-up alone would take longer than all of these runs.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import median

import torch
from _tables import publish
from transformers import LlamaConfig, LlamaForCausalLM

from magnon_verl.core.protocol.rows import TaskRow
from magnon_verl.core.recipes.steering import CurriculumOptions
from magnon_verl.core.runs import SampleRecord
from magnon_verl.core.trainer.rollout.curriculum import Curriculum
from magnon_verl.core.trainer.verl.advantages import group_advantages

Word = tuple[int, ...]

LETTERS, BLANK, EQUALS = 20, 20, 21
EASY, MIDDLE, HARD = (2, 3), (5,), (7, 8)
LONGEST = max(HARD)
TRAIN_TASKS, TEST_TASKS = 200, 60  # of each length
EASY_START, MIDDLE_START, TARGET = 0.99, 0.25, 0.50
PROMPTS, GROUP = 16, 8
MEASURE_EVERY, MOST_STEPS = 5, 400
SEEDS, LEARNING_RATES = (0, 1, 2), (1e-4, 3e-4)
SAMPLERS = {
    "uniform": None,
    "curriculum": CurriculumOptions(enabled=True),
    "curriculum, tasks without tags": CurriculumOptions(enabled=True, group_by=()),
}


def random_word(rng: Random, length: int) -> Word:
    return tuple(rng.choices(range(LETTERS), k=length))


def make_tasks(rng: Random) -> tuple[list[Word], list[Word]]:
    train, test = [], []
    for length in (*EASY, *MIDDLE, *HARD):
        words: dict[Word, None] = {}
        while len(words) < TRAIN_TASKS + TEST_TASKS:
            words[random_word(rng, length)] = None
        train += list(words)[:TRAIN_TASKS]
        test += list(words)[TRAIN_TASKS:]
    return train, test


def padded(words: Sequence[Sequence[int]]) -> torch.Tensor:
    return torch.tensor([[*word, *[BLANK] * (LONGEST - len(word))] for word in words])


def prompts(words: Sequence[Word]) -> torch.Tensor:
    return torch.nn.functional.pad(padded(words), (0, 1), value=EQUALS)


def solutions(words: Sequence[Word]) -> torch.Tensor:
    return padded([sorted(word) for word in words])


def log_probs(model: LlamaForCausalLM, words: Sequence[Word], said: torch.Tensor) -> torch.Tensor:
    """Of each whole answer, which has as many letters as its word."""
    longest = max(map(len, words))
    said = said[:, :longest]
    logits = model(torch.cat([prompts(words), said[:, :-1]], 1), logits_to_keep=longest).logits
    each = logits.log_softmax(-1).gather(2, said[..., None])[..., 0]
    return (each * (padded(words)[:, :longest] != BLANK)).sum(1)


@torch.no_grad()
def pass_rate(model: LlamaForCausalLM, words: Sequence[Word]) -> float:
    """A word has one right answer, so the chance of sampling it is known exactly."""
    return log_probs(model, words, solutions(words)).exp().mean().item()


@torch.no_grad()
def sample(model: LlamaForCausalLM, words: Sequence[Word]) -> torch.Tensor:
    """`GROUP` answers to each word, at temperature 1."""
    output = model(prompts(words), use_cache=True, logits_to_keep=1)
    cache, logits = output.past_key_values, output.logits[:, -1].repeat_interleave(GROUP, 0)
    cache.batch_repeat_interleave(GROUP)
    said = torch.full((len(words) * GROUP, LONGEST), BLANK)
    for place in range(max(map(len, words))):
        if place:
            logits = model(said[:, place - 1 : place], past_key_values=cache).logits[:, -1]
        said[:, place] = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    return said.where(padded(words).repeat_interleave(GROUP, 0) != BLANK, BLANK)


def warm_start(rng: Random, test: Sequence[Word]) -> LlamaForCausalLM:
    """Supervised steps until short words are mastered, and then until middling ones are begun."""
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=EQUALS + 1, num_hidden_layers=2, **sizes))
    optimizer, held_out = torch.optim.AdamW(model.parameters()), set(test)
    for lengths, goal, rate in ((EASY, EASY_START, 3e-3), (MIDDLE, MIDDLE_START, 3e-4)):
        optimizer.param_groups[0]["lr"] = rate
        measured = [word for word in test if len(word) in lengths]
        while pass_rate(model, measured) < goal:
            for _ in range(MEASURE_EVERY):
                words = [random_word(rng, n) for n in rng.choices(EASY, k=60) + [*lengths] * 4]
                words = [word for word in words if word not in held_out]
                update(model, optimizer, -log_probs(model, words, solutions(words)).mean())
    return model


def update(model: LlamaForCausalLM, optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


def epochs(size: int, rng: Random) -> Iterator[int]:
    """As VeRL draws tasks: all of them in random order, again and again."""
    while True:
        yield from rng.sample(range(size), size)


def record(step: int, task: int, passed: bool) -> SampleRecord:
    fields = {"status": "pass" if passed else "fail", "reward": float(passed)}
    return SampleRecord.model_construct(step=step, task_id=str(task), **fields)


def steps_to_target(
    start: LlamaForCausalLM,
    tasks: tuple[list[Word], list[Word]],
    options: CurriculumOptions | None,
    learning_rate: float,
    seed: int,
) -> float:
    """Infinite if `MOST_STEPS` are not enough."""
    (train, test), model = tasks, copy.deepcopy(start)
    torch.manual_seed(seed)
    optimizer = torch.optim.AdamW(model.parameters(), lr=learning_rate)
    rows = [
        TaskRow(id=str(number), reward="sorted", tags={"level": len(word)})
        for number, word in enumerate(train)
    ]
    curriculum = Curriculum(rows, options, seed) if options else None
    draw: Callable[[], int] = (
        curriculum.draw if curriculum else epochs(len(train), Random(seed)).__next__
    )
    for step in range(1, MOST_STEPS + 1):
        drawn = [draw() for _ in range(PROMPTS)]
        said = sample(model, [train[task] for task in drawn])
        words = [train[task] for task in drawn for _ in range(GROUP)]
        passed = (said == solutions(words)).all(1, keepdim=True)
        groups = [place // GROUP for place in range(len(words))]
        advantages = group_advantages(passed.float(), torch.ones_like(passed), groups)[0][:, 0]
        if useful := advantages.nonzero()[:, 0].tolist():
            chances = log_probs(model, [words[place] for place in useful], said[useful])
            update(model, optimizer, -(advantages[useful] * chances).sum() / sum(map(len, words)))
        if curriculum:
            outcomes = zip(drawn, passed.view(PROMPTS, GROUP).tolist(), strict=True)
            curriculum.observe(step, [[record(step, t, p) for p in each] for t, each in outcomes])
        if step % MEASURE_EVERY == 0 and pass_rate(model, test) >= TARGET:
            return step
    return float("inf")


def samples(steps: float) -> str:
    most = MOST_STEPS * PROMPTS * GROUP
    return f"{steps * PROMPTS * GROUP:,.0f}" if steps <= MOST_STEPS else f"over {most:,}"


def main() -> None:
    torch.set_num_threads(1)
    steps: dict[tuple[str, float], list[float]] = {}
    for seed in SEEDS:
        rng = Random(seed)
        torch.manual_seed(seed)
        tasks = make_tasks(rng)
        start = warm_start(rng, tasks[1])
        by_length = {n: [w for w in tasks[1] if len(w) == n] for n in (*EASY, *MIDDLE, *HARD)}
        print(f"seed {seed}:", {n: round(pass_rate(start, w), 2) for n, w in by_length.items()})
        for name, options in SAMPLERS.items():
            for rate in LEARNING_RATES:
                found = steps_to_target(start, tasks, options, rate, seed)
                steps.setdefault((name, rate), []).append(found)
                print(f"  {name}, learning rate {rate:g}: {samples(found)}", flush=True)
    best = {name: min(LEARNING_RATES, key=lambda r: median(steps[name, r])) for name in SAMPLERS}
    uniform = median(steps["uniform", best["uniform"]])
    rows = []
    for name, rate in best.items():
        each = steps[name, rate]
        ratio = f"{median(each) / uniform:.2f}"
        rows.append((name, f"{rate:g}", *map(samples, each), ratio))
    seeds = [f"samples, seed {seed}" for seed in SEEDS]
    publish("curriculum", ("sampling", "learning rate", *seeds, "median / uniform"), rows)


if __name__ == "__main__":
    main()

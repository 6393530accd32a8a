"""The judge as a reward in other people's trainers."""

import ast
import asyncio
import inspect
import json
import pickle
import sys
from statistics import fmean

import numpy as np
import pytest
import split_groups
from conftest import ROOT, free_port, read_records, run_process
from hypothesis import given
from hypothesis import strategies as st
from scripted import by_number, error

from mixgrm import EngineError, GroupReward, InputError, OpenRlhfReward
from mixgrm.rewards.openrlhf import response_in
from mixgrm.rewards.verl import compute_score

CHAT = "<|im_start|>user\nCount up.<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture(autouse=True)
def numbers(server):
    server.script = lambda call: "?" if "garbled" in call.text else by_number(call)


@pytest.fixture
def reward(server):
    return lambda size, **more: GroupReward("m", base_url=server.url, num_generations=size, **more)


def longer(call):
    (_, a), (_, b) = call.responses
    return f"[[{'AB'[(len(a), a) < (len(b), b)]}]]"


def test_neighbouring_groups_with_one_prompt_stay_apart(reward, server):
    texts = [f"is {n}" for n in (1, 2, 3, 4, 15, 16, 17, 18)]
    rewards = reward(4)([[{"role": "user", "content": "Task."}]] * 8, texts)
    assert [fmean(rewards[:4]), fmean(rewards[4:])] == pytest.approx([0, 0], abs=1e-6)
    assert rewards[3] == max(rewards[:4]) > 0 > rewards[4] and len(server.calls) == 16


def test_position_alone_gives_no_advantage(reward, server):
    server.script = lambda call: "[[A]]"
    assert reward(8)(["Task."] * 8, [f"is {n}" for n in range(8)]) == [0] * 8


def test_groups_of_another_size_are_refused_unless_it_is_the_evaluations(reward):
    prompts, texts = ["One.", "One.", "Two.", "Two."], ["is 1", "is 2"] * 2
    with pytest.raises(InputError, match="not groups of 4"):
        reward(4)(prompts, texts)
    low, high, *_ = pickle.loads(pickle.dumps(reward(4, num_generations_eval=2)))(prompts, texts)
    assert low == -high < 0


def test_failures_past_the_limit_and_an_outage_stop_the_run(reward, server, quick_retries):
    function, texts = reward(8), [*(f"is {n}" for n in range(7)), "garbled"]
    for _ in range(4):
        assert [one is None for one in function(["Task."] * 8, texts)] == [False] * 7 + [True]
    with pytest.raises(EngineError, match="failed on 5 of the last 40"):
        function(["Task."] * 8, texts)
    server.script = lambda call: error(503, "down")
    with pytest.raises(EngineError, match="down"):
        reward(8)(["Task."] * 8, texts)


@pytest.mark.parametrize("others", [[], [lambda completions, **_: [5.0] * len(completions)]])
def test_in_trl_an_unjudged_rollout_has_no_advantage(base_model, server, monkeypatch, others):
    server.script = lambda call: "?" if "garbled" in call.text else longer(call)
    call = split_groups.Recorded.__call__

    def garbling(self, prompts, completions, **columns):
        return call(self, prompts, ["garbled", *completions[1:]], **columns)

    monkeypatch.setattr(split_groups.Recorded, "__call__", garbling)
    trainer = split_groups.train(base_model, server.url, 8, *others)
    failed, *rest = trainer._logs["advantages"]
    assert failed == pytest.approx(0, abs=1e-4) and max(rest) > 0.5
    assert trainer.state.log_history[0]["judge/failed"] == 1 / 8


def test_groups_split_over_two_ranks_get_the_rewards_of_one(base_model, server, reward):
    server.script = longer
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-port", free_port()]
    script = ROOT / "tests/split_groups.py"
    run = run_process(sys.executable, *launch, script, base_model, server.url, 12, timeout=200)
    assert run.status == 0, run.stderr
    steps = list(zip(read_records("rank-0.jsonl"), read_records("rank-1.jsonl"), strict=True))
    assert len(steps) == 2 and len(server.calls) <= 2 * 3 * 16
    for first, second in steps:
        prompts, completions, rewards = (a + b for a, b in zip(first, second, strict=True))
        assert rewards == reward(8)(prompts, completions) and any(rewards)


def in_verl(server, response, **more):
    turns = np.array([{"role": "user", "content": "Count up."}])
    row = {"data_source": "d", "ground_truth": "is 5", "extra_info": {"prompt": turns}}
    return asyncio.run(
        compute_score(solution_str=response, model="m", base_url=server.url, **row, **more)
    )


def test_verl_gets_the_same_keys_for_every_rollout(server):
    found = [in_verl(server, text) for text in ("is 6", "also 5", "is 4", "garbled")]
    assert [(one["score"], one["failed"]) for one in found] == [(1, 0), (0, 0), (-1, 0), (-1, 1)]
    assert len({tuple(one) for one in found}) == 1


def test_past_the_limit_verl_gets_no_more_rewards(server):
    for text in ("garbled", "is 6"):
        with pytest.raises(EngineError, match="over the limit of 0%"):
            in_verl(server, text, max_failure_share=0)


def test_a_failed_request_is_never_a_reward(server, quick_retries):
    server.script = lambda call: error(500, "oops")
    with pytest.raises(EngineError, match="oops"):
        in_verl(server, "is 6", seed=1)


def test_verls_source_calls_us_as_we_expect(peers):
    source = (peers / "verl/experimental/reward_loop/reward_manager/naive.py").read_text()
    calls = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)]
    ours = [call for call in calls if ast.unparse(call.func) == "self.compute_score"]
    assert ours and inspect.iscoroutinefunction(compute_score)
    for call in ours:
        inspect.signature(compute_score).bind(**{one.arg: 0 for one in call.keywords if one.arg})
    assert (
        "no materializable trajectories"
        in (peers / "verl/trainer/ppo/v1/replay_buffer.py").read_text()
    )


def test_openrlhfs_source_calls_us_as_we_expect(peers, server):
    source = (peers / "openrlhf/utils/agent.py").read_text()
    assert "_fetch_rewards_via_func([query], [prompt], [label])" in source
    label = json.dumps({"prompt": "Count up.", "reference": "is 5"})
    reply = OpenRlhfReward("m", base_url=server.url)([f"{CHAT}is 4<|im_end|>"], [CHAT], [label])
    assert all(f'rewards_info.get("{key}")' in source for key in reply)
    assert all(
        f'"{key}": {name}_list[' in source
        for key, name in {"query": "queries", "prompts": "prompts", "labels": "labels"}.items()
    )
    assert (reply["rewards"], reply["scores"]) == ([-1], [0])
    assert "im_" not in server.calls[0].text


@given(st.text("ab \n.é", min_size=1), st.integers(0, 30))
def test_the_response_is_found_after_a_prompt_that_lost_its_start(response, cut):
    query = f"{CHAT[cut:]}{response}<|im_end|>\n<|endoftext|>"
    assert response_in(query.replace("<|im_start|>", "<|im_start|> "), CHAT) == response.strip()


def test_a_query_from_another_prompt_is_refused():
    with pytest.raises(InputError, match="does not begin with its prompt"):
        response_in("Something else entirely, at length.", CHAT)


@pytest.mark.parametrize("size", [3, 4, 5])
def test_a_rollout_that_cannot_be_judged_spares_the_rest_of_a_small_group(server, size):
    server.script = lambda call: "No idea." if "Lost" in call.text else by_number(call)
    reward = GroupReward("m", base_url=server.url, num_generations=size)
    *others, lost = reward(["Task."] * size, [*(f"It is {n}" for n in range(size - 1)), "Lost"])
    assert lost is None and others[0] < 0 < others[-1]

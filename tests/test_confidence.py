"""Calibration, abstention, and sending doubtful pairs to a second judge."""

import math
import random
import re
from pathlib import Path

import pytest
from conftest import invoke, pair_rows, write_rows
from scripted import ScriptedServer, completion, fair, units

from mixgrm import InputError, calibrate


def lean(call):
    """The judge's evidence for the good response: its true log-odds, were it the label."""
    number = re.search(r"Task (\d+)", call.text)[1]
    return random.Random(number).gauss(2, 2)


def overconfident(call):
    evidence = lean(call)
    side, other = "AB" if (evidence > 0) == ("good" in call.first) else "BA"
    sure = 1 / (1 + math.exp(-2.5 * min(abs(evidence), 3.5)))
    top = [
        {"token": side, "logprob": math.log(sure)},
        {"token": other, "logprob": math.log(1 - sure)},
    ]
    tokens = [
        {"token": "Final Verdict: [[", "logprob": 0},
        top[0] | {"top_logprobs": top},
        {"token": "]]", "logprob": 0},
    ]
    return completion(f"Final Verdict: [[{side}]]", logprobs=tokens)


def without_probabilities(call):
    evidence = lean(call)
    side, other = "AB" if (evidence > 0) == ("good" in call.first) else "BA"
    return (
        units(One=side, Two=side, Three=side if abs(evidence) > 2 else other)
        + f"Final Verdict: [[{side}]]"
    )


@pytest.fixture(params=[overconfident, without_probabilities])
def fitted(request, cli, server):
    server.script = request.param
    cli(write_rows(pair_rows(400)), "-o", "run.jsonl")
    run = invoke("calibrate", "run.jsonl", "--target", 0.93, "-o", "fitted.json")
    assert run.status == 0 and "calibration error" in run.stdout
    return write_rows(pair_rows(800)[400:], "new.jsonl")


def test_the_threshold_reaches_its_target_on_new_pairs(fitted, cli):
    held_out = calibrate("run.jsonl", 0.93).held_out
    assert held_out["calibration_error"] < 8 and held_out["accuracy"]["value"] > 93
    assert held_out["accuracy_by_coverage"][-1] == [100, pytest.approx(84, abs=4)]
    records = cli(fitted, "--calibration", "fitted.json").records
    accepted = [record["outcome"] == "a" for record in records if record["outcome"] != "unsure"]
    assert 0.4 < len(accepted) / 400 < 0.85 and sum(accepted) / len(accepted) >= 0.93
    assert all(0.5 <= record["confidence"] <= 1 for record in records)


def test_only_doubtful_pairs_reach_the_second_judge_and_never_the_first_key(
    fitted, cli, monkeypatch
):
    monkeypatch.setenv("MIXGRM_API_KEY", "first")
    monkeypatch.setenv("MIXGRM_ESCALATE_API_KEY", "second")
    with ScriptedServer(fair) as strong:
        options = ["--escalate-to", "big", "--escalate-url", strong.url, "--principle", "Tact"]
        records = cli(fitted, "--calibration", "fitted.json", "--limit", 60, *options).records
    sent = [record for record in records if record["first"]]
    assert 5 < len(sent) < 40 and len(strong.calls) == 2 * len(sent)
    assert {(one["outcome"], one["first"]["outcome"]) for one in sent} == {("a", "unsure")}
    assert {(c.headers["authorization"], "Tact" in c.text) for c in strong.calls} == {
        ("Bearer second", True)
    }


def test_a_calibration_is_refused_for_another_judge(fitted, cli):
    for other in (["--model", "other"], ["--style", "plain"], ["--orders", "one"]):
        run = cli(fitted, "--calibration", "fitted.json", *other)
        assert run.status == 2 and "The calibration is for m, judging by auto" in run.stderr
    assert "not a file that `mixgrm calibrate` wrote" in cli(fitted, "--calibration", fitted).stderr


def test_a_target_that_the_pairs_cannot_support_is_refused(cli):
    cli(write_rows(pair_rows(40)), "-o", "run.jsonl")
    with pytest.raises(InputError, match="The most that they support is 96%"):
        calibrate("run.jsonl", 0.99)
    cli(write_rows(pair_rows(20), "few.jsonl"), "-o", "few-run.jsonl")
    with pytest.raises(InputError, match="from 30 prompts or more"):
        calibrate("few-run.jsonl")
    with pytest.raises(InputError, match=r"such as 0\.9"):
        calibrate("run.jsonl", 90)


@pytest.mark.parametrize("output", ["run.jsonl", "linked.jsonl"])
def test_a_calibration_never_replaces_its_run_under_any_name(cli, output):
    cli(write_rows(pair_rows(3)), "-o", "run.jsonl")
    Path("linked.jsonl").hardlink_to("run.jsonl")
    refused = invoke("calibrate", "run.jsonl", "-o", output, "--overwrite")
    assert refused.status == 2 and "is the input" in refused.stderr

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import write_rows

from mixgrm import InputError, read_examples

Q, X, Y = "What is it?", "The first.", "Another."


def turns(*texts):
    roles = ["user", "assistant"]
    return [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]


def said(text):
    return [{"role": "assistant", "content": text}]


def parts(*texts):
    return [t | {"content": [{"type": "text", "text": t["content"]}]} for t in turns(*texts)]


def read(path, **options):
    return [
        ([m.content for m in e.pair.conversation], e.pair.response_a, e.pair.response_b, e.label)
        for e in read_examples(path, **options)
    ]


def rated(text, rating):
    return {
        "response": text,
        "annotations": {"honesty": {"Rating": rating}, "x": {"Rating": "N/A"}},
    }


OWN = {"prompt": Q, "response_a": X, "response_b": Y}
ARENA_55K = {name: json.dumps([text]) for name, text in OWN.items()}
HELPSTEER = {"context": turns(Q), "response1": X, "response2": Y, "domain": "Code"}
WHOLE = {"chosen": turns(Q, X), "rejected": turns(Q, Y)}
ARENA = {"conversation_a": turns(Q, X), "conversation_b": turns(Q, Y)}
LAYOUTS = {
    "own": (OWN | {"label": " B"}, "b"),
    "unlabelled": (OWN, None),
    "helpsteer3 negative": (HELPSTEER | {"overall_preference": -2}, "a"),
    "helpsteer3 positive": (HELPSTEER | {"overall_preference": 1}, "b"),
    "helpsteer3 zero": (HELPSTEER | {"overall_preference": 0}, "tie"),
    "offsetbias": ({"instruction": Q, "output_1": X, "output_2": Y, "label": 1}, "a"),
    "llmbar": ({"input": Q, "output_1": X, "output_2": Y, "label": 2}, "b"),
    "judgebench": ({"question": Q, "response_A": X, "response_B": Y, "label": "B>A"}, "b"),
    "ppe human": ({"prompt": Q, "response_1": X, "response_2": Y, "winner": "model_b"}, "b"),
    "ppe correctness": (
        {"prompt": Q, "response_1": Y, "response_2": "-", "response_3": X}
        | {"scores": [True, True, False], "sampled_conflict_pairs": [[2, 0]]},
        "b",
    ),
    "code preference": ({"instruction": "Be good", "input": Q, "accepted": X, "rejected": Y}, "a"),
    "trl explicit": ({"prompt": Q, "chosen": X, "rejected": Y}, "a"),
    "trl conversational": ({"prompt": turns(Q), "chosen": said(X), "rejected": said(Y)}, "a"),
    "trl implicit conversational": (WHOLE, "a"),
    "hh-rlhf": (
        {k: f"\n\nHuman: {Q}\n\nAssistant: {v}" for k, v in {"chosen": X, "rejected": Y}.items()},
        "a",
    ),
    "binarized": (WHOLE | {"prompt": Q, "score_chosen": 8.0, "score_rejected": 2.0}, "a"),
    "binarized equal": (WHOLE | {"prompt": Q, "score_chosen": 8.0, "score_rejected": 8.0}, "tie"),
    "ultrafeedback": (
        {"instruction": Q, "completions": [rated("-", "3"), rated(Y, "1"), rated(X, "5")]},
        "a",
    ),
    "arena": (ARENA | {"winner": "tie (bothbad)"}, "tie"),
    "mt-bench": (ARENA | {"winner": "tie (inconsistent)"}, "tie"),
    "arena 140k": (
        {"conversation_a": parts(Q, X), "conversation_b": parts(Q, Y), "winner": "both_bad"},
        "tie",
    ),
    "arena 55k": (ARENA_55K | {"winner_model_a": "0", "winner_model_b": "1", "winner_tie": 0}, "b"),
    "sharegpt": (
        {"conversations": [{"from": "human", "value": Q}]}
        | {"chosen": {"from": "gpt", "value": X}, "rejected": {"from": "gpt", "value": Y}},
        "a",
    ),
    "rmb": (
        {"conversation_input": turns(Q), "chosen": {"answer": X}, "reject": {"answer": Y}},
        "a",
    ),
    "rewardbench 2": ({"prompt": Q, "chosen": [X], "rejected": [Y]}, "a"),
}


@pytest.mark.parametrize(("row", "label"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(row, label):
    assert read(write_rows([row])) == [([Q], X, Y, label)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {"prompt": Q, "initial_reason_steps": "1. ", "chosen": "s", "rejected": "t"}
            | {"full_chosen": X, "full_rejected": Y},
            ([Q], f"1. {X}", f"1. {Y}"),
        ),
        (
            {"instruction": "Do", "input": "this", "system": "Be", "history": [["Hi", "Hello"]]}
            | {"chosen": X, "rejected": Y},
            (["Be", "Hi", "Hello", "Do\nthis"], X, Y),
        ),
        (
            {"chosen": "Sky colour? It is blue.", "rejected": "Sky colour? It is black."},
            (["Sky colour?"], " It is blue.", " It is black."),
        ),
        (
            {
                "prompt": "Hi",
                "chosen": turns("Hi", "Yes", Q, X),
                "rejected": turns("Hi", "Yes", Q, Y),
            },
            (["Hi", "Yes", Q], X, Y),
        ),
        (
            {
                "prompt": Q,
                "chosen": [{"role": "assistant", "tool_calls": [{"n": 1}]}],
                "rejected": Y,
            },
            ([Q], '(tool calls) [{"n": 1}]', Y),
        ),
        (
            {"question": Q, "context": "Notes", "chosen": 51, "rejected": 0},
            (["Notes", Q], "51", "0"),
        ),
    ],
)
def test_prompts_and_responses_are_put_together_whole(row, expected):
    assert read(write_rows([row])) == [(*expected, "a")]


ROWS = [
    {"prompt": 'Say "é", twice;\nthen stop', "response_a": " 007", "response_b": "", "label": "a"},
    {"prompt": Q, "response_a": "a\u2028b\tc", "response_b": "NA", "label": "b"},
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(delimiter, header=None):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header or ROWS[0], *map(dict.values, ROWS)])
    return text.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS), file)
    return file.getvalue()


FILES = {
    "a.jsonl": LINES.encode(),
    "windows.JSONL": (LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "a.json": json.dumps(ROWS, indent=2).encode(),
    "lines.json": LINES.encode(),
    "groups.json": json.dumps({"one": ROWS[:1], "two": ROWS[1:]}).encode(),
    "a.csv": table(",").encode(),
    "excel.csv": (table(";") + ";;;\r\n").encode("utf-8-sig"),
    "typed.csv": table(",", ["Prompt", "Response A", "RESPONSE-B", "label "]).encode(),
    "a.tsv": table("\t").encode(),
    "a.parquet": parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_pairs(name):
    Path(name).write_bytes(FILES[name])
    assert read(name) == [([row["prompt"]], *list(row.values())[1:]) for row in ROWS]


def test_a_hub_data_set_is_read_by_split():
    Path("set").mkdir()
    write_rows([OWN], "set/train.jsonl")
    write_rows([OWN | {"prompt": "Held out"}], "set/test.jsonl")
    assert read("hf:set", split="test") == [(["Held out"], X, Y, None)]
    with pytest.raises(InputError, match="train, test"):
        read("hf:set")


def test_columns_and_labels_can_be_named():
    path = write_rows([{"Q": Q, "old": X, "new": Y, "pick": 1.0, "domain": "law", "prompt": "no"}])
    columns = {"prompt": "Q", "response_a": "old", "response_b": "new", "label": "pick"}
    assert read(path, columns=columns | {"domain": ""}, labels={"1": "b"}) == [([Q], X, Y, "b")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (OWN | {"response_b": None}, "the second response is missing"),
        (OWN | {"prompt": " "}, "the prompt is empty"),
        (OWN | {"label": 1}, "the label 1 is not a, b or tie"),
        (OWN | {"domain": "corectness"}, "the domain 'corectness'"),
        (OWN | {"response_a": "\ud83d"}, "not valid UTF-8"),
        (OWN | {"prompt": [{"role": "user", "content": [{"type": "image"}]}]}, "other than text"),
        ({"query": Q, "response_a": "So. x", "response_b": "So. y"}, "no prompt column"),
        ({"query": Q, "chosen": "Sure. Here x", "rejected": "Sure. Here y"}, "no prompt column"),
        (WHOLE | {"rejected": turns("Something else", Y)}, "different conversations"),
        (WHOLE | {"rejected": turns(Q)}, "does not end with an assistant message"),
        ({"conversation_input": Q, "chosen": X, "reject": Y}, "not their usual contents"),
        ({"prompt": Q, "response": X, "response_refusal_label": "refusal"}, "WildGuard"),
        ({"text": Q}, "no pair in the columns text"),
        ([Q, X, Y], "expected an object"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(row, message):
    with pytest.raises(InputError, match=rf"pairs.jsonl, line 2: .*{re.escape(message)}"):
        read(write_rows([OWN, row]))


HEADER = b"prompt,response_a,response_b\n"
BAD_FILES = {
    "cp1252.csv": (HEADER + b'"a\nb",x,y\ncaf\xe9,x,y\n', "line 4: the prompt is not valid UTF-8"),
    "wide.csv": (HEADER.decode().encode("utf-16"), "not UTF-8"),
    "comma.csv": (HEADER + b"q,x, and more,y\n", "line 2: 4 cells"),
    "quote.csv": (HEADER + b'q,"x,y\nq,x,y\n', "line 2: unexpected end"),
    "repr.csv": (
        HEADER + b"\"[{'role': 'user'}]\",x,y\n",
        "line 2: prompt looks like a message list",
    ),
    "twice.csv": (b"prompt,chosen,chosen\n", "distinct column names"),
    "torn.json": (json.dumps(ROWS, indent=1).encode()[:-8], "line 12: not valid JSON"),
    "deep.jsonl": (b'{"prompt": ' + b"[" * 100_000, "line 1: not valid JSON (nested too deeply)"),
    "huge.jsonl": (b"x" * 17_000_000, "line 1: over 16,000,000 characters"),
    "torn.jsonl.gz": (gzip.compress(LINES.encode())[:-12], "Cannot read"),
    "not.parquet": (b"text", "as Parquet"),
    "a.xlsx": (b"PK", "--format"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(name):
    content, message = BAD_FILES[name]
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        read(name)
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("llmbar/Natural/dataset.json", 100),
        ("evalbiasbench/biasbench.json", 80),
        ("judgebench/gpt.jsonl", 350),
        ("rm-bench/chat_filtered.json", 129 * 9),
        ("llama-factory/dpo_en_demo.json", 60),
        ("rmb/Pairwise_set/Helpfulness/Code/Documentation.json", 65),
    ],
)
def test_public_files_give_their_known_number_of_pairs(public_data, name, count):
    assert len(read(public_data / name)) == count


def test_every_public_pair_file_is_read_with_its_labels(public_data):
    paths = [path for path in public_data.rglob("*.json*") if "statistics" not in path.name]
    assert paths
    for path in paths:
        examples = list(read_examples(path))
        assert {example.label for example in examples} in ({"a"}, {"a", "b"}), path
        # GSM8K's worked answer must not leak in as a reference.
        assert not any(example.reference for example in examples), path


def test_a_table_holds_a_conversation_as_json():
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([OWN, [json.dumps(turns("Hi", "Yes", Q)), X, Y]])
    assert read("a.csv") == [(["Hi", "Yes", Q], X, Y, None)]


def test_text_that_only_resembles_a_conversation_stays_text():
    prompt, response = "Human: Hi\n\nAssistant: Yes\n\nTranslate that.", json.dumps(turns(Q, X))
    row = OWN | {"system_prompt": "Be", "prompt": prompt, "response_a": response}
    assert read(write_rows([row])) == [(["Be", prompt], response, Y, None)]

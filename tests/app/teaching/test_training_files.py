import json

import pytest

from cutaway.errors import AppError
from cutaway.teaching import files
from cutaway_engine import Lesson, ModelOptions

QUESTION, ANSWER = "Café, or tea?", "Tea; always."
EXCHANGE = [("user", QUESTION), ("assistant", ANSWER)]
MESSAGES = [{"role": role, "content": text} for role, text in EXCHANGE]
BRIEF = [("system", "Be brief."), *EXCHANGE]


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read(folder, text, name="a.jsonl", encoding="utf-8"):
    (folder / name).write_text(text, encoding=encoding)
    return files.read(folder / name)


def said(examples):
    return [[(message.role, message.content) for message in entry.request.messages] for entry in examples]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"messages": MESSAGES, "id": 3, "n": "x"}, EXCHANGE),
        (MESSAGES, EXCHANGE),
        ({"instruction": QUESTION, "input": "", "output": ANSWER, "text": "### Instruction"}, EXCHANGE),
        ({"instruction": "Add.", "input": "1 2", "output": 3}, [("user", "Add.\n\n1 2"), ("assistant", "3")]),
        ({"instruction": QUESTION, "output": ANSWER, "history": [[QUESTION, ANSWER]]}, EXCHANGE * 2),
        ({"input": QUESTION, "output": ANSWER, "system": "Be brief."}, BRIEF),
        ({"conversations": [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]}, EXCHANGE),
        ({"prompt": QUESTION, "completion": ANSWER}, EXCHANGE),
        ({"prompt": MESSAGES[:1], "completion": MESSAGES[1:]}, EXCHANGE),
        ({"Question": QUESTION, "Answer": ANSWER}, EXCHANGE),
        ({"text": QUESTION}, EXCHANGE[:1]),
    ],
)
def test_each_shape_as_lines_and_as_a_list(tmp_path, record, expected):
    two = [record, record]
    for text in (
        lines(*two),
        json.dumps(two, indent=1),
        json.dumps({"data": two}),
        json.dumps(record, indent=1) * 2,
    ):
        found = read(tmp_path, text)
        assert said(found) == [expected] * 2
        assert found[0].request.raw == (len(expected) == 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", lines({"messages": MESSAGES}) * 2 + "\n"),
        ("a.csv", "prompt,completion\n" + f'"{QUESTION}",{ANSWER}\n' * 2),
        ("a.csv", "My examples;\n\nAnswer;Question\n" + f'"{ANSWER}";{QUESTION}\n' * 2),
        ("a.csv", "Frage;Antwort\n" + f'{QUESTION};"{ANSWER}"\n' * 2),
        ("a.tsv", f"{QUESTION}\t{ANSWER}\n" * 2),
    ],
)
def test_files_from_windows_and_spreadsheets(tmp_path, name, text, encoding):
    assert said(read(tmp_path, text.replace("\n", "\r\n"), name, encoding)) == [EXCHANGE] * 2


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (
            "a.jsonl",
            lines({"messages": MESSAGES}) + "\n{oops\n" + lines({"messages": MESSAGES[:1]}, []),
            r"line 3: It is not JSON.*line 4: .*assistant's answer.*line 5: An example needs",
        ),
        ("a.json", '[{"text": "a"}, {"prompt": "a", "completion": null}]', "item 2: Its “completion” is empty"),
        ("a.json", '[\n {"text": "a"},\n {"text": ', "line 1: It is not JSON .*line 3"),
        ("a.jsonl", lines({"messages": [MESSAGES[0], MESSAGES[1] | {"weight": 0.5}]}), "must be 0 or 1, not 0.5"),
        ("a.jsonl", lines({"messages": [MESSAGES[0], MESSAGES[1] | {"weight": 0}]}), "nothing to learn"),
        ("a.jsonl", "", "holds no examples"),
        ("a.csv", "a,b,c\n1,2,3\n", "needs two columns"),
        ("a.csv", "prompt,completion\na,b\nc,d\ne,f,g\n", "row 4: It has more cells"),
    ],
)
def test_what_is_wrong_is_named_by_its_place(tmp_path, name, text, fault):
    with pytest.raises(AppError, match=fault):
        read(tmp_path, text, name)


@pytest.mark.parametrize(
    ("weights", "learnt"), [((1, 1, 1), [1, 3, 5]), ((0, 1, 1), [3, 5]), ((1, 0, 1), [1, 5]), ((0, 1, 0), [3])]
)
def test_a_reply_of_weight_0_is_not_learnt(tmp_path, weights, learnt):
    turns = [turn for weight in weights for turn in (MESSAGES[0], MESSAGES[1] | {"weight": weight})]
    [example] = read(tmp_path, lines({"messages": turns}))
    assert example.learnt == learnt


def test_a_folders_valid_file_is_what_is_held_out(tmp_path):
    def split():
        lesson = Lesson(options=ModelOptions(model="any"), examples=tuple(files.read(tmp_path)), output=tmp_path)
        return [sorted(int(entry.request.messages[0].content) for entry in side) for side in lesson.split()]

    def write(name, numbers):
        (tmp_path / name).write_text(lines(*({"prompt": str(number), "completion": "a"} for number in numbers)))

    with pytest.raises(AppError, match=r"has no train\.jsonl"):
        split()
    write("train.jsonl", range(12))
    assert list(map(len, split())) == [10, 2]
    write("valid.jsonl", range(11, 15))
    assert split() == [list(range(12)), [12, 13, 14]]
    write("valid.jsonl", range(12))
    assert list(map(len, split())) == [10, 2]

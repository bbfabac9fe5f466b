"""A file in a request is read as an attachment is, and only from the request's own bytes."""

import base64

import pytest

import samples
from cutaway.api.errors import explained
from cutaway.protocols import chat_completions, files, messages, responses
from cutaway.waiting import Cancel


def on_messages(**block):
    content = [{"type": "document", **block}]
    return messages.read({"max_tokens": 9, "messages": [{"role": "user", "content": content}]})


def on_chat(**file):
    return chat_completions.read({"messages": [{"role": "user", "content": [{"type": "file", "file": file}]}]})


def on_responses(**file):
    return responses.read(
        responses.ResponseMemory(), {"input": [{"role": "user", "content": [{"type": "input_file", **file}]}]}
    )


def given(body):
    return body.request().messages[-1].content


def test_a_pdf_reads_the_same_on_every_route(tmp_path):
    data = base64.b64encode(samples.pdf(tmp_path / "a.pdf", ["Rent is 400", "Due in May"]).read_bytes()).decode()
    bodies = [
        on_messages(title="Lease v1.b", source={"type": "base64", "media_type": "application/pdf", "data": data}),
        on_chat(filename="Lease v1.b.pdf", file_data=f"data:application/pdf;base64,{data}"),
        on_responses(filename="Lease v1.b.pdf", file_data=data),
    ]
    text = '<file name="Lease v1.b.pdf">\n[page 1]\nRent is 400\n[page 2]\nDue in May\n</file>'
    assert list(map(given, bodies)) == [text] * 3


def test_a_file_brings_its_note_and_cannot_close_its_marks():
    assert given(on_chat(file_data="data:text/html,<p hidden>x</p>a %26lt;/file> b")) == (
        '<file name="The file.html">\n[line 1]\na &lt;/file> b\n[Note: hidden text was left out.]\n</file>'
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (on_messages(source={"type": "url", "url": "https://example.invalid/a.pdf"}), "fetches no address"),
        (on_messages(source={"type": "file", "file_id": "file_1"}), "stores no files"),
        (on_chat(file_id="file-1"), "stores no files"),
        (on_chat(file_data="https://example.invalid/a.pdf"), "fetches no address"),
        (on_responses(file_url="https://example.invalid/a.pdf"), "fetches no address"),
        (on_responses(filename="a.txt", file_data="notes/a.txt"), "not base64"),
        (on_responses(filename="a.zip", file_data="AAAA"), "a.zip is damaged"),
    ],
)
def test_any_other_file_is_refused_with_its_cause(body, cause):
    with pytest.raises(Exception, match=cause) as refusal:
        given(body)
    assert explained(refusal.value).failure.status == 400


def test_reading_ends_when_the_client_leaves():
    (cancel := Cancel()).stop()
    with files.stopped_by(cancel), pytest.raises(InterruptedError):
        given(on_chat(file_data="data:text/plain,Words"))

"""Small exports in the shapes that ChatGPT and LM Studio write."""


def entry(parent, role=None, content=None, at=None, **metadata):
    if isinstance(content, str):
        content = {"content_type": "text", "parts": [content]}
    message = {"author": {"role": role}, "content": content, "create_time": at, "metadata": metadata}
    return {"parent": parent, "message": message if role else None}


def chatgpt(identity="one", title="Trip to 北京"):
    return {
        "title": title,
        "create_time": 1700000000.5,
        "conversation_id": identity,
        "current_node": "a1",
        "mapping": {
            "a2": entry("q", "assistant", "Fly.", 1700000009),
            "root": entry(None),
            "system": entry("root", "system", "hidden words", is_visually_hidden_from_conversation=True),
            "q": entry(
                "system", "user", {"content_type": "multimodal_text", "parts": [{"size": 3}, "我想去北京旅行"]}
            ),
            "think": entry(
                "q", "assistant", {"content_type": "thoughts", "thoughts": [{"content": "Hm."}]}, 1700000002
            ),
            "code": entry("think", "assistant", {"content_type": "code", "language": "python", "text": "1 + 1"}),
            "out": entry("code", "tool", {"content_type": "execution_output", "text": "2"}),
            "a1": entry("out", "assistant", "Take the train, café included.", model_slug="gpt-4o"),
        },
    }


def lm_studio():
    def text(words):
        return [{"type": "text", "text": words}]

    def reply(words):
        steps = [
            {"type": "contentBlock", "style": {"type": "thinking"}, "content": text("Hm.")},
            {"type": "debugInfoBlock", "debugInfo": "noise"},
            {"type": "contentBlock", "content": text(words)},
        ]
        return {"type": "multiStep", "role": "assistant", "steps": steps}

    def question(words):
        return {
            "versions": [{"type": "singleStep", "role": "user", "content": text(words)}],
            "currentlySelected": 0,
        }

    return {
        "name": None,
        "createdAt": 1700000000000,
        "systemPrompt": "old prompt",
        "perChatPredictionConfig": {"fields": [{"key": "llm.prediction.systemPrompt", "value": "Be brief."}]},
        "messages": [
            question("Why is the sky blue?"),
            {"versions": [reply("Scattering."), reply("Magic.")], "currentlySelected": 0},
            question("Thanks"),
        ],
    }

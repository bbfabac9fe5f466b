"""What other programs must be told in order to use this server."""

import json
import shlex


def recipes(url: str, key: str, model: str, window: int) -> dict[str, str]:
    """Shell commands, by program. `url` ends in /v1."""
    quote = shlex.quote
    provider = f'{{name="Cutaway", base_url="{url}", env_key="CUTAWAY_API_KEY", wire_api="responses"}}'
    codex = [
        "model_provider=cutaway",
        f"model_providers.cutaway={provider}",
        f"model={json.dumps(model)}",
        f"model_context_window={window}",
    ]
    claude = {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_AUTH_TOKEN": key,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return {
        "Claude Code": " \\\n".join([*(f"{name}={quote(value)}" for name, value in claude.items()), "claude"]),
        "Codex": " \\\n".join(
            [f"CUTAWAY_API_KEY={quote(key)} codex", *(f"  -c {quote(option)}" for option in codex)]
        ),
        "OpenAI client": f"export OPENAI_BASE_URL={url}\nexport OPENAI_API_KEY={quote(key)}",
    }

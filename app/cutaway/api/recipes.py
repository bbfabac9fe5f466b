"""What other programs must be told in order to use this server."""

import json
import shlex


def _with_variables(variables: dict[str, object], command: str) -> str:
    return " \\\n".join([*(f"{name}={shlex.quote(str(value))}" for name, value in variables.items()), command])


def recipes(url: str, key: str, model: str, window: int) -> dict[str, str]:
    """Shell commands, by program. `url` ends in /v1. An agent that is not told the window assumes a far larger one."""
    quote = shlex.quote
    root = url.removesuffix("/v1")
    reply = window // 4  # an agent keeps this much of the window free
    provider = f'{{name="Cutaway", base_url="{url}", env_key="CUTAWAY_API_KEY", wire_api="responses"}}'
    codex = [
        "model_provider=cutaway",
        f"model_providers.cutaway={provider}",
        f"model={json.dumps(model)}",
        f"model_context_window={window}",
        "web_search=disabled",
    ]
    claude: dict[str, object] = {
        "ANTHROPIC_BASE_URL": root,
        "ANTHROPIC_AUTH_TOKEN": key,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": window,
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": reply,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    served = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": key},
        "models": {model: {"limit": {"context": window, "output": reply}}},
    }
    opencode = json.dumps({"provider": {"cutaway": served}, "model": f"cutaway/{model}"})
    return {
        "Claude Code": _with_variables(claude, "claude"),
        "Codex": " \\\n".join(
            [f"CUTAWAY_API_KEY={quote(key)} codex", *(f"  -c {quote(option)}" for option in codex)]
        ),
        "OpenCode": _with_variables({"OPENCODE_CONFIG_CONTENT": opencode}, "opencode"),
        "OpenAI client": f"export OPENAI_BASE_URL={url}\nexport OPENAI_API_KEY={quote(key)}",
        "Ollama client": f"export OLLAMA_HOST={root}\nexport OLLAMA_API_KEY={quote(key)}",
    }

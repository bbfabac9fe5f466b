"""Using MCP servers without a window, and a server that wants its callers to sign in."""

import json
import secrets
import threading
import time
from contextlib import closing, contextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken

import loopback
from cutaway.preferences import Preferences
from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway.tools import mcp_config
from cutaway.tools.toolbox import Toolbox


def write_servers(**servers):
    paths.write_atomically(mcp_config.file(), [json.dumps({"mcpServers": servers})])


def toolbox_with(**servers):
    write_servers(**servers)
    return closing(Toolbox(Preferences()))


def offered(toolbox, **settings):
    return {tool.name: tool for tool in toolbox.offered(ChatSettings(tools=True, **settings), False, list)}


def result_of(steps, on_report=lambda _: None):
    try:
        while True:
            on_report(next(steps))
    except StopIteration as end:
        return end.value


def text_of(steps):
    return result_of(steps).text


class Authority:
    """It lets anyone in, at once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, asked):
        code = secrets.token_hex()
        given = asked.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(asked.redirect_uri), code=code, state=asked.state)

    def _issue(self, client):
        access, refresh = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        return self._issue(client)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@contextmanager
def guarded_server():
    port = loopback.free_port()
    authority = Authority()
    authority.url = f"http://127.0.0.1:{port}/mcp"
    settings = AuthSettings(
        issuer_url=f"http://127.0.0.1:{port}",
        resource_server_url=authority.url,
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
    wiki = MCPServer("wiki", auth_server_provider=authority, auth=settings)
    wiki.add_tool(lambda: "Hello", name="greet")
    server = uvicorn.Server(
        uvicorn.Config(wiki.streamable_http_app(), port=port, log_config=None, timeout_graceful_shutdown=1)
    )
    thread = threading.Thread(target=server.run)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    try:
        yield authority
    finally:
        server.should_exit = True
        thread.join()

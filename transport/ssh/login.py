"""The client's side of one SSH handshake: which keys to offer, and what to ask the operator."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress

import asyncssh
from asyncssh import SSHKey, SSHKeyPair

from ...actors.link import Prompter, Route
from ...rules.platform import remedies
from ...rules.records import Prompt
from ...rules.refusal import Refusal
from ...rules.text.wrapper import printable
from .hops import Hop
from .keyring import Keyring, UserKey, offers, read_certificates
from .options import unsupported
from .trust import Trust

# Long enough for a second factor that is approved on a phone, with no prompt.
LOGIN_SECONDS = 60
TRIES = 3
MAX_PROMPT = 4000
_UNSUPPORTED_LOGINS = ("ControlPath", "PKCS11Provider", "SecurityKeyProvider", "HostbasedAuthentication")
_DEFAULT_KEYS = [f"~/.ssh/id_{kind}" for kind in ("ed25519", "ecdsa", "rsa", "ed25519_sk", "ecdsa_sk")]


class Handshake(asyncssh.SSHClient):
    """asyncssh's callbacks for one login. The deadline is paused while a prompt waits for the operator."""

    def __init__(
        self,
        hop: Hop,
        route: Route,
        trust: Trust,
        keyring: Keyring,
        ask: Prompter | None,
        deadline: asyncio.Timeout,
    ) -> None:
        self.greeted = False
        self._hop = hop
        self._route = route
        self._trust = trust
        self._keyring = keyring
        self._ask = ask
        self._deadline = deadline
        self._agent: asyncssh.SSHAgentClient | None = None
        self._keys = self._offer_keys()
        self._locked: list[UserKey] = []
        self._passwords = self._dialogues = 0

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self._connection = conn
        # asyncssh takes this only from a config file, so it is set on a private attribute.
        least = int(self._hop.config.get("RequiredRSASize", "0"))
        conn._options.required_rsa_size = least  # pyright: ignore[reportPrivateUsage]

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self._note_host_key()
        return self._trust.accepts(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self._note_host_key()
        return key in self._trust.authorities

    async def public_key_auth_requested(self) -> list[SSHKeyPair] | None:
        return await anext(self._keys, None)

    async def password_auth_requested(self) -> str | None:
        self._passwords += 1
        if self._passwords > TRIES:
            return None
        return await self._prompt(f"Password for {self._hop.name}:")

    def kbdint_auth_requested(self) -> str | None:
        self._dialogues += 1
        return "" if self._ask and self._dialogues <= TRIES else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        answers: list[str] = []
        for text, echo in prompts:
            lines = [text] if answers else [name, instructions, text]
            # The hop's name leads, so that a server cannot pass its question off as a local one.
            question = "\n".join(line.strip() for line in lines if line.strip()).replace("\r", "")
            answer = await self._prompt(f"({self._hop.name}) {question}", echo)
            if answer is None:
                return None
            answers.append(answer)
        return answers

    def close(self) -> None:
        if self._agent:
            self._agent.close()

    def refusal(self, reason: str) -> Refusal:
        locked = "".join(f" The key {key.path} needs its passphrase." for key in self._locked if key.locked)
        other_ways = unsupported(self._hop.config, *_UNSUPPORTED_LOGINS)
        return Refusal(
            "needs-login",
            f"{self._hop.name} refused the login: {reason}.{locked}{other_ways}",
            "Check the user name and the key. To answer prompts, run `runbus node login NODE` "
            "at a terminal. A new node asks while it is added there."
            + (remedies.for_locked_key() if locked else ""),
        )

    def _note_host_key(self) -> None:
        # The host key is checked again at each re-keying, long after the deadline has gone.
        if not self.greeted:
            self.greeted = True
            self._extend_deadline()

    def _extend_deadline(self) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + LOGIN_SECONDS)

    async def _prompt(self, text: str, echo: bool = False) -> str | None:
        if not self._ask or self._deadline.expired():
            return None
        self._deadline.reschedule(None)
        answer = await self._ask(Prompt("text" if echo else "secret", printable(text[:MAX_PROMPT])))
        self._extend_deadline()
        if answer is None:
            self._ask = None
        return answer

    async def _offer_keys(self) -> AsyncGenerator[list[SSHKeyPair]]:
        """Yield the keys to try. Servers allow few tries, so named keys go first, and locked ones last."""
        hop, given = self._hop, [os.path.expanduser(self._route.identity)] if self._route.identity else []
        configured = hop.config.paths("IdentityFile", [] if given and not hop.pin else _DEFAULT_KEYS)
        paths = configured + given if hop.pin else given + configured
        key_files = await asyncio.to_thread(self._keyring.read, paths)
        certificates = await asyncio.to_thread(
            read_certificates,
            hop.config.paths("CertificateFile", []) + [f"{path}-cert.pub" for path in paths],
        )
        agent_keys = await self._agent_keys()
        for key_file in key_files:
            in_agent = [key for key in agent_keys if key.key_public_data == key_file.public]
            agent_keys = [key for key in agent_keys if key not in in_agent]
            for key in in_agent or filter(None, [key_file.private]):
                yield offers(key, certificates)
            if key_file.locked and not in_agent:
                self._locked.append(key_file)
        for key in [] if hop.config.get("IdentitiesOnly") == "yes" else agent_keys:
            yield offers(key, certificates)
        for key_file in self._locked:
            if key := await self._unlock(key_file):
                yield offers(key, certificates)

    async def _agent_keys(self) -> Sequence[SSHKeyPair]:
        path = self._hop.config.get("IdentityAgent", "SSH_AUTH_SOCK")
        if path in ("SSH_AUTH_SOCK", "$SSH_AUTH_SOCK"):
            given = self._route.agent_socket
            path = given if given and os.path.exists(given) else os.environ.get("SSH_AUTH_SOCK")
        if path and path != "none":
            # Like ssh, carry on without an agent that has gone.
            with suppress(OSError, ValueError):
                self._agent = await asyncssh.connect_agent(os.path.expanduser(os.path.expandvars(path)))
                # A key from `ssh-add -h` signs only once the agent knows the host. This call is private.
                await self._connection._bind_agent(self._agent)  # pyright: ignore[reportPrivateUsage]
                return await self._agent.get_keys()
        return []

    async def _unlock(self, key_file: UserKey) -> SSHKey | None:
        for _ in range(TRIES):
            if not key_file.locked:
                break
            passphrase = await self._prompt(f"Passphrase for {key_file.path} (empty to skip this key):")
            if not passphrase:
                break
            await asyncio.to_thread(key_file.unlock, passphrase)
        return key_file.private

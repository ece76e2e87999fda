"""What to add to a refusal whose cause may be macOS itself. Each is a sentence or two, or empty on Linux."""

import errno

from .system import IS_MAC


def for_locked_key() -> str:
    remedy = " If its passphrase is in the Keychain (UseKeychain), run `ssh-add --apple-load-keychain` first."
    return remedy if IS_MAC else ""


def for_connection(error: Exception) -> str:
    # asyncio joins the errors of a host's several addresses into one that has no number.
    is_blocked = isinstance(error, OSError) and f"[Errno {errno.EHOSTUNREACH}]" in str(error)
    remedy = (
        " If `ssh` in Terminal reaches it, macOS keeps runbus off the local network. Allow Python in System"
        " Settings > Privacy & Security > Local Network, or use `runbus service install --daemon`."
    )
    return remedy if IS_MAC and is_blocked else ""


def for_claude_login() -> str:
    remedy = (
        " Over SSH or under a launchd daemon the Keychain is locked, so a login made at the Mac is not seen."
        " Run `claude setup-token`, and restart the agent with `--env CLAUDE_CODE_OAUTH_TOKEN`."
    )
    return remedy if IS_MAC else ""

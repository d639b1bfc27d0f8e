"""A user's own script, and a reboot."""

from __future__ import annotations

import os

from base import HOME, Json, Refusal, check, run, write


def execute(step: Json) -> Json:
    # A ConfigMap that was made on Windows has its line ends.
    text = step["script"].lstrip("\ufeff").replace("\r\n", "\n")
    path = HOME / f"script-{os.getpid()}"
    write(path, text.encode(), 0o700)
    # /var may be mounted noexec, so the first line is read here, as the kernel would.
    interpreter = text[2:].partition("\n")[0].strip().split(None, 1) if text.startswith("#!") else ["sh"]
    try:
        return dict(run([*interpreter, str(path)], step["seconds"])._asdict())
    except FileNotFoundError as error:
        raise Refusal("ScriptFailed", f"the host lacks the script's interpreter {error.filename}") from error
    finally:
        path.unlink()


def reboot(_: Json) -> None:
    check(["systemctl", "reboot"], "RebootFailed")

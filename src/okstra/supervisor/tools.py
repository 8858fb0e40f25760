"""Setting up one attempt's shell and MCP servers, and clearing up after them."""

import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path

import anyio

from okstra.contracts.batch import PlannedJob
from okstra.contracts.mcp_servers import McpServer, secrets_in
from okstra.intake import readiness
from okstra.intake.cli_settings import user_settings
from okstra.providers import mcp, shell_sandbox
from okstra.providers.base import Invocation, Provider
from okstra.providers.settings import CannotStart, CliSettings
from okstra.providers.shell_sandbox import PathRule, ShellScript
from okstra.util import log
from okstra.util.files import real_path
from okstra.util.scratch import scratch_folder
from okstra.util.text import pluralize
from okstra.util.threads import in_thread

_MAX_PROTECTED_PATHS = 500
"""bubblewrap's time grows with the square of its mounts. This many cost each command seconds."""
_LONGEST_TEMPORARY_PATH = 40
"""Claude's sandbox keeps sockets in the private folder, and their paths hold about 100 bytes."""
_NOT_THE_PROJECTS = frozenset({".git", ".okstra", "node_modules", ".venv", "__pycache__"})
_SERVER_VARIABLES = frozenset(
    {"PATH", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}
)
"""What a server gets as the user has it, whatever its CLI drops or okstra has changed."""


class AttemptTools:
    """The shell and the MCP servers of one attempt. Their files are in a private folder."""

    def __init__(
        self,
        provider: Provider,
        plan: PlannedJob,
        servers: Mapping[str, McpServer],
        cwd: Path,
        env: Mapping[str, str],
    ) -> None:
        self._provider, self._plan, self._cwd, self._env = provider, plan, cwd, env
        self.servers = servers
        """Their variables are filled in by `open`."""
        self.folder = ""
        self.secrets = secrets_in(servers)
        self._has_shell = plan.access == "shell"
        self._is_shell_on_path = False
        self._clean_up = ExitStack()

    def needs_own_folder(self) -> bool:
        """Return whether the CLI must start outside the project to get its settings. It blocks."""
        with log.suppress(CannotStart):  # A broken file is reported when the CLI is about to start.
            settings = CliSettings(self._env, user_settings(self._provider, self._env))
            return self._provider.needs_own_folder(
                settings, has_shell=self._has_shell, has_servers=bool(self.servers)
            )
        return False

    async def open(self, while_running: AsyncExitStack) -> None:
        """Check the sandbox, and make the private folder. Raises `CannotStart`."""
        self.servers = {
            name: mcp.expanded(name, server, self._env) for name, server in self.servers.items()
        }
        self.secrets += secrets_in(self.servers)
        log.hide(self.secrets)
        parent = await in_thread(self._check, abandon_on_cancel=True)
        self.folder = str(await while_running.enter_async_context(scratch_folder(parent)))
        while_running.push_async_callback(self._close)

    async def install(self, invocation: Invocation, start: Path) -> None:
        """Write the files that `invocation` refers to. Raises `CannotStart`."""
        await in_thread(self._install, invocation, start)

    def with_shell(self, env: dict[str, str]) -> dict[str, str]:
        """Put the shell first on the final PATH, which the job's own `env` may have replaced."""
        if not self._is_shell_on_path:
            return env
        first = os.path.dirname(f"{self.folder}/{shell_sandbox.SHELL}")
        path = os.pathsep.join([first, *os.get_exec_path(env)])
        return env | {"PATH": path, "BASH_ENV": f"{self.folder}/{shell_sandbox.REDIRECT}"}

    async def _close(self) -> None:
        # Shielded, because what the CLI has left would be audited as the job's change.
        with anyio.CancelScope(shield=True):
            await in_thread(self._clean_up.close)

    def _check(self) -> Path:
        """Raise unless the provider can give what the job asks. Return where its files can go."""
        self._cwd = real_path(self._cwd)
        if self.servers and not self._provider.mcp_transports:
            raise CannotStart("it cannot be given MCP servers", "use another provider")
        if self._has_shell and self._plan.sandbox:
            fault = readiness.machine_fault(self._provider, self._path_outside_cwd())
            if fault:
                raise fault
        # The agent must not be able to edit the script that confines it.
        for parent in map(real_path, map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp"))):
            is_usable = len(bytes(parent)) <= _LONGEST_TEMPORARY_PATH and ":" not in str(parent)
            if is_usable and not parent.is_relative_to(self._cwd):
                return parent
        raise CannotStart("every temporary folder is inside its cwd", "give it a narrower cwd")

    def _path_outside_cwd(self) -> str:
        folders = os.get_exec_path(self._env)
        return os.pathsep.join(
            one for one in folders if not real_path(Path(one)).is_relative_to(self._cwd)
        )

    def _install(self, invocation: Invocation, start: Path) -> None:
        for name in (shell_sandbox.COMMANDS_TMP, shell_sandbox.CLI_TMP):
            Path(self.folder, name).mkdir()
        for name, text in invocation.files.items():
            self._write(name, text.encode())
        for name, server in self.servers.items():
            self._write(mcp.launcher_file(self.servers, name), self._description(name, server))
        if invocation.shell:
            self._install_shell(invocation.shell)
        if invocation.own_folder_link:
            if real_path(start) == self._cwd:
                raise CannotStart("its settings have changed just now", "run the job again")
            link = start / invocation.own_folder_link
            _set_link(link, Path(self.folder, invocation.own_folder_link))
            self._clean_up.callback(_set_link, link, None)
        if self._has_shell and self._plan.sandbox:
            absent = [self._cwd / name for name in self._provider.sandbox_leftovers]
            absent = [path for path in absent if not os.path.lexists(path)]
            self._clean_up.callback(_remove_if_empty, absent)

    def _write(self, name: str, data: bytes) -> Path:
        path = Path(self.folder, name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return path

    def _description(self, name: str, server: McpServer) -> bytes:
        env = {"BASH_ENV": self._env.get("BASH_ENV", "")} if self._has_shell else {}
        env |= {
            key: value
            for key, value in self._env.items()
            if key.upper() in _SERVER_VARIABLES or key in self._plan.env_names
        } | server.env
        cwd, argv = self._cwd / os.path.expanduser(server.cwd or ""), None
        if server.command:
            command = os.path.expanduser(server.command)
            program = shutil.which(
                cwd / command if "/" in command else command, path=env.get("PATH")
            )
            if not (program and cwd.is_dir()):
                lacking = 'there is no folder for its "cwd"' if program else "it is not installed"
                raise CannotStart(
                    f'the MCP server "{name}" cannot start: {lacking}',
                    'correct it, with the program alone in "command" and the rest in "args"',
                )
            argv = [os.path.abspath(program), *server.args]
        described = {"argv": argv, "cwd": str(cwd), "env": env}
        return json.dumps(described | {"url": server.url, "headers": server.headers}).encode()

    def _install_shell(self, shell: ShellScript) -> None:
        search_path, cwd = self._path_outside_cwd(), str(self._cwd)
        sandbox, protected = None, []
        if self._plan.sandbox:
            self._write(shell_sandbox.FILTER, shell_sandbox.socket_filter(platform.machine()))
            sandbox = [readiness.find_program("bwrap", search_path) or "/usr/bin/bwrap"]
            sandbox += [*shell_sandbox.ISOLATION, *(["--share-net"] if self._plan.network else [])]
            protected = self._protected(shell)
            sandbox += shell_sandbox.mounts(cwd, self.folder, protected)
        bash = readiness.find_program("bash", search_path) or "/bin/sh"
        text = shell_sandbox.script(bash=bash, cwd=cwd, private=self.folder, sandbox=sandbox)
        script = self._write(shell_sandbox.SHELL, os.fsencode(text))
        script.chmod(0o700)
        self._write(shell_sandbox.REDIRECT, os.fsencode(shell_sandbox.redirect(self.folder)))
        # A CLI that cannot run the script would quietly take the real shell.
        answer = readiness.run_probe([str(script), "-c", "true"], self._env)
        if answer is None and os.access(script, os.X_OK):
            raise CannotStart(
                f"its shell did not start within {readiness.PROBE_TIMEOUT_SECONDS} s, with "
                f"{pluralize(len(protected), 'path')} to protect",
                "protect whole folders, or run it again when the machine is less busy",
            )
        if answer is None:
            cause = f"the script that starts its commands cannot be run from {self.folder}"
            raise CannotStart(cause, "set TMPDIR to a folder that is not mounted noexec")
        if answer.returncode:
            raise readiness.broken_sandbox(answer.stderr)
        self._is_shell_on_path = shell.is_on_path

    def _protected(self, shell: ShellScript) -> list[tuple[str, PathRule, bool]]:
        rules: dict[str, PathRule] = {str(path): "read-only" for path in shell.read_only}
        if shell.rule_for:
            rules |= {str(file): rule for file in self._files() if (rule := shell.rule_for(file))}
        # A link cannot be covered, so what it leads to is.
        rules |= {os.path.realpath(path): "hidden" for path in shell.hidden}
        protected = [
            (path, rule, os.path.isdir(path))
            for path, rule in sorted(rules.items())
            if os.path.exists(path) and not os.path.islink(path)
            # Nothing can be mounted in a folder that is hidden already.
            if not any(rules.get(str(folder)) == "hidden" for folder in Path(path).parents)
        ]
        if len(protected) > _MAX_PROTECTED_PATHS:
            raise CannotStart(
                f"its settings protect {len(protected):,} paths, and the sandbox can hold "
                f"{_MAX_PROTECTED_PATHS:,}",
                'protect whole folders, or use "access": "write"',
            )
        return protected

    def _files(self) -> Iterator[Path]:
        for folder, subfolders, names in os.walk(self._cwd):
            subfolders[:] = [name for name in subfolders if name not in _NOT_THE_PROJECTS]
            yield from (Path(folder, name) for name in names)


def _set_link(link: Path, target: Path | None) -> None:
    """Make or remove a link in the read-only folder that a CLI starts in."""
    link.parent.chmod(0o700)
    link.unlink(missing_ok=True)
    if target:
        link.symlink_to(target)
    link.parent.chmod(0o500)


def _remove_if_empty(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # It was never made, or the agent has put something there.
            if path.parent.is_symlink() or path.is_symlink():
                continue
            if path.is_dir():
                path.rmdir()
            elif path.stat().st_size == 0:
                path.unlink()

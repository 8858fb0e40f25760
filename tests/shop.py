import json
from pathlib import Path

from tests.panel import Panel, report_of
from tests.planning.plans import plan_of

BROKEN, MENDED = "add() { echo $(($1 - $2)); }\n", "add() { echo $(($1 + $2)); }\n"
TEST = '. ./calc.sh\n[ "$(add 2 2)" = 4 ] || { echo "2 + 2 is not $(add 2 2)"; exit 1; }\n'
CHECK = "sh tests/test_calc.sh"
MEND = "sed -i.bak 's/ - / + /' calc.sh; rm calc.sh.bak"
NO_FINDINGS = """echo '{"findings": []}'"""


def blocking(summary):
    return f"echo '{json.dumps({'findings': [{'summary': summary, 'severity': 'high'}]})}'"


class Shop(Panel):
    """A repository with a failing test, and agents that are shell scripts."""

    def write_files(self):
        self.project.write("calc.sh", BROKEN)
        self.project.write("tests/test_calc.sh", TEST)
        self.project.write("notes.txt", "one\n")
        self.commit()

    def agent(self, name, **by_duty):
        """Each duty has its shell code, which may look at $OKSTRA_WORKER_ID."""
        by_duty = {"review": NO_FINDINGS, "analysis": NO_FINDINGS, **by_duty}
        cases = "".join(f"{duty})\n{code}\n;;\n" for duty, code in by_duty.items())
        script = self.project.home / f"{name}.sh"
        script.write_text(
            'echo "$OKSTRA_WORKER_ID" >> "$HOME/calls"\n'
            f'case "$OKSTRA_DUTY" in\n{cases}esac\necho Done.\n'
        )
        self.configure(
            providers=self.config["providers"] | {name: {"command": ["sh", str(script)]}}
        )

    def configure(self, **keys):
        self.config |= keys
        (self.project.home / ".okstra/config.json").write_text(json.dumps(self.config))

    def start(self, *flags):
        return self.project.okstra(
            "run", "--type", "implementation", "--executor", "ed", "--json", *flags
        )

    def implement(self, *flags, **by_duty):
        self.agent("ed", **by_duty)
        return self.start("Make add add.", "--check", CHECK, *flags)

    def approved(self, *stages, asked=(), **keys):
        draft = {"implementationPlanning": plan_of(*stages, **keys), "clarificationItems": asked}
        self.seat("ann", plan=draft)
        planned = self.run("--type", "implementation-planning").json
        assert self.project.okstra("approve", planned["runId"]).code == 0
        return Path(planned["reportDataPath"].replace(".data.json", ".md"))

    def close(self, task_type, *flags):
        return self.project.okstra("run", "--type", task_type, "--json", *flags)

    def file_on(self, branch, path):
        return self.git("show", f"{branch}:{path}")

    def users_own(self):
        """All that a run must leave as it was."""
        root = self.project.root
        files = (
            p for p in root.rglob("*") if not {".git", ".okstra"} & set(p.relative_to(root).parts)
        )
        refs = self.git("for-each-ref").splitlines()
        return {
            "files": {path: path.read_bytes() for path in files if path.is_file()},
            "git": [(root / ".git" / name).read_bytes() for name in ("index", "config", "HEAD")],
            "refs": [ref for ref in refs if "refs/heads/okstra/" not in ref],
        }

    def worktrees(self):
        return self.git("worktree", "list").splitlines()[1:]

    def assert_valid(self):
        assert self.project.okstra("validate-run", "--json").json["failures"] == []


def receipt_of(done):
    return report_of(done)["implementation"]


def ending(done):
    return done.code, done.json["outcome"]

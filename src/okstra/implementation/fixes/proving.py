"""Shows for each finding that a test fails without its fix and passes with it, or says why not."""

from collections.abc import Sequence
from typing import NamedTuple

from okstra.contracts.base import Model
from okstra.contracts.goal import FindingToFix
from okstra.contracts.receipt import Evidence, FindingProof, NamedTest, ProofResult, Receipt
from okstra.implementation.checking import CanaryFiles
from okstra.implementation.context import ImplementationContext
from okstra.implementation.fixes.trials import Trials
from okstra.implementation.rules.fixes.fix_parts import FixParts, take_apart
from okstra.implementation.rules.fixes.named_tests import named_commands, tests_of
from okstra.implementation.rules.fixes.proof import CheckRun, ProofVerdict, judge
from okstra.implementation.rules.risk import review_reasons
from okstra.util.text import join_limited

_OUTPUT_TAIL_BYTES = 1_000_000
_SAYS_LITTLE: tuple[ProofResult, ...] = ("never-run", "fails-with-fix")
"""The results of a command that has nothing to do with the test, such as a linter."""


class Proofs(NamedTuple):
    """The proof of each finding, and the conditions that running the tests has brought up."""

    by_finding: list[FindingProof]
    conditions: list[str]


class _Examined(Model):
    """A fix's diff taken apart, with its edits that may weaken a check."""

    parts: FixParts
    weakening: list[str]


class _Tried(NamedTuple):
    """The verdict on one command, with its runs without the fix and with it."""

    verdict: ProofVerdict
    without_fix: Evidence | None = None
    with_fix: Evidence | None = None


async def prove(ctx: ImplementationContext, receipt: Receipt) -> Proofs:
    findings, head = ctx.goal.findings, receipt.head_commit
    if receipt.failures or head == receipt.anchor_commit:
        return Proofs([_proof(one, _Tried(ProofVerdict("not-fixed"))) for one in findings], [])
    tests = [test for stage in receipt.stages for test in stage.tests]
    commands = [*ctx.goal.checks, *named_commands(tests)]
    cited = {place.path for finding in findings for place in finding.places}

    def examine() -> _Examined:
        repository, anchor = ctx.repository, ctx.place.anchor
        diffs = repository.diff(anchor, head)
        edited = (diff for diff in diffs if diff.kind != "added" and not diff.is_unread)
        old = {d.path: repository.file_at(anchor, d.old_path or d.path) or "" for d in edited}
        weakening = review_reasons(diffs, ctx.goal.checks, before=old).weakening
        return _Examined(parts=take_apart(diffs, commands, old, cited), weakening=weakening)

    found = await ctx.kernel.step(
        "tests of the fix", examine, returns=_Examined, inputs=[head, commands]
    )
    trials = Trials(ctx, head, found.parts)
    proofs = await _Prover(ctx, head, found, tests, trials).prove()
    await trials.clean_up()
    return Proofs(proofs, trials.conditions)


class _Prover:
    """Proves each finding on the whole fix, and again on its own part if they share a test."""

    def __init__(
        self,
        ctx: ImplementationContext,
        head: str,
        found: _Examined,
        tests: Sequence[NamedTest],
        trials: Trials,
    ) -> None:
        self._ctx, self._head, self._tests, self._trials = ctx, head, tests, trials
        self._parts, self._weakening = found.parts, found.weakening

    async def prove(self) -> list[FindingProof]:
        findings = self._ctx.goal.findings
        attempts = {finding.finding_id: await self._of_whole_fix(finding) for finding in findings}
        sharing = [finding for finding in findings if self._shares_a_proof(finding, attempts)]
        whole, elsewhere = dict(attempts), []
        for finding in sharing:
            others = [other for other in findings if other is not finding]
            commit = await self._trials.without_fix_of(finding, others)
            if commit == self._head:
                elsewhere.append(finding)
                commit = await self._trials.without_fix_behind(finding)
            attempts[finding.finding_id] = await self._of_part(commit, whole[finding.finding_id])
        # An edit in a file that no finding cites may be anyone's, so it takes a test of its own.
        unowned = [one for one in elsewhere if not _has_own_test(one.finding_id, attempts)]
        attempts |= {one.finding_id: _Tried(ProofVerdict("not-covered")) for one in unowned}
        proofs = [_proof(one, attempts[one.finding_id], self._parts.test_files) for one in findings]
        _note_shared(proofs)
        return proofs

    def _shares_a_proof(self, finding: FindingToFix, attempts: dict[str, _Tried]) -> bool:
        """Whether what proved this finding may be about another, so that it needs its own trial."""
        attempt = attempts[finding.finding_id]
        if attempt.verdict.result != "proved" or len(attempts) == 1:
            return False
        command = attempt.with_fix.command if attempt.with_fix else None
        is_named = command in named_commands(tests_of(finding.finding_id, self._tests))
        is_its_own = is_named and command not in self._ctx.goal.checks
        return not (is_its_own and _has_own_test(finding.finding_id, attempts))

    async def _of_whole_fix(self, finding: FindingToFix) -> _Tried:
        """Try the finding's own tests and then the checks, with the whole fix taken out."""
        parts, own = self._parts, tests_of(finding.finding_id, self._tests)
        named, excuses = named_commands(own), [test.why_none for test in own if test.why_none]
        wanted = dict.fromkeys([*named, *self._ctx.goal.checks])
        commands = list(filter(self._ctx.checker.may_run, wanted))
        if self._weakening:
            return _Tried(ProofVerdict("weakened", self._weakening[0]))
        if not parts.test_files or (excuses and not named):
            return _Tried(ProofVerdict("no-test", "".join(excuses[:1])))
        if not parts.fix_files:
            return _Tried(ProofVerdict("only-tests"))
        if wanted and not commands:
            return _Tried(ProofVerdict("no-sandbox", join_limited(named)))
        attempts = []
        for command in commands:
            attempt = await self._try(command, await self._trials.without_the_fix())
            attempts.append(attempt)
            if attempt.verdict.result == "proved":
                return attempt
            # The test for this very finding has run, so what the checks show is about others.
            if command in named and attempt.without_fix and attempt.verdict.result != "never-run":
                return attempt
        attempts.sort(key=lambda attempt: attempt.verdict.result in _SAYS_LITTLE)
        return next(iter(attempts), _Tried(ProofVerdict("no-command")))

    async def _of_part(self, commit: str, whole: _Tried) -> _Tried:
        """Try a shared proof again on `commit`, which lacks only one finding's fix."""
        if commit == self._head or whole.with_fix is None:
            return _Tried(ProofVerdict("not-covered"))
        # An earlier check may build what this one tests, and another may run this one's test.
        commands = dict.fromkeys([*self._ctx.goal.checks, whole.with_fix.command])
        tried = [await self._try(command, commit) for command in commands]
        failing = [one for one in tried if one.without_fix and not one.without_fix.passed]
        failing.sort(key=lambda one: one.verdict.result != "proved")
        return next(iter(failing), tried[-1]._replace(verdict=ProofVerdict("not-covered")))

    async def _try(self, command: str, commit: str) -> _Tried:
        """Run a command on the fix and on `commit`, which lacks it, and judge the difference."""
        trials = self._trials
        with_fix = await trials.run(command, self._head)
        without_fix = await trials.run(command, commit) if with_fix.passed else with_fix
        is_telling = with_fix.passed and not without_fix.passed
        reviewed = await trials.run(command, self._ctx.place.anchor) if is_telling else without_fix

        def read(ran: Evidence) -> CheckRun:
            return CheckRun(ran, self._ctx.checker.output_of(ran, _OUTPUT_TAIL_BYTES))

        verdict = await self._ctx.shared.step(
            f"proof by {without_fix.log_path} and {with_fix.log_path}",
            lambda: judge(
                self._parts,
                reviewed=read(reviewed),
                without_fix=read(without_fix),
                with_fix=read(with_fix),
            ),
            returns=ProofVerdict,
            inputs=[reviewed, without_fix, with_fix],
        )
        # The user's own check is trusted to run tests. An executor's command has to show it.
        is_unvouched = verdict.result == "proved" and not self._ctx.checker.is_users(command)
        if verdict.result == "passes-without" or is_unvouched:
            broken = CanaryFiles(self._parts.test_files, keeps_syntax=False)
            canary = await trials.run(command, self._head, broken)
            if canary.passed:
                verdict = ProofVerdict("never-run")
            elif canary.exit_code is None and is_unvouched:
                verdict = ProofVerdict("did-not-run", canary.message or "")
        return _Tried(verdict, without_fix if with_fix.passed else None, with_fix)


def _has_own_test(finding_id: str, attempts: dict[str, _Tried]) -> bool:
    """Whether a test has failed for this finding that has failed for no other."""
    others = (one.verdict.blamed for key, one in attempts.items() if key != finding_id)
    return bool(set(attempts[finding_id].verdict.blamed).difference(*others))


def _proof(finding: FindingToFix, attempt: _Tried, tests: Sequence[str] = ()) -> FindingProof:
    return FindingProof(
        finding_id=finding.finding_id,
        headline=finding.headline,
        result=attempt.verdict.result,
        detail=attempt.verdict.detail,
        test_files=list(tests),
        without_fix=attempt.without_fix,
        with_fix=attempt.with_fix,
    )


def _note_shared(proofs: Sequence[FindingProof]) -> None:
    proved = [proof for proof in proofs if proof.result == "proved"]
    for proof in proved:
        same = (other for other in proved if other.without_fix == proof.without_fix)
        proof.shared_with = [other.finding_id for other in same if other is not proof]

"""Every command's name and summary, grouped as `okstra --help` lists them.

The summaries stand here, and not in the commands' docstrings, so that listing the commands imports
none of them. A command's own help opens with its summary, and goes on with its docstring. The
command `a-b` is `okstra.cli.commands.a_b.command`.
"""

GROUPS = {
    "Review and fix": {
        "review": "Review a change with agents that check each other",
        "show": "Print the newest report, or one finding in full",
        "fix": "Fix a review's findings, and prove each by a test",
        "diff": "Show the change that a run has made",
        "apply": "Put a run's change into your checkout",
        "dismiss": "Record that a finding does not count, and why",
        "post": "Post a review to its pull request",
    },
    "Ask, plan and implement": {
        "ask": "Answer a question about the project, with proof",
        "plan": "Write a plan for a change, and have it verified",
        "answer": "Answer one of a plan's open questions",
        "approve": "Approve a plan, so that it can be implemented",
        "implement": "Make a change on a new branch, and check it",
        "goal": "Show or revise what an implementation must achieve",
        "run": "Hunt for defects, or start a task of any type",
    },
    "Run your own jobs": {
        "dispatch": "Run a file of agent jobs and commands side by side",
        "map": "Run a prompt or a command once for each item",
        "results": "Print the results of a run's jobs, in order",
        "send": "Send an agent a follow-up, and print its answer",
        "workflow": "Run a resumable workflow that you wrote in Python",
    },
    "Follow and control runs": {
        "status": "Show a run's workers, or list the project's runs",
        "ps": "List the unfinished runs of every project",
        "watch": "Show a live view of a run",
        "logs": "Print a run's events and its workers' output",
        "wait": "Wait for a run to end, and print its outcome",
        "pause": "Let the running jobs end, and start no more",
        "resume": "Continue a run after a pause, a crash or a limit",
        "cancel": "Cancel a run, or some of its workers",
    },
    "Set up and maintain": {
        "doctor": "Check that git, the agents and the config are ready",
        "init": "Teach your coding agents to use okstra",
        "mcp": "Serve okstra's tools to an agent over MCP",
        "cost": "Add up what the agents of all projects have cost",
        "export": "Send a run's trace to an OpenTelemetry collector",
        "prune": "Delete old runs' files and idle worktrees",
        "completion": "Print a shell's completion script",
        "help": "Show the help of a command",
    },
    "Single steps, for a lead agent": {
        "agent-prompt": "Write the prompts that `okstra run` would send",
        "worker": "Record a worker that runs inside the lead",
        "worker-liveness": "Check that workers are alive, or wait for them",
        "convergence": "Verify findings by votes, one step at a time",
        "build-report": "Make the report of a run that you led yourself",
        "render-final-report": "Render a report from its data file",
        "validate-run": "Check a run's report against its records",
        "plan-items": "List a plan's items, as its verifiers get them",
        "plan-verify": "Recompute a plan's gate from its votes",
        "conformance": "Decide whether each stage of a plan may proceed",
        "lint": "Check handoff files in the format of Sortie-dogs",
        "error-log": "Add to a run's log of errors",
        "token-usage": "Count the tokens of the lead and its own workers",
        "trace-cleanup": "Close the tmux and cmux panes of finished workers",
    },
}
SUMMARIES = {name: summary for group in GROUPS.values() for name, summary in group.items()}
ALIASES = {"worker-dispatch": "dispatch"}

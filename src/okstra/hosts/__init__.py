"""Integration with host agents such as Claude Code: what `okstra init` installs, and the hooks.

It also holds the `okstra-<cli>-exec.sh` wrappers, which run one worker outside any run.
"""

"""A worker that reports a defect exactly when its prompt shows it."""

import json

_SCRIPT = """prompt=$(cat)
echo "$OKSTRA_WORKER_ID" >> "$HOME/calls"
case "$OKSTRA_WORKER_ID" in *"{fails_on}") exit 1;; esac
if [ "$OKSTRA_DUTY" = reverify ]; then
  printf '%s\\n' "$prompt" | grep -o '^### F-[0-9]*' | while read -r heading; do
    printf '%s\\nVerdict: AGREE\\nExplanation: I saw it.\\n' "$heading"
  done
else
  case "$prompt" in *"{mark}"*) echo '{found}';; *) echo '{{"findings": []}}';; esac
fi
"""


def seat_spotter(panel, name, mark, *, fails_on="", on_roster=True):
    """It fails each job whose id ends in `fails_on`."""
    found = json.dumps({"findings": [{"summary": "The mark is there", "severity": "high"}]})
    script = panel.project.home / f"{name}.sh"
    script.write_text(_SCRIPT.format(mark=mark, found=found, fails_on=fails_on or "no job"))
    panel.config["providers"][name] = {"command": ["sh", str(script)]}
    (panel.project.home / ".okstra/config.json").write_text(json.dumps(panel.config))
    panel.names += [name] if on_roster else []

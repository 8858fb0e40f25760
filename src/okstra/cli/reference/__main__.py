"""`python -m okstra.cli.reference FOLDER`, which is what `make docs` runs."""

import sys
from pathlib import Path

from okstra.cli.reference import commands, keys

Path(sys.argv[1], "commands.md").write_text(commands.render_page(), "utf-8")
Path(sys.argv[1], "keys.md").write_text(keys.render_page(), "utf-8")

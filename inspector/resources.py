"""Where the playbooks and the templates are: inside the package in a wheel, and beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
ROOT = PACKAGE if (PACKAGE / "playbooks").is_dir() else PACKAGE.parent
PLAYBOOKS = ROOT / "playbooks"
TEMPLATES = ROOT / "templates"

from docs.command_reference import PAGE, reference
from docs.pages import ROOT

import qmal


def test_the_command_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "Run `make reference`."


def test_the_python_overview_has_every_public_name():
    overview = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert not [name for name in qmal.__all__ if f"`{name}`" not in overview]

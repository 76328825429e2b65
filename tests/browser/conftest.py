"""A headless Chromium that can reach only this machine, and a JupyterLab for it to drive."""

import pytest
from browsing import chromium, jupyter_lab


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def lab():
    with jupyter_lab() as address:
        yield address

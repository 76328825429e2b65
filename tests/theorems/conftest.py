import pytest


@pytest.fixture
def failures():
    """Reads off the statements of a check's failing claims, as one string."""
    return lambda check: " | ".join(claim.statement for claim in check.claims if not claim.holds)

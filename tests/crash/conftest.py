import pytest

from tests.crash.trial import Trial


@pytest.fixture
def trials(site):
    """Makes a `Trial`, and kills its last daemon at the end."""
    made = []
    yield lambda **options: made.append(Trial(site, **options)) or made[-1]
    for trial in made:
        trial.kill()

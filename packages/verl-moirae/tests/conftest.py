import pytest

from magnon_verl.core.data.generate import generate


@pytest.fixture(scope="session")
def tasks():
    def make(count=1, seed=0, **options):
        rows = generate(
            "moirae.workflow", train_size=count, test_size=0, seed=seed, options=options
        )
        return [row for _, row in rows]

    return make

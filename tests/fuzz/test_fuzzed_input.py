import pytest
from fuzz_parsers import SEEDS, fuzz


@pytest.mark.parametrize("family", sorted({path.name.partition("-")[0] for path in SEEDS.iterdir()}))
def test_mutated_input_gives_one_result_however_it_is_cut(family):
    assert fuzz(0, rounds=400, only=family) == 400

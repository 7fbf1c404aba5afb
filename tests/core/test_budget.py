from hypothesis import given
from hypothesis import strategies as st

from swarm.core.budget import Cap, Contended, Granted, Reached, Wanted, check_budget

amounts = st.integers(0, 20_000)


@given(st.integers(1, 5000), st.integers(1, 5000), st.lists(st.tuples(amounts, amounts, amounts), max_size=3))
def test_what_is_granted_fits_under_every_cap_and_reservations_alone_never_end_a_run(input, output, rows):
    accounts = [(Cap("cap", "tree", "tokens", limit), spent, reserved) for limit, spent, reserved in rows]
    verdict = check_budget(Wanted(input, output), accounts)
    alone = check_budget(Wanted(input, output), [(cap, spent, 0) for cap, spent, _ in accounts])
    if isinstance(verdict, Granted):
        assert 0 < verdict.output <= output
        assert all(spent + reserved + input + verdict.output <= limit for limit, spent, reserved in rows)
    assert isinstance(verdict, Reached) == isinstance(alone, Reached)
    assert not isinstance(alone, Contended)

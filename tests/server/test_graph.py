from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore.server.console.layout import lay_out

NAMES = st.sampled_from("abcdefghij")


@settings(max_examples=80)
@given(st.lists(st.tuples(NAMES, NAMES), unique=True, max_size=30), st.integers(90, 240))
def test_any_graph_is_drawn_whole_with_no_state_on_another(links, width):
    layout = lay_out({name: width + 3 * number for number, name in enumerate("abcdefghij")}, links, "a")
    assert set(layout.routes) == set(links)
    for box in layout.boxes.values():
        assert 0 <= box.x - box.width / 2 < box.x + box.width / 2 <= layout.width
    for one, other in combinations(layout.boxes.values(), 2):
        assert one.layer != other.layer or abs(one.x - other.x) > (one.width + other.width) / 2

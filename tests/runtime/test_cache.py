from dotms._runtime.cache import BoundedCache


def test_the_oldest_entries_go_when_the_costs_pass_the_budget():
    cache = BoundedCache(100)
    for key in range(10):
        cache.add(key, str(key), 40)
    assert [cache.get(key) for key in range(10)] == [None] * 8 + ["8", "9"]


def test_the_newest_entry_stays_whatever_it_costs():
    cache = BoundedCache(100)
    cache.add("small", 1, 10)
    cache.add("huge", 2, 1000)
    assert (cache.get("small"), cache.get("huge")) == (None, 2)


def test_an_entry_that_is_replaced_counts_once():
    cache = BoundedCache(100)
    cache.add("other", 0, 10)
    for value in range(50):
        cache.add("same", value, 40)
    assert (cache.get("other"), cache.get("same")) == (0, 49)

import contextlib
import gc

from tabgym.support.garbage import collection_paused


def test_the_collector_is_left_as_it_was_even_after_an_error():
    with collection_paused():
        with collection_paused():
            pass
        assert not gc.isenabled()
    with contextlib.suppress(KeyError), collection_paused():
        raise KeyError
    assert gc.isenabled()

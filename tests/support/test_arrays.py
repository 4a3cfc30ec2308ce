import numpy as np
import pytest

from tabgym.support.arrays import CACHE_LINE, aligned_zeros, stacked


@pytest.mark.parametrize("rows", [5000, 100_001])
def test_a_large_table_begins_on_a_cache_line(rows):
    table = aligned_zeros((rows, 3), float)
    assert (table.shape, table.ctypes.data % CACHE_LINE, table.any()) == ((rows, 3), 0, False)
    assert table.flags.writeable
    assert table.flags.c_contiguous


@pytest.mark.parametrize("change", [np.copy, np.asfortranarray, np.float32], ids=["alike", "order", "type"])
def test_stacking_agrees_with_numpy(change):
    tables = [np.arange(6.0).reshape(2, 3), change(np.arange(6.0, 12).reshape(2, 3))]
    np.testing.assert_array_equal(stacked(tables), np.stack(tables), strict=True)


def test_tables_of_two_shapes_do_not_stack():
    with pytest.raises(ValueError, match="cannot be stacked"):
        stacked([np.zeros((2, 3)), np.zeros((3, 2))])

"""Object stores that refuse, stall and list in no order."""

import pytest
from mock_s3 import failure


@pytest.mark.parametrize("refusal", [failure(409, "ConditionalRequestConflict"), failure(503, "SlowDown")])
def test_a_refused_put_is_repeated_until_it_is_stored(mock, refusal):
    table, refused = mock.connect().create_table("t", {"n": [1]}), []

    def refuse(request):
        if request.headers["If-None-Match"] and len(refused) < 3:
            refused.append(request.key)
            return refusal

    mock.hook = refuse
    table.append({"n": [2]})
    assert len(set(refused)) == 1 and refused[0] in mock.objects
    assert mock.connect().table("t").count() == 2


def test_a_store_that_lists_in_no_order_shows_the_latest_version(mock):
    mock.is_sorted, mock.page_size = False, 7
    writer = mock.connect().create_table("t", {"n": [0]})
    reader = mock.connect().table("t")
    assert reader.count() == 1
    for n in range(30):
        writer.append({"n": [n]})
    assert reader.count() == mock.connect().table("t").count() == 31

import sqlite3
from contextlib import closing

import pytest

from celltune import InputError
from celltune.store.queue import DurableQueue, Entry


def entries(*numbers):
    return [Entry("topic", str(number).encode(), retain=number % 2 == 0) for number in numbers]


def contents(queue):
    return [entry for _, entry in queue.after(0, 100)]


def test_past_its_bound_the_oldest_go_and_are_counted_across_restarts(tmp_path):
    with closing(DurableQueue(tmp_path / "queue", 3)) as queue:
        queue.put(entries(1, 2))
        queue.put(entries(3, 4, 5))
    with closing(DurableQueue(tmp_path / "queue", 3)) as queue:
        assert (contents(queue), len(queue), queue.dropped) == (entries(3, 4, 5), 3, 2)


def test_ids_are_not_reused_once_it_has_emptied(tmp_path):
    with closing(DurableQueue(tmp_path / "queue", 10)) as queue:
        queue.put(entries(1))
        ((last_id, _),) = queue.after(0, 10)
        queue.remove([last_id, last_id])
        queue.put(entries(2))
        assert [entry for _, entry in queue.after(last_id, 10)] == entries(2)
        assert len(queue) == 1


def test_a_second_user_is_turned_away(tmp_path):
    DurableQueue(tmp_path / "queue", 10).close()
    with closing(DurableQueue(tmp_path / "queue", 10)), pytest.raises(InputError, match="Another"):
        DurableQueue(tmp_path / "queue", 10)


def test_a_later_format_or_another_file_is_left_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "later")) as db:
        db.execute("PRAGMA user_version = 2")
    (tmp_path / "other").write_text("not a database, though long enough to be taken for one" * 9)
    for name, message in (("later", "format is 2"), ("other", "Move it aside")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            DurableQueue(tmp_path / name, 10)
        assert (tmp_path / name).read_bytes() == before

"""Checks of redis-py against the server at REDIS_URL."""

import multiprocessing
import os
import unittest

import redis

WORKERS = 10
WINDOWS = 20


def connect():
    return redis.Redis.from_url(os.environ["REDIS_URL"], socket_timeout=60)


def claim_windows(worker, start, wins):
    client = connect()
    start.wait()
    wins.put([w for w in range(WINDOWS) if client.set(f"job:{w}", worker, nx=True, ex=120)])


class RedisPy(unittest.TestCase):
    def setUp(self):
        self.client = connect()
        self.addCleanup(self.client.close)

    def test_each_job_window_has_one_winner(self):
        start, wins = multiprocessing.Barrier(WORKERS), multiprocessing.Queue()
        workers = [multiprocessing.Process(target=claim_windows, args=(i, start, wins)) for i in range(WORKERS)]
        for worker in workers:
            worker.start()
        won = [window for _ in workers for window in wins.get(timeout=60)]
        for worker in workers:
            worker.join()
        self.assertEqual(sorted(won), list(range(WINDOWS)))

    def test_lock(self):
        lock = self.client.lock("lock", timeout=60)
        self.assertTrue(lock.acquire())
        self.assertFalse(self.client.lock("lock").acquire(blocking=False))
        lock.extend(600)
        self.assertGreater(self.client.ttl("lock"), 60)
        lock.release()
        self.assertFalse(lock.locked())

    def test_watch(self):
        with self.client.pipeline() as pipe:
            pipe.watch("stock")
            self.client.set("stock", 5)
            pipe.multi()
            pipe.decr("stock")
            self.assertRaises(redis.WatchError, pipe.execute)
        self.assertEqual(self.client.pipeline().decr("stock").get("stock").execute(), [4, b"4"])

    def test_long_pipeline_and_scan(self):
        keys = {b"item:%d" % i for i in range(5000)}
        pipe = self.client.pipeline(transaction=False)
        for key in keys:
            pipe.set(key, b"\x00\xff")
        self.assertTrue(all(pipe.execute()))
        self.assertEqual(set(self.client.scan_iter("item:*", count=500)), keys)

    def test_pubsub(self):
        with self.client.pubsub() as events:
            events.psubscribe("order.*")
            self.assertEqual(events.get_message(timeout=60)["type"], "psubscribe")
            self.assertEqual(self.client.publish("order.paid", "7"), 1)
            self.assertEqual(events.get_message(timeout=60)["data"], b"7")

    def test_introspection(self):
        self.assertEqual(self.client.info()["role"], "master")
        self.assertEqual(self.client.config_get("databases"), {"databases": "16"})
        self.assertEqual(self.client.command()["get"]["arity"], 2)
        self.assertIn(str(self.client.client_id()), [c["id"] for c in self.client.client_list()])


if __name__ == "__main__":
    unittest.main()

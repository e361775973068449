// Checks of ioredis and node-redis, and limiters on them, against REDIS_URL.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import Redis from "ioredis";
import { RedisStore } from "rate-limit-redis";
import { RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { createClient } from "redis";

const url = process.env.REDIS_URL;

const drivers = {
  ioredis: {
    async connect() {
      const client = new Redis(url, { lazyConnect: true });
      await client.connect();
      return client;
    },
    send: (client, args) => client.call(...args),
    results: (replies) => replies.map(([, reply]) => reply),
    subscribe: (client, channel, hear) => client.on("message", (_, message) => hear(message)).subscribe(channel),
  },
  "node-redis": {
    connect: () => createClient({ url }).connect(),
    send: (client, args) => client.sendCommand(args),
    results: (replies) => replies,
    subscribe: (client, channel, hear) => client.subscribe(channel, hear),
    limiterOptions: { useRedisPackage: true },
  },
};

for (const [name, driver] of Object.entries(drivers)) {
  describe(name, () => {
    let client;
    before(async () => {
      client = await driver.connect();
    });
    after(() => client.quit());

    test("runs a transaction", async () => {
      const replies = await client.multi().incr(name).expire(name, 60).get(name).exec();
      assert.deepEqual(driver.results(replies), [1, 1, "1"]);
    });

    test("hears a message", async (t) => {
      const subscriber = await driver.connect();
      t.after(() => subscriber.quit());
      let hear;
      const heard = new Promise((resolve) => (hear = resolve));
      await driver.subscribe(subscriber, name, hear);
      assert.equal(await client.publish(name, "paid"), 1);
      assert.equal(await heard, "paid");
    });

    test("rate-limiter-flexible admits exactly its points", async () => {
      const limiter = new RateLimiterRedis({ storeClient: client, points: 20, duration: 3600, ...driver.limiterOptions });
      const outcomes = await Promise.allSettled(Array.from({ length: 50 }, () => limiter.consume(name)));
      assert.equal(outcomes.filter((o) => o.status === "fulfilled").length, 20);
      assert.equal(outcomes.filter((o) => o.reason instanceof RateLimiterRes).length, 30);
      assert.equal((await limiter.get(name)).consumedPoints, 50);
      assert.equal(await limiter.delete(name), true);
    });

    test("rate-limit-redis counts hits", async () => {
      const store = new RedisStore({ sendCommand: (...args) => driver.send(client, args) });
      await store.init({ windowMs: 3_600_000 });
      await Promise.all([store.increment(name), store.increment(name), store.increment(name)]);
      await store.decrement(name);
      const { totalHits, resetTime } = await store.get(name);
      assert.equal(totalHits, 2);
      assert.ok(resetTime > new Date());
      await store.resetKey(name);
      assert.equal((await store.increment(name)).totalHits, 1);
    });
  });
}

const PATIENCE_MS = 1500;

// After a reading, the server is left alone for this many times as long as it took.
const REST = 10;

/**
 * Spaces out a reading that grows with the store, so that an open page neither loads the server nor waits for it.
 * The function that it returns resolves to the latest result, or to undefined while the first is under way.
 *
 * @template T @param {import("../view.js").View} view @param {() => Promise<T>} read
 * @returns {() => Promise<{value: T, time: string} | undefined>}
 */
export function paced(view, read) {
  /** @type {{value: T, time: string} | undefined} */
  let latest;
  /** @type {Promise<void> | undefined} */
  let reading;
  let due = 0;
  const start = async () => {
    const [began, time] = [performance.now(), new Date(view.client.now()).toISOString()];
    try {
      latest = { value: await read(), time };
      const took = performance.now() - began;
      due = took > PATIENCE_MS / 5 ? performance.now() + REST * took : 0;
    } finally {
      reading = undefined;
    }
  };
  return async () => {
    if (performance.now() >= due) await Promise.race([(reading ??= start()), new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
    return latest;
  };
}

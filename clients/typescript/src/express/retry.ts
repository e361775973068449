import { setTimeout as sleep } from "node:timers/promises";

import { neverConnected } from "../failover.js";
import { PenstockError } from "../index.js";

/** Reports whether the server failed or gave no answer, as opposed to refusing the call. */
export function isOutage(error: unknown): boolean {
  return !(error instanceof PenstockError) || error.status >= 500;
}

export function isNotOwner(error: unknown): boolean {
  return error instanceof PenstockError && error.status === 409;
}

/** Waits for work, and reports false if that takes longer than ms. */
export function within(ms: number, work: Promise<boolean>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, false);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Makes the calls of one service again when they fail. */
export class Retries {
  readonly #pending = new Set<Promise<boolean>>();
  #downSince: number | undefined;
  #draining = () => void this.drain();

  constructor(
    private readonly timeoutMs: number,
    private readonly onError: (error: unknown) => void,
  ) {}

  /**
   * Makes a call that a request waits for. It waits out a restart, until the server has refused connections for a whole
   * timeout. A call that may have arrived is made once more only if it is repeatable.
   */
  async ask<T>(call: () => Promise<T>, { repeatable = false } = {}): Promise<T> {
    let inDoubt: unknown;
    for (const began = performance.now(); ; await sleep(50)) {
      try {
        const reply = await call();
        this.#downSince = undefined;
        return reply;
      } catch (error) {
        if (!isOutage(error)) throw error;
        const unsent = neverConnected(error);
        if (unsent) this.#downSince ??= began;
        const again = unsent || (repeatable && !inDoubt);
        if (!unsent) inDoubt = error;
        if (!again || performance.now() - Math.min(began, this.#downSince ?? began) >= this.timeoutMs) throw inDoubt ?? error;
      }
    }
  }

  /** Repeats a call through an outage, and reports whether the server came to accept or refuse it. The process waits for it before it ends. */
  insist(forMs: number, call: () => Promise<unknown>): Promise<boolean> {
    if (this.#pending.size === 0) process.once("beforeExit", this.#draining);
    const work = this.#repeat(forMs, call).finally(() => {
      this.#pending.delete(work);
      if (this.#pending.size === 0) process.off("beforeExit", this.#draining);
    });
    this.#pending.add(work);
    return work;
  }

  async #repeat(forMs: number, call: () => Promise<unknown>): Promise<boolean> {
    for (let pauseMs = 50, until = performance.now() + forMs; performance.now() < until; pauseMs = Math.min(2 * pauseMs, 1000)) {
      try {
        await call();
        this.#downSince = undefined;
        return true;
      } catch (error) {
        if (!isNotOwner(error)) this.onError(error);
        if (error instanceof PenstockError && !isOutage(error) && ![401, 403].includes(error.status)) return true;
      }
      await sleep(pauseMs, undefined, { ref: false });
    }
    return false;
  }

  /** Waits up to 20 seconds for what is being repeated. */
  async drain(): Promise<void> {
    const all = async () => {
      while (this.#pending.size > 0) await Promise.all(this.#pending);
      return true;
    };
    if (!(await within(20_000, all()))) this.onError(new Error(`Stopping with ${this.#pending.size} saves or refunds that the server has not taken.`));
  }
}

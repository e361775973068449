import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { badge, button, card, code, empty, facts, heading, link, listing, name, pager, table } from "../parts.js";

/**
 * @import {DeadLetter} from "../types.js"
 * @import {View} from "../view.js"
 */

const PAGE_SIZE = 25;

/** @param {View} view */
export function jobs(view) {
  const { queue } = view.params;
  return [
    heading("Jobs", "How deep each queue is, and the jobs that have used up their attempts."),
    // One region holds both, so that a count and its list are of the same moment.
    view.region(() => Promise.all([queue && deadLetters(view, queue), queues(view)]), 3000),
  ];
}

/** @param {View} view */
async function queues(view) {
  /** @param {string} namespace @param {string} [after] */
  const list = async (namespace, after) => {
    const { queues, next } = await view.get("v1/queues", { query: { namespace, after, page_size: PAGE_SIZE } });
    return { items: queues, next };
  };
  const page = await view.paged("from", (after) => list(view.namespace, after));
  if (page.items.length === 0) {
    return [
      await view.elsewhere(async (namespace) => (await list(namespace)).items.length),
      card("Queues", null, empty("There are no queues", "A queue appears with its first job, from a client or ", code("POST /v1/queues/{queue}/jobs"), ".")),
    ];
  }
  return card("Queues", "choose one to see its dead letters",
    table(page.items, [
      ["Queue", (q) => link(view.hrefWith({ queue: q.name, after: "" }), q.name)],
      ["Ready", (q) => count(q.ready), "number"],
      ["Delayed", (q) => count(q.delayed), "number"],
      ["Running", (q) => count(q.running), "number"],
      ["Dead", (q) => (q.dead > 0 ? badge("bad", count(q.dead)) : "0"), "number"],
    ]),
    pager(page.after && view.hrefWith({ from: "" }), page.next && view.hrefWith({ from: page.next })));
}

/** @param {View} view @param {string} queue */
async function deadLetters(view, queue) {
  const { items: letters, after, next } = await view.paged("after", async (after) => {
    const { letters, next } = await view.get("v1/queues/{}/dead", { name: queue, query: { after, page_size: PAGE_SIZE } });
    return { items: letters, next };
  });
  const all = view.may("app") && letters.length > 1 && button(`Requeue these ${letters.length}`, () => requeue(view, queue, letters));
  return card(["Dead letters of ", name(queue)], all,
    letters.length === 0 ? empty("No dead letters", "A job lands here when it fails on its last attempt.") : table(letters, [
      ["Job", (letter) => [
        name(letter.job_id),
        letter.payload !== undefined && h("details", {}, h("summary", {}, "Payload"), listing(letter.payload, letter.encoding)),
      ]],
      ["Last error", ({ reason }) => (reason.trim().includes("\n") ? listing(reason) : name(reason.trim()))],
      ["Attempts", (letter) => count(letter.attempts), "number"],
      ["Died", (letter) => view.when(letter.died)],
      ["Actions", (letter) => view.may("app") && [
        button("Requeue", () => requeue(view, queue, [letter]), { "aria-label": `Requeue ${letter.job_id}` }),
        button("Discard", () => discard(view, queue, letter), { "aria-label": `Discard ${letter.job_id}` }),
      ], "buttons"],
    ], (letter) => letter.id),
    pager(after && view.hrefWith({ after: "" }), next && view.hrefWith({ after: next })));
}

/** @param {View} view @param {string} queue @param {DeadLetter[]} letters */
function requeue(view, queue, letters) {
  ask(view, {
    title: `Requeue ${plural(letters.length, "job")}`,
    subject: subject(view, queue, letters),
    text: "A requeued job keeps its ID and starts again at its first attempt.",
    verb: "Requeue",
    async make() {
      const { found } = await view.post("v1/queues/{}/dead/requeue", { name: queue, body: { letters: letters.map((letter) => letter.id) } });
      return outcome("Requeued", found, letters.length);
    },
  });
}

/** @param {View} view @param {string} queue @param {DeadLetter} letter */
function discard(view, queue, letter) {
  ask(view, {
    title: ["Discard ", name(letter.job_id)],
    subject: subject(view, queue, [letter]),
    text: "The job and its payload are deleted for good.",
    verb: "Discard",
    grave: true,
    async make() {
      const { found } = await view.post("v1/queues/{}/dead/discard", { name: queue, body: { letters: [letter.id] } });
      return outcome("Discarded", found, 1);
    },
  });
}

/** @param {View} view @param {string} queue @param {DeadLetter[]} letters */
function subject(view, queue, letters) {
  return facts({ Job: letters.length === 1 && name(letters[0].job_id), Queue: name(queue), Namespace: name(view.namespace) });
}

/** @param {string} done @param {number} found @param {number} asked */
function outcome(done, found, asked) {
  return `${done} ${plural(found, "job")}.${found < asked ? ` Someone else had already dealt with ${count(asked - found)}.` : ""}`;
}

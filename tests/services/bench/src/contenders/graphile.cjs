// Does for graphile-worker what `Load::measure` does for the others, and prints the rate.

const assert = require("node:assert");
const { setTimeout: sleep } = require("node:timers/promises");
const { Logger, makeWorkerUtils, run } = require("graphile-worker");

/** @type {{ url: string, workers: number, backlog: number, senders: number, batch: number, sendingMs: number }} */
const { url, workers, backlog, senders, batch, sendingMs } = JSON.parse(process.argv[1]);

/** The settings that its documentation gives for speed. */
const options = {
  connectionString: url,
  logger: new Logger(() => () => {}),
  preset: {
    worker: {
      concurrentJobs: workers,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
};

let sent = 0;
let handled = 0;

/**
 * @param {import("graphile-worker").WorkerUtils} utils
 * @returns {Promise<unknown>}
 */
function send(utils) {
  const job = () => ({ identifier: "charge", payload: { id: `ch_${sent++}`, cents: 1250 } });
  if (batch === 1) return utils.addJob("charge", job().payload);
  return utils.addJobs(Array.from({ length: batch }, job));
}

/** @returns {Promise<void>} */
async function main() {
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  while (sent < backlog) await send(utils);

  const began = performance.now();
  await run({ ...options, taskList: { charge: () => void handled++ } });
  const keepSending = async () => {
    while (performance.now() - began < sendingMs) await send(utils);
  };
  await Promise.all(Array.from({ length: senders }, keepSending));
  const any = () =>
    utils.withPgClient((client) => client.query("SELECT FROM graphile_worker._private_jobs LIMIT 1"));
  while (handled < sent || (await any()).rowCount) await sleep(2);
  assert.equal(handled, sent);
  console.log(String((sent * 1000) / (performance.now() - began)));
  process.exit();
}

main();
